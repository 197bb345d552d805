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

	"github.com/fsjournal/fsjournal/internal/parallel"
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
	proven  map[Folder]bool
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
//
// The system writes files out in the background, and may have told only another
// program that this failed. So success proves no more than [FlushSet.Proven] says.
func (d *Dir) Flush(s *FlushSet) error {
	folders := slices.SortedFunc(maps.Keys(s.folders), func(a, b Folder) int { // children first
		return strings.Compare(b.Class+"\x00"+b.Prefix, a.Class+"\x00"+a.Prefix)
	})
	s.proven = nil
	if len(s.files)+len(folders) > manyFlushes {
		if err := d.flushVolumes(s, folders); !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
	}
	err := parallel.For(len(s.files), ParallelIO(), func(i int) error {
		return vfs.Ignore(d.FS.SyncFile(d.Path(s.files[i])), fs.ErrNotExist)
	})
	for i := 0; i < len(folders) && err == nil; i++ {
		err = vfs.Ignore(d.FS.SyncDir(d.FolderPath(folders[i])), fs.ErrNotExist)
	}
	return err
}

// ParallelIO is how many goroutines are worth having for calls that wait for the device.
func ParallelIO() int { return min(8, vfs.DescriptorShare()) }

// Proven reports whether the set's flush would have failed if any write to a file
// in the folder had failed since [Dir.OpenVolume].
func (s *FlushSet) Proven(f Folder) bool { return s.proven[f] }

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
