package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// ErrMustReopen means that a process has lost hold of the store that it opened.
var ErrMustReopen = errors.New("the store must be opened again")

// Err returns why the Dir has failed, or nil. It makes no system call.
func (d *Dir) Err() error {
	if err := d.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Fail ends the use of the store for good, and returns [Dir.Err]. To the files and
// to other processes it is as if this one had died: it changes nothing more, and
// the next writer recovers the store.
func (d *Dir) Fail(reason string) error {
	if d.failure.CompareAndSwap(nil, new(fmt.Errorf("%w: %s", ErrMustReopen, reason))) {
		d.region.Detach()
		_ = d.Leave() // whatever is left of the writer's file is a dead writer's
	}
	return d.Err()
}

// CheckIdentity fails the Dir unless its path still leads to the store that it
// opened. Otherwise a store that was moved away would go on logging writes whose
// files land in the one that took its place.
func (d *Dir) CheckIdentity() error {
	if mapped := d.mapped.Load(); mapped != nil {
		return d.CheckSameFile(d.Meta(pageFile), mapped.ID)
	}
	return d.Err()
}

// CheckSameFile fails the Dir unless a path still names a file that is held open.
func (d *Dir) CheckSameFile(path string, id vfs.ID) error {
	if err := d.Err(); err != nil {
		return err
	}
	info, err := d.bare.Lstat(path)
	if err == nil && info.ID != id || errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return d.Fail(path + " was moved, removed or replaced while it was open")
	}
	return err
}

// Leave undoes [Dir.Join].
func (d *Dir) Leave() error {
	if d.writer != nil {
		if lock := d.writer.lock.Swap(nil); lock != nil {
			return lock.Remove()
		}
	}
	return nil
}
