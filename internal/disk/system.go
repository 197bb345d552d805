package disk

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
	"github.com/fsjournal/fsjournal/lockfile"
)

// CheckSystem refuses a folder for writing if it lies on a network file system, and
// adapts to any other.
func (d *Dir) CheckSystem(path string) error {
	system, err := d.FS.Describe(path)
	if system.Network != "" {
		return fmt.Errorf("%s is on %s, which lacks dependable locks and shared memory; keep the store on a local disk, and put only backups there", path, system.Network)
	}
	if system.SlowNameless {
		d.noNameless.Store(true)
	}
	return err
}

// CheckLocks refuses a file system on which locks do not work. Writers there would
// overwrite each other's records.
func (d *Dir) CheckLocks() error {
	path := d.Meta(gateFile)
	// If another process holds the gate, that is proof enough.
	lock, err := lockfile.Try(path, lockfile.Exclusive)
	excludes := errors.Is(err, lockfile.ErrBusy)
	if err == nil {
		excludes, err = lockfile.Held(path)
		err = errors.Join(err, lock.Release())
	}
	switch {
	case excludes:
		return vfs.Ignore(err, lockfile.ErrBusy)
	case err == nil:
		return fmt.Errorf("%s is on a file system whose locks exclude nobody; keep the store on a local disk", d.Root)
	case errors.Is(err, syscall.EBADF) || errors.Is(err, syscall.ENOLCK) || errors.Is(err, errors.ErrUnsupported):
		return fmt.Errorf("%s is on a file system without the file locks that a store needs; keep it on a local disk: %w", d.Root, err)
	}
	return err
}

// shortName is the longest name that every file system takes; eCryptfs sets it.
// A path of that length is never too long either.
const shortName = 143

// CheckName returns an error if the system would refuse to name a file of the key.
// A record that cannot be applied must not reach the log.
func (d *Dir) CheckName(k Key, ext string) error {
	if runtime.GOOS == "darwin" && strings.ContainsFunc(k.Leaf(), func(r rune) bool { return r >= utf8.RuneSelf }) {
		// APFS refuses some code points, but only when a name is made. GC removes this one.
		if err := d.InFolder(k.Folder(), func() error { return vfs.Touch(d.FS, d.LockPath(k), d.Perm) }); err != nil {
			return err
		}
	}
	if len(ext) < len(keys.Deleted) {
		ext = keys.Deleted // or the key could be stored and never deleted
	}
	path := d.Path(Version{Key: k, Ext: ext})
	if len(path) <= shortName {
		return nil
	}
	_, err := d.bare.Lstat(path)
	if errors.Is(err, syscall.ENAMETOOLONG) {
		return &keys.Error{Part: "key", Value: k.Name, Reason: fmt.Sprintf("this system does not allow its file's path of %d bytes", len(path))}
	}
	return nil // any other failure is met again, and explained, when the file is made
}
