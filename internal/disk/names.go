package disk

import (
	"errors"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
)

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
	TTL  time.Duration // how long after Time the key expires; 0 for never
}

// Tombstone reports whether the version says that its key is gone.
func (v Version) Tombstone() bool { return v.Ext == keys.Deleted || v.Ext == keys.Moved }

// Live reports whether the version holds a value.
func (v Version) Live() bool { return v.Ext != "" && !v.Tombstone() }

// Untouched reports whether a file still has the modification time that the
// store gives its own, which is the version's. A file that a person made or
// edited does not.
func (v Version) Untouched(info vfs.Info) bool {
	if info.ModTime == v.Time {
		return true
	}
	// File systems and archives round a time, up or down, to one of these.
	for _, grain := range [...]time.Duration{100, time.Microsecond, 10 * time.Millisecond, time.Second, 2 * time.Second} {
		if info.ModTime%int64(grain) == 0 && time.Duration(info.ModTime-v.Time).Abs() < grain {
			return true
		}
	}
	return false
}

// EditedAt returns the modification time of a file that a person has made or edited,
// which tells its states apart. It is 0 for an untouched one.
func (v Version) EditedAt(info vfs.Info) int64 {
	if v.Untouched(info) {
		return 0
	}
	return info.ModTime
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
