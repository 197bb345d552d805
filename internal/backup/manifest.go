package backup

import (
	"context"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// manifest is what the last state of a continuous backup holds. It is the sink that a chain is
// read into.
type manifest struct {
	files map[string]archived
	byKey map[disk.Key][]string // the names of each key's versions
}

// checksums has some of a manifest's files, by name.
type checksums map[string]disk.Checksum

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

func newManifest() *manifest {
	return &manifest{files: map[string]archived{}, byKey: map[disk.Key][]string{}}
}

func (m *manifest) add(ctx context.Context, e entry) (sum disk.Checksum, err error) {
	if e.linkTo == "" {
		sum, err = disk.Fill(ctx, nil, e.content)
	}
	m.set(e.name, archived{sum: sum, modTime: e.modTime(), linkTo: e.linkTo})
	return sum, err
}

func (m *manifest) set(name string, file archived) {
	if _, known := m.files[name]; !known {
		if v := versionNamed(name); v.Ext != "" {
			m.byKey[v.Key] = append(m.byKey[v.Key], name)
		}
	}
	m.files[name] = file
}

func (m *manifest) remove(names checksums) {
	keys := map[disk.Key]bool{}
	for name := range names {
		delete(m.files, name)
		keys[versionNamed(name).Key] = true
	}
	for k := range keys {
		m.byKey[k] = slices.DeleteFunc(m.byKey[k], func(name string) bool {
			_, removed := names[name]
			return removed
		})
		if len(m.byKey[k]) == 0 {
			delete(m.byKey, k)
		}
	}
}
