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
	name, _, _ := strings.Cut(string(r), "\x00")
	return name
}

// version reports false for a subfolder's record. The record's name has nameLength bytes.
func (r record) version(nameLength int) (v Version, ok bool) {
	if len(r) <= nameLength+9 {
		return v, false
	}
	rest := string(r[nameLength+1:])
	ext, ttl, _ := strings.Cut(rest[8:], "\x00")
	v = Version{Time: int64(binary.BigEndian.Uint64([]byte(rest[:8])) ^ 1<<63), Ext: ext}
	if len(ttl) == 8 {
		v.TTL = time.Duration(binary.BigEndian.Uint64([]byte(ttl)))
	}
	return v, true
}

// change says that a record has been added to those of a table, or removed from them.
type change struct {
	record  record
	removed bool
}
