// Package disk knows where everything lies in a store's directory, and makes
// the files there.
//
// A file is whole before it gets its name, and never takes the name of another.
// Nothing here is durable until [Dir.Flush], except where a function says so.
package disk

import (
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fsjournal/fsjournal/internal/shm"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
)

// MetaFolder holds all that is not a version or a key's lock.
const MetaFolder = ".fsjournal"

// ErrDamaged is matched by every [DamageError].
var ErrDamaged = errors.New("damaged")

// DamageError names a file that does not hold what it should.
type DamageError struct {
	Path string
	Err  error // what is wrong with it
}

func (e *DamageError) Error() string { return e.Path + " is damaged: " + e.Err.Error() }

// Unwrap returns [ErrDamaged] and the cause.
func (e *DamageError) Unwrap() []error { return []error{ErrDamaged, e.Err} }

// Key is a valid key in its class.
type Key struct{ Class, Name string }

// Folder returns the folder that holds the key's files.
func (k Key) Folder() Folder {
	prefix, _ := keys.Split(k.Name)
	return Folder{k.Class, prefix}
}

// Leaf returns the key's last segment.
func (k Key) Leaf() string {
	_, leaf := keys.Split(k.Name)
	return leaf
}

// Version is one file of a key. The zero Ext means that there is none.
type Version struct {
	Key
	Time int64 // Unix nanoseconds
	Ext  string
}

// Tombstone reports whether the version says that its key is gone.
func (v Version) Tombstone() bool { return v.Ext == keys.Deleted || v.Ext == keys.Moved }

// Live reports whether the version holds a value.
func (v Version) Live() bool { return v.Ext != "" && !v.Tombstone() }

// Untouched reports whether a file still has the modification time that the
// store gives its own, which is the version's. A file that a person made or
// edited does not.
func (v Version) Untouched(info vfs.Info) bool {
	grain := 100 * time.Nanosecond // NTFS
	if info.ModTime%int64(10*time.Millisecond) == 0 {
		grain = 2 * time.Second // FAT
	}
	return time.Duration(info.ModTime-v.Time).Abs() < grain
}

// Folder is a class's folder or one below it. The zero Folder is the store's.
type Folder struct {
	Class  string
	Prefix string // of the keys in it: empty, or ending in a slash
}

// Key returns the key in f that ends in leaf.
func (f Folder) Key(leaf string) Key { return Key{f.Class, f.Prefix + leaf} }

// Child returns the folder for a segment in f.
func (f Folder) Child(segment string) Folder {
	if f.Class == "" {
		return Folder{Class: segment}
	}
	return Folder{f.Class, f.Prefix + segment + "/"}
}

// Parent reverses [Folder.Child].
func (f Folder) Parent() (parent Folder, segment string) {
	if f.Prefix == "" {
		return Folder{}, f.Class
	}
	prefix, segment := keys.Split(f.Prefix[:len(f.Prefix)-1])
	return Folder{f.Class, prefix}, segment
}

// Dir is a store's directory.
type Dir struct {
	FS   vfs.FS
	Root string
	Perm vfs.Perm

	bare    vfs.FS // FS without its guard
	failure atomic.Pointer[error]
	region  *shm.Region
	page    Page
	mapped  atomic.Pointer[vfs.Info] // the page's file, once that is mapped
	volume  *volume                  // nil unless OpenVolume has found one
	writer  *writer                  // nil until the Dir has a name among the writers

	abandoned  abandoned
	spare      spare
	reserve    reserve
	noNameless atomic.Bool
	foldersMu  sync.Mutex
	folders    verifiedFolders
}

// At returns the store at a clean, absolute path. It does no I/O.
func At(root string) *Dir {
	d := &Dir{bare: vfs.At(root), Root: root, Perm: vfs.Private}
	d.FS = guardedFS{d.bare, d}
	d.region = shm.New(d.pageFault)
	d.page = pageIn(d.region)
	return d
}

// Meta returns the path of a file in the [MetaFolder].
func (d *Dir) Meta(name string) string { return vfs.Join(d.MetaPath(), name) }

// MetaPath returns the path of the [MetaFolder].
func (d *Dir) MetaPath() string { return vfs.Join(d.Root, MetaFolder) }

// FolderPath returns the path of a folder.
func (d *Dir) FolderPath(f Folder) string { return string(d.appendFolder(make([]byte, 0, 256), f)) }

func (d *Dir) appendFolder(path []byte, f Folder) []byte {
	path = append(path, d.Root...)
	if f.Class == "" {
		return path
	}
	path = append(append(path, filepath.Separator), keys.FolderName(f.Class)...)
	for rest := f.Prefix; rest != ""; {
		var segment string
		segment, rest, _ = strings.Cut(rest, "/")
		path = append(append(path, filepath.Separator), keys.FolderName(segment)...)
	}
	return path
}

// Path returns the path of a version's file.
func (d *Dir) Path(v Version) string {
	prefix, leaf := keys.Split(v.Name)
	path := append(d.appendFolder(make([]byte, 0, 256), Folder{v.Class, prefix}), filepath.Separator)
	return string(keys.File{Leaf: leaf, Time: time.Unix(0, v.Time), Ext: v.Ext}.AppendName(path))
}

// LockPath returns the path of a key's lock file.
func (d *Dir) LockPath(k Key) string { return d.In(k.Folder(), keys.LockName(k.Leaf())) }

// In returns the path of a name in a folder.
func (d *Dir) In(f Folder, name string) string { return vfs.Join(d.FolderPath(f), name) }

// Close leaves the writers and frees what the Dir holds open.
func (d *Dir) Close() error {
	d.DropSpare()
	d.mapped.Store(nil)
	return errors.Join(d.Leave(), d.closeVolume(), d.region.Close())
}
