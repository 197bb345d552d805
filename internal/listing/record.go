package listing

import (
	"encoding/binary"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
)

// Version is what a file's name says beside its key.
type Version struct {
	Time int64
	Ext  string
	TTL  time.Duration
}

// A record stands for a version's file or a subfolder. Records sort as text: by name, and then oldest
// first. No name has a zero byte.
type record string

// recordOf returns "" for an entry that listings leave out.
func recordOf(e disk.Entry) record {
	if e.Role == disk.Subfolder {
		return record(e.Segment + "/\x00")
	} else if e.Role != disk.VersionFile {
		return ""
	}
	r := append(append(make([]byte, 0, 128), e.Segment...), 0)
	r = append(binary.BigEndian.AppendUint64(r, uint64(e.Time)^1<<63), e.Ext...)
	if e.TTL != 0 {
		r = binary.BigEndian.AppendUint64(append(r, 0), uint64(e.TTL))
	}
	return record(r)
}

func (r record) name() string {
	if end := strings.IndexByte(string(r), 0); end >= 0 {
		return string(r[:end])
	}
	return string(r)
}

func (r record) has(name string) bool {
	return len(r) > len(name) && r[len(name)] == 0 && string(r[:len(name)]) == name
}

// version reports false for a subfolder's record. The record's name has nameLength bytes.
func (r record) version(nameLength int) (v Version, ok bool) {
	if len(r) <= nameLength+9 {
		return v, false
	}
	rest := string(r[nameLength+1:])
	v = Version{Time: int64(binary.BigEndian.Uint64([]byte(rest[:8])) ^ 1<<63), Ext: rest[8:]}
	if end := len(v.Ext) - 9; end > 0 && v.Ext[end] == 0 {
		v.Ext, v.TTL = v.Ext[:end], time.Duration(binary.BigEndian.Uint64([]byte(v.Ext[end+1:])))
	}
	return v, true
}

// change says that a record has been added to those of a table, or removed from them.
type change struct {
	record  record
	removed bool
}
