package disk

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
)

// manyFlushes is where flushing a whole file system becomes the cheaper way,
// though it takes other programs' files along. The way to one key is always shorter.
const manyFlushes = keys.MaxSegments + 2

// FlushSet is files and folders to make durable together. Its zero value is empty.
type FlushSet struct {
	files   []Version
	folders map[Folder]bool
}

// Empty reports whether nothing has been added.
func (s *FlushSet) Empty() bool { return s.folders == nil }

// AddFile adds a version's file, and the folders that lead to it.
func (s *FlushSet) AddFile(v Version) {
	s.files = append(s.files, v)
	s.AddFolder(v.Folder())
}

// AddFolder adds a folder and those above it, any of which may be new.
func (s *FlushSet) AddFolder(f Folder) {
	if s.folders == nil {
		s.folders = map[Folder]bool{{}: true}
	}
	for ; !s.folders[f]; f, _ = f.Parent() {
		s.folders[f] = true
	}
}

// Flush makes the set durable. What has been removed meanwhile is passed over.
func (d *Dir) Flush(s *FlushSet) error {
	folders := slices.SortedFunc(maps.Keys(s.folders), func(a, b Folder) int { // children first
		return strings.Compare(b.Class+"\x00"+b.Prefix, a.Class+"\x00"+a.Prefix)
	})
	if len(s.files)+len(folders) > manyFlushes {
		if err := d.flushFileSystems(folders); !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
	}
	for _, v := range s.files {
		if err := vfs.Ignore(d.FS.SyncFile(d.Path(v)), fs.ErrNotExist); err != nil {
			return err
		}
	}
	for _, f := range folders {
		if err := vfs.Ignore(d.FS.SyncDir(d.FolderPath(f)), fs.ErrNotExist); err != nil {
			return err
		}
	}
	return nil
}

// FlushPath makes a folder in the store durable, and all above it: any may be
// new, made by someone who was killed before flushing it. One outside the store
// that we may not open was not made by us.
func (d *Dir) FlushPath(dir string) error {
	for ; ; dir = filepath.Dir(dir) {
		if err := d.FS.SyncDir(dir); err != nil && (len(dir) >= len(d.Root) || !vfs.IsRefusal(err)) {
			return err
		}
		if dir == filepath.Dir(dir) {
			return nil
		}
	}
}

func (d *Dir) flushFileSystems(folders []Folder) error {
	done := map[uint64]bool{}
	for _, f := range folders {
		info, err := d.FS.Stat(d.FolderPath(f))
		if err == nil && !done[info.ID.Device] {
			err = d.FS.SyncAll(d.FolderPath(f))
			done[info.ID.Device] = err == nil
		}
		if err := vfs.Ignore(err, fs.ErrNotExist); err != nil {
			return err
		}
	}
	return nil
}

// Redirty writes a file's content over itself. After a failed flush the system
// takes the content for written, and a second flush would succeed without
// writing anything.
func (d *Dir) Redirty(v Version) error {
	f, err := d.FS.OpenRW(d.Path(v))
	if err != nil {
		return err
	}
	info, err := f.Stat()
	if err == nil {
		_, err = vfs.Fill(context.Background(), f, io.NewSectionReader(f, 0, info.Size))
		_ = f.SetModTime(time.Unix(0, info.ModTime)) // see stamp
	}
	return errors.Join(err, f.Close())
}

// Rewrite is [Dir.Redirty] for a file that holds data, or parts of it. It works
// in place, so that readers never find the version missing.
func (d *Dir) Rewrite(v Version, data []byte) error {
	return d.WithReserve(func() error {
		f, err := d.FS.OpenRW(d.Path(v))
		if err != nil {
			return err
		}
		_, err = f.WriteAt(data, 0)
		_ = f.SetModTime(time.Unix(0, v.Time)) // see stamp
		return errors.Join(err, f.Close())
	})
}
