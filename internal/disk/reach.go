package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// ErrUnreachable means that a class lies on a disk that is not there.
var ErrUnreachable = errors.New("mount the disk")

// checkReachable returns an error if a class's files only seem absent, because the
// store has gone or the class is a link to a disk that is not mounted. The error
// does not match [fs.ErrNotExist].
func (d *Dir) checkReachable(classPath string) error {
	if err := d.CheckIdentity(); err != nil {
		return err
	}
	if _, err := d.bare.Stat(classPath); err == nil {
		return d.checkMounted(classPath)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	info, err := d.bare.Lstat(classPath)
	if err == nil && info.Kind == vfs.Other {
		return &fs.PathError{Op: "reach", Path: classPath, Err: fmt.Errorf("it is a link that leads nowhere; %w, or remove the link", ErrUnreachable)}
	}
	if !errors.Is(err, fs.ErrNotExist) || d.Mapped() {
		return vfs.Ignore(err, fs.ErrNotExist)
	}
	return d.checkRoot()
}

// LstatInReachedClass describes a version's file, for a caller that has just found its class reachable.
// Checking that again would take several more calls for each file that is absent.
func (d *Dir) LstatInReachedClass(v Version) (vfs.Info, error) { return d.bare.Lstat(d.Path(v)) }

func (d *Dir) checkRoot() error {
	_, err := d.bare.Stat(d.Root)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s was moved or removed while it was open", d.Root)
	}
	return err
}

// mountsFolder has an empty file for each class whose folder has been seen to be a
// mount point. Without its disk, such a folder looks like an empty class.
const mountsFolder = "mounts"

func (d *Dir) mountRecord(classPath string) string {
	return vfs.Join(d.Meta(mountsFolder), filepath.Base(classPath))
}

func (d *Dir) isMountPoint(path string) bool {
	folder, err := d.bare.Stat(path)
	parent, parentErr := d.bare.Stat(vfs.Join(path, ".."))
	return err == nil && parentErr == nil && folder.ID.Device != parent.ID.Device
}

func (d *Dir) recordMount(classPath string) error {
	if !d.isMountPoint(classPath) {
		return nil
	}
	return d.WithReserve(func() error {
		if err := vfs.Ignore(d.FS.Mkdir(d.Meta(mountsFolder), d.Perm), fs.ErrExist); err != nil {
			return err
		}
		return vfs.Touch(d.FS, d.mountRecord(classPath), d.Perm)
	})
}

// checkMounted fails for a class that was a mount point and is none now, unless it
// has become an ordinary folder with files in it, as in a copy of the store.
func (d *Dir) checkMounted(classPath string) error {
	record := d.mountRecord(classPath)
	if _, err := d.bare.Lstat(record); err != nil || d.isMountPoint(classPath) {
		return vfs.Ignore(err, fs.ErrNotExist)
	}
	info, err := d.bare.Lstat(classPath)
	hasFiles := false
	if err == nil && info.Kind == vfs.Dir {
		err = d.bare.List(classPath, func(string, vfs.Kind) { hasFiles = true })
	}
	if err != nil || hasFiles {
		return err
	}
	return &fs.PathError{Op: "reach", Path: classPath, Err: fmt.Errorf("no disk is mounted there; %w, or remove %s", ErrUnreachable, record)}
}
