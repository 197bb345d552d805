package disk

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
)

// ErrTaken means that something else has the name that a key's folder needs.
var ErrTaken = errors.New("the name is taken")

// StatFolder describes a folder whose parent is known to be good. What is there
// counts only if it is a real folder with just that spelling; anything else is
// [ErrTaken]. A class's folder may also be a link, say to another disk.
func (d *Dir) StatFolder(f Folder) (vfs.Info, error) {
	path, stat := d.FolderPath(f), d.FS.Lstat
	if f.Prefix == "" {
		stat = d.FS.Stat
	}
	info, err := stat(path)
	if f.Class == "" && errors.Is(err, fs.ErrNotExist) {
		return info, cmp.Or(d.CheckIdentity(), d.checkRoot(), err)
	}
	if err != nil || f.Class == "" {
		return info, err
	}
	if info.Kind != vfs.Dir {
		return info, fmt.Errorf("%s is not a folder: %w", path, ErrTaken)
	}
	if f.Prefix == "" {
		if err := d.checkMounted(path); err != nil {
			return info, err
		}
	}
	stored, err := d.FS.Spelling(path)
	if err == nil && stored != filepath.Base(path) {
		err = fmt.Errorf("this file system cannot keep the folder %s beside %q: %w", path, stored, ErrTaken)
	}
	return info, err
}

func (d *Dir) verified() verifiedFolders {
	prunes, made := d.Page().FolderRemovals.Load(), d.Page().Made.Load()
	if d.folders.set == nil || prunes != d.folders.prunes || made != d.folders.made || time.Since(d.folders.since) > time.Second {
		d.folders = verifiedFolders{map[Folder]bool{{}: true}, map[Folder]int{}, prunes, made, time.Now()}
	}
	return d.folders
}

func (d *Dir) makeFolder(f Folder) error {
	d.foldersMu.Lock()
	set := d.verified().set
	known := set[f]
	d.foldersMu.Unlock()
	if known {
		return nil
	}
	parent, _ := f.Parent()
	if err := d.makeFolder(parent); err != nil {
		return err
	}
	err := d.FS.Mkdir(d.FolderPath(f), d.Perm)
	if errors.Is(err, fs.ErrExist) {
		var info vfs.Info
		if info, err = d.StatFolder(f); err == nil && d.BeforeWrite != nil {
			d.BeforeWrite(f, info)
		}
		if err == nil && f.Prefix == "" && d.writer != nil {
			// The class may lie on another disk.
			err = errors.Join(d.CheckSystem(d.FolderPath(f)), d.recordMount(d.FolderPath(f)))
		}
	}
	if err == nil && f.Prefix == "" && d.writer != nil {
		err = d.startSettings(f)
	}
	if err == nil {
		d.foldersMu.Lock()
		set[f] = true
		d.foldersMu.Unlock()
	}
	return err
}

// InFolder calls use once the folder exists, and again if the folder turns out
// to be gone: GC removes empty ones without asking.
func (d *Dir) InFolder(f Folder, use func() error) (err error) {
	for range 16 {
		if err := d.Err(); err != nil {
			return err
		}
		err = d.makeFolder(f)
		if err == nil {
			err = use()
		}
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
		d.foldersMu.Lock()
		d.folders.set = nil
		d.foldersMu.Unlock()
	}
	return err
}

// Prune removes a folder if it is empty, and so on upwards. A class's stays.
func (d *Dir) Prune(f Folder) error {
	for ; f.Prefix != ""; f, _ = f.Parent() {
		if err := vfs.Ignore(d.FS.RemoveDir(d.FolderPath(f)), fs.ErrNotExist); err != nil {
			return vfs.Ignore(err, fs.ErrExist)
		}
		d.Page().FolderRemovals.Add(1)
	}
	return nil
}

// List calls each for every name in a folder. A missing folder is empty.
func (d *Dir) List(f Folder, each func(Entry)) error {
	err := d.FS.List(d.FolderPath(f), func(name string, kind vfs.Kind) {
		entry := Classify(f, name, kind)
		if entry.Role == Subfolder && kind != vfs.Dir {
			// A link counts as a class unless it plainly leads to no folder.
			if info, err := d.FS.Stat(d.In(f, name)); err == nil && info.Kind != vfs.Dir {
				entry = Entry{Name: name}
			}
		}
		each(entry)
	})
	switch {
	case f.Class == "" && errors.Is(err, fs.ErrNotExist):
		_, err = d.StatFolder(f)
	case f.Class != "" && f.Prefix == "" && err == nil:
		err = d.checkMounted(d.FolderPath(f))
	case f.Prefix == keys.LostAndFound+"/" && errors.Is(err, fs.ErrPermission) && d.isMountPoint(d.FolderPath(Folder{Class: f.Class})):
		err = nil // it is the file system's own
	}
	return vfs.Ignore(err, fs.ErrNotExist)
}

// Classes returns the classes that have a folder, in no order.
func (d *Dir) Classes() (classes []string, err error) {
	err = d.List(Folder{}, func(e Entry) {
		if e.Role == Subfolder {
			classes = append(classes, e.Segment)
		}
	})
	return classes, err
}

// Walk calls visit with the entries of f and of each folder below it, parents first.
func (d *Dir) Walk(f Folder, visit func(Folder, []Entry) error) error {
	var entries []Entry
	var below []Folder
	err := d.List(f, func(e Entry) {
		entries = append(entries, e)
		if e.Role == Subfolder {
			below = append(below, f.Child(e.Segment))
		}
	})
	if err == nil {
		err = visit(f, entries)
	}
	for i := 0; i < len(below) && err == nil; i++ {
		err = d.Walk(below[i], visit)
	}
	return err
}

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

// HasKeys reports whether a class's folder holds any version or subfolder.
func (d *Dir) HasKeys(class string) (found bool, err error) {
	err = d.List(Folder{Class: class}, func(e Entry) {
		found = found || e.Role == VersionFile || e.Role == Subfolder && e.Name != keys.LostAndFound
	})
	return found, err
}

// startSettings gives a new or empty class the default settings, durably. A class that
// has files and no settings keeps everything, since nobody can say what was wanted.
func (d *Dir) startSettings(class Folder) error {
	path := d.In(class, SettingsName)
	if _, err := d.FS.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if used, err := d.HasKeys(class.Class); used || err != nil {
		return err
	}
	if err := d.writeNew(path, []byte("{}\n")); err != nil {
		return err
	}
	return d.FS.SyncDir(d.FolderPath(class))
}

// writeNew makes a flushed file, whole or not at all, unless its name is taken.
func (d *Dir) writeNew(path string, data []byte) error {
	temp := vfs.Join(filepath.Dir(path), d.TempName())
	f, err := d.FS.Create(temp, d.Perm)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(data, 0)
	if err == nil {
		err = f.Sync()
	}
	err = errors.Join(err, f.Close())
	if err == nil {
		err = d.FS.Rename(temp, path)
	}
	if err != nil {
		return errors.Join(vfs.Ignore(err, fs.ErrExist), d.dropTemp(temp))
	}
	return nil
}
