package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/fsjournal/fsjournal/internal/collector"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/retention"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
)

// What else the format file may say. A backup is Unfinished until it is whole, so that
// nothing opens it.
const (
	format1    = "fsjournal 1"
	Unfinished = "unfinished copy"
)

// IsFormatted reports whether a directory has been made a store. It refuses one
// in a format that this release does not know.
func IsFormatted(d *disk.Dir) (bool, error) {
	found, err := readFormat(d)
	return found != "", err
}

// readFormat returns "" for a directory that has no format file.
func readFormat(d *disk.Dir) (string, error) {
	found, exists, err := d.ReadFormat()
	if !exists {
		return "", err
	}
	switch found {
	case disk.Format, format1:
		return found, nil
	case Unfinished:
		return "", fmt.Errorf("%s is a backup or a restore that did not finish; remove it and copy again", d.Root)
	default:
		return "", fmt.Errorf("%w: %s says %.40q, and this release reads up to %q", ErrFormat, d.Meta(disk.FormatFile), found, disk.Format)
	}
}

func checkRoot(d *disk.Dir) error {
	info, err := d.FS.Stat(d.Root)
	if err == nil && info.Kind != vfs.Dir {
		return fmt.Errorf("%s is not a directory", d.Root)
	}
	return err
}

func openReadOnly(d *disk.Dir) (*wal.Log, error) {
	if err := checkRoot(d); err != nil {
		return nil, err
	}
	formatted, err := IsFormatted(d)
	if err != nil {
		return nil, err
	}
	return wal.OpenReadOnly(d, formatted)
}

// OpenLog opens a directory's log for writing, and first makes it a store if need be.
func OpenLog(d *disk.Dir, logger *slog.Logger, now int64) (log *wal.Log, err error) {
	err = WithGate(d, func() error {
		if err := initialize(d, now); err != nil {
			return err
		}
		if log, err = wal.Open(d, logger, now); err != nil {
			return err
		}
		d.NoteArrival() // after recovery, which must know whether the store has just been copied
		// Only now do readers of the first release fail; see [disk.Position]. Without their
		// settings they would show expired keys.
		return retention.RemoveFormat1(d)
	})
	if err != nil && log != nil {
		err = errors.Join(err, log.Close())
	}
	return log, err
}

// WithGate makes a store's directory if need be, and calls work under its gate.
func WithGate(d *disk.Dir, work func() error) (err error) {
	if err := vfs.MkdirAll(d.FS, d.Root, vfs.Private); err != nil {
		return err
	}
	if err := checkRoot(d); err != nil {
		return err
	}
	if _, err := IsFormatted(d); err != nil { // before anything in it is touched
		return err
	}
	if d.Perm, err = vfs.PermOf(d.FS, d.Root); err != nil {
		return err
	}
	if err := d.CheckSystem(d.Root); err != nil {
		return err
	}
	if err := vfs.Ignore(d.FS.Mkdir(d.MetaPath(), d.Perm), fs.ErrExist); err != nil {
		return err
	}
	d.FS.DisableCopyOnWrite(d.MetaPath()) // or the log could take no delete on a full btrfs
	if err := d.WithReserve(d.CheckLocks); err != nil {
		return err
	}
	return d.WithGate(context.Background(), work)
}

// initialize gives a directory whatever it lacks of a store in today's format. The
// format file comes last, so that work cut off is done again.
func initialize(d *disk.Dir, now int64) error {
	found, err := readFormat(d)
	if err != nil {
		return err
	}
	if found == format1 {
		// This release never writes in format 1, so any live writer is of the first.
		if writers, _, err := d.Writers(); err != nil || writers > 0 {
			return cmp.Or(err, fmt.Errorf("%w: a program of an earlier release has %s open; stop it, and this one will upgrade the store", ErrFormat, d.Root))
		}
	}
	if err := errors.Join(collector.AllowHolds(d), d.IgnoreInGit()); err != nil {
		return err
	}
	if err := d.RemoveBackupList(); err != nil {
		return err
	}
	if found == disk.Format {
		return nil
	}
	if err := retention.Migrate(d); err != nil {
		return err
	}
	if found == "" {
		classes, err := d.Classes()
		if err != nil {
			return err
		}
		if err := wal.Create(d, wal.Past{LastTime: firstLastTime(d, now), Empty: len(classes) == 0}); err != nil {
			return err
		}
		if err := d.FlushPath(d.MetaPath()); err != nil {
			return err
		}
	}
	if err := d.WithReserve(func() error { return WriteFormat(d, disk.Format) }); err != nil {
		return err
	}
	// Otherwise the first release could open the store after a power cut, and misread it.
	return d.FS.SyncDir(d.MetaPath())
}

// WriteFormat replaces the format file. The caller flushes its folder.
func WriteFormat(d *disk.Dir, text string) error {
	return vfs.ReplaceFile(d.FS, d.Meta(disk.FormatFile), []byte(text+"\n"), d.Perm)
}

// IsStore reports whether dir holds a store, or the class folders of one.
func IsStore(dir string) (bool, error) {
	d, err := DirAt(dir)
	if err != nil {
		return false, err
	}
	if err := checkRoot(d); err != nil {
		return false, err
	}
	if _, err := d.FS.Lstat(d.MetaPath()); !errors.Is(err, fs.ErrNotExist) {
		return err == nil, err
	}
	err = d.Walk(disk.Folder{}, func(_ disk.Folder, entries []disk.Entry) error {
		if slices.ContainsFunc(entries, func(e disk.Entry) bool { return e.Role == disk.VersionFile }) {
			return fs.SkipAll
		}
		return nil
	})
	return errors.Is(err, fs.SkipAll), vfs.Ignore(err, fs.SkipAll)
}

// DirAt returns the directory at a path that a user gave.
func DirAt(dir string) (*disk.Dir, error) {
	if dir == "" {
		return nil, errors.New("no directory is given")
	}
	root, err := filepath.Abs(dir)
	return disk.At(root), err
}

// RequireStore returns an error unless dir holds a store.
func RequireStore(dir string) error {
	if err := RefuseNearStore(dir); err != nil {
		return err
	}
	ok, err := IsStore(dir)
	if !ok && err == nil {
		return fmt.Errorf("%s holds no store", dir)
	}
	return err
}

// RefuseNearStore fails for a directory that is not a store, but is the parent of one or lies inside
// one. Its version files would otherwise make it look like a store with other classes.
func RefuseNearStore(dir string) error {
	isStore := func(dir string) bool {
		info, err := os.Stat(filepath.Join(dir, disk.MetaFolder))
		return err == nil && info.IsDir()
	}
	path, err := filepath.Abs(dir)
	if err != nil || isStore(path) {
		return err
	}
	children, _ := os.ReadDir(path) // opening the store reports any error
	for _, child := range children {
		if child.IsDir() && isStore(filepath.Join(path, child.Name())) {
			return fmt.Errorf("there is no store in %s; did you mean %s?", dir, filepath.Join(dir, child.Name()))
		}
	}
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if above := filepath.Dir(path); isStore(above) {
			return fmt.Errorf("%s lies in the store %s; name that, or a directory outside it", dir, above)
		}
	}
	return nil
}
