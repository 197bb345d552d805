package disk

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"strconv"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/lockfile"
)

// Each live writer holds an exclusive lock on a file of its own in this folder.
// Anyone can then tell, without writing or waiting, whether it is still there.
const writersFolder = "writers"

func (d *Dir) writerPath(id string) string { return vfs.Join(d.Meta(writersFolder), id) }

// NameWriter gives d the identity that its temporary files carry.
func (d *Dir) NameWriter() { d.writer = &writer{id: rand.Text()[:idLength]} }

// Join announces d as a live writer.
func (d *Dir) Join() error {
	return d.WithReserve(func() error {
		if err := vfs.Ignore(d.FS.Mkdir(d.Meta(writersFolder), d.Perm), fs.ErrExist); err != nil {
			return err
		}
		// Another process may briefly lock the new file, to see whether its writer lives.
		// Taking another name is quicker than waiting.
		for {
			d.NameWriter()
			lock, err := lockfile.Try(d.writerPath(d.writer.id), lockfile.Exclusive)
			if !errors.Is(err, lockfile.ErrBusy) {
				d.writer.lock.Store(lock)
				return err
			}
		}
	})
}

// CheckJoined fails the Dir if its writer's file has gone. The next process to open
// the store would take itself for the only writer.
func (d *Dir) CheckJoined() error {
	if d.writer != nil {
		if lock := d.writer.lock.Load(); lock != nil {
			return d.CheckSameFile(d.writerPath(d.writer.id), lock.ID())
		}
	}
	return d.Err()
}

// Writers returns the number of live writers other than d, and the ids of dead ones.
func (d *Dir) Writers() (others int, dead []string, err error) {
	var ids []string
	err = d.FS.List(d.Meta(writersFolder), func(name string, kind vfs.Kind) {
		if kind == vfs.Regular && len(name) == idLength && (d.writer == nil || name != d.writer.id) {
			ids = append(ids, name)
		}
	})
	if err != nil {
		return 0, nil, vfs.Ignore(err, fs.ErrNotExist)
	}
	for _, id := range ids {
		if live, err := lockfile.Held(d.writerPath(id)); err != nil {
			return 0, nil, err
		} else if live {
			others++
		} else {
			dead = append(dead, id)
		}
	}
	return others, dead, nil
}

// RemoveDeadWriters removes the files of dead writers, and reports whether there were any.
func (d *Dir) RemoveDeadWriters() (found bool, err error) {
	_, dead, err := d.Writers()
	for _, id := range dead {
		// The lock keeps off a writer that has made its file but not yet locked
		// it. It is shared so that no other process mistakes it for that writer's own.
		lock, lockErr := lockfile.TryExisting(d.writerPath(id), lockfile.Shared)
		if lockErr == nil {
			found, lockErr = true, lock.Remove()
		}
		err = errors.Join(err, vfs.Ignore(vfs.Ignore(lockErr, fs.ErrNotExist), lockfile.ErrBusy))
	}
	return found, err
}

// TempName returns a new name for a temporary file, which shows its writer.
func (d *Dir) TempName() string {
	return tempPrefix + d.writer.id + "-" + strconv.FormatUint(d.writer.temps.Add(1), 10)
}

// Orphaned reports whether the writer of a temporary file is gone, or is d and
// has abandoned it.
func (d *Dir) Orphaned(temp string) (bool, error) {
	if d.abandoned.has(temp) {
		return true, nil
	}
	id, _ := tempOwner(temp)
	live, err := lockfile.Held(d.writerPath(id))
	return !live && err == nil, err
}

// Abandon leaves a temporary file to GC.
func (d *Dir) Abandon(temp string) {
	a := &d.abandoned
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.names == nil {
		a.names = map[string]bool{}
	}
	a.names[temp], a.unreported = true, true
}

// HasAbandoned reports whether any file was abandoned since it was last called.
func (d *Dir) HasAbandoned() (unreported bool) {
	a := &d.abandoned
	a.mu.Lock()
	defer a.mu.Unlock()
	unreported, a.unreported = a.unreported, false
	return unreported
}
