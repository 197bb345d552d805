package disk

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/fsjournal/fsjournal/internal/parallel"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
)

// manyFlushes is the number of fsyncs above which one syncfs is cheaper, though that also
// flushes other programs' files. The folders of a single key are always fewer.
const manyFlushes = keys.MaxSegments + 2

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
		return IgnoreRemoved(d.FS.SyncFile(d.Path(s.files[i])))
	})
	for i := 0; i < len(folders) && err == nil; i++ {
		err = vfs.Ignore(d.FS.SyncDir(d.FolderPath(folders[i])), fs.ErrNotExist)
	}
	return err
}

// IgnoreRemoved drops the error of a call on a version's file if that has been removed, even if a link
// or a folder has taken its name.
func IgnoreRemoved(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ELOOP) || errors.Is(err, syscall.EISDIR) {
		return nil
	}
	return err
}

// ParallelIO is how many goroutines are worth having for calls that wait for the device.
func ParallelIO() int { return min(8, vfs.DescriptorShare()) }

// FlushPath makes a folder in the store durable, and all above it: any may be
// new, made by someone who was killed before flushing it. A folder outside the
// store that cannot be opened is skipped, since the store cannot have made it.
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

// FlushClasses makes the settings durable that a killed writer has left visible. It passes
// over a class that cannot be reached, which must not keep the store from opening.
func (d *Dir) FlushClasses() {
	classes, _ := d.Classes()
	for _, class := range classes {
		_ = d.FS.SyncDir(d.FolderPath(Folder{Class: class}))
	}
}
