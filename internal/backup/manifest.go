package backup

import (
	"context"
	"encoding/binary"
	"slices"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/diskmap"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// manifest is what the last state of a continuous backup holds, in bounded memory. It is the sink
// that a chain is read into. The zero manifest is empty.
type manifest struct {
	files diskmap.Map // by [placeOf]; the value is empty for a file that has been removed
}

// placeOf returns a string that sorts a key's files together, in the order in which a walk meets the keys.
func placeOf(name string) string { return prefixOf(versionNamed(name).Key) + name }

func prefixOf(k disk.Key) string { return k.Class + "\x00" + k.Name + "\x00" }

func nameAt(place string) string { return place[strings.LastIndexByte(place, 0)+1:] }

// archived describes a file or a link in the backup.
type archived struct {
	sum     disk.Checksum
	modTime int64
	linkTo  string
	stamp   stamp // of the store's file, when that was last known to match
}

// stamp changes when a file is written or replaced. The zero stamp matches no file.
type stamp struct {
	inode               uint64
	changeTime, modTime int64
}

// coarsestTimestamp is how long after one change another may get the same times.
const coarsestTimestamp = 3 * time.Second

func stampOf(e entry) stamp {
	// Any edit of an untouched version moves its modification time.
	if !e.untouched() && time.Since(time.Unix(0, max(e.info.ChangeTime, e.info.ModTime))).Abs() < coarsestTimestamp {
		return stamp{}
	}
	return stamp{e.info.ID.Inode, e.info.ChangeTime, e.info.ModTime}
}

// matches reports whether a file of the store needs no reading to know that it is in the backup.
func (a archived) matches(info vfs.Info) bool {
	return a.stamp.inode != 0 && a.stamp == stamp{info.ID.Inode, info.ChangeTime, info.ModTime} && a.sum.Size == info.Size
}

func (a archived) encode() string {
	data := make([]byte, 0, 64)
	for _, n := range [...]int64{int64(a.sum.CRC), a.sum.Size, a.modTime, int64(a.stamp.inode), a.stamp.changeTime, a.stamp.modTime} {
		data = binary.AppendVarint(data, n)
	}
	return string(data) + a.linkTo
}

func decodeArchived(value string) archived {
	data := []byte(value)
	var n [6]int64
	for i := range n {
		var size int
		n[i], size = binary.Varint(data)
		data = data[size:]
	}
	return archived{disk.Checksum{CRC: uint32(n[0]), Size: n[1]}, n[2], string(data), stamp{uint64(n[3]), n[4], n[5]}}
}

func (m *manifest) add(ctx context.Context, e entry) (sum disk.Checksum, err error) {
	if e.linkTo == "" {
		if sum, err = disk.Fill(ctx, nil, e.content); err != nil {
			return sum, err
		}
	}
	return sum, m.set(e.name, archived{sum: sum, modTime: e.modTime(), linkTo: e.linkTo})
}

func (m *manifest) get(name string) (file archived, known bool, err error) {
	value, _, err := m.files.Get(placeOf(name))
	if value == "" {
		return file, false, err
	}
	return decodeArchived(value), true, err
}

func (m *manifest) set(name string, file archived) error {
	return m.files.Put(placeOf(name), file.encode())
}

func (m *manifest) each(visit func(name string, file archived) error) error {
	return m.files.Each(func(place, value string) error {
		if value == "" {
			return nil
		}
		return visit(nameAt(place), decodeArchived(value))
	})
}

// eachOfKeys is [manifest.each] for the files of some keys.
func (m *manifest) eachOfKeys(keys []disk.Key, visit func(name string, file archived) error) error {
	if len(keys) == 0 {
		return nil
	}
	prefixes := make([]string, len(keys))
	for i, k := range keys {
		prefixes[i] = prefixOf(k)
	}
	slices.Sort(prefixes)
	c := m.files.Cursor()
	more := true
	for _, prefix := range prefixes {
		if more && c.Key < prefix {
			c.SkipTo(prefix)
			more = c.Next()
		}
		for ; more && strings.HasPrefix(c.Key, prefix); more = c.Next() {
			if c.Value == "" {
				continue
			}
			if err := visit(nameAt(c.Key), decodeArchived(c.Value)); err != nil {
				return err
			}
		}
	}
	return c.Err
}

// update adds another manifest's files, and takes out some others.
func (m *manifest) update(added *manifest, removed *List) error {
	if err := added.files.Each(m.files.Put); err != nil {
		return err
	}
	return removed.Each(func(name string) error { return m.files.Put(placeOf(name), "") })
}

func (m *manifest) close() {
	if m != nil {
		m.files.Close()
	}
}
