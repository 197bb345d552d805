// Package vfs is the one seam between the store and the operating system.
//
// Every file, folder, lock, mapping and watch goes through an [FS]. Tests
// [Mount] another FS over a path to inject faults and power cuts. Nothing is
// durable until a Sync method says so.
package vfs

import (
	"io"
	"io/fs"
	"time"
)

// FS is a file system. Its errors match [fs.ErrNotExist] and [fs.ErrExist]
// where those apply, and name the path.
type FS interface {
	// Open opens a regular file for reading. It does not follow a final link.
	Open(path string) (File, error)
	// OpenRW is Open for reading and writing.
	OpenRW(path string) (File, error)
	// Create makes a file, open for reading and writing. The name must be new.
	Create(path string, p Perm) (File, error)
	// CreateNameless makes a file that has no name until [File.Link], or fails
	// with [errors.ErrUnsupported]. Unlike the others, it never waits for a descriptor.
	CreateNameless(dir string, p Perm) (File, error)
	// Link gives a file a second, new name, or fails with [errors.ErrUnsupported].
	Link(from, to string) error
	// Rename moves a file or folder to a name that must be new.
	Rename(from, to string) error
	// Replace moves a file over whatever has the name to, atomically.
	Replace(from, to string) error
	// SetModTime sets a file's modification time. It needs no descriptor.
	SetModTime(path string, t time.Time) error
	// Remove unlinks a file.
	Remove(path string) error

	// Mkdir makes one folder.
	Mkdir(path string, p Perm) error
	// RemoveDir removes an empty folder. Any other fails with [fs.ErrExist].
	RemoveDir(path string) error
	// List calls each for every name in a folder, in no order. A name may share
	// memory with many others: clone one that is kept.
	List(dir string, each func(name string, kind Kind)) error
	// Stat describes what a path leads to.
	Stat(path string) (Info, error)
	// Lstat is Stat that does not follow a final link.
	Lstat(path string) (Info, error)
	// Spelling returns the stored last element of an existing path. It differs
	// from the one given only where the file system folds names.
	Spelling(path string) (string, error)

	// SyncFile makes a file's content durable, but not its name.
	SyncFile(path string) error
	// SyncDir makes the names in a folder durable.
	SyncDir(path string) error
	// OpenVolume opens the file system that holds dir. It fails with
	// [errors.ErrUnsupported] unless [Volume.Sync] is known to keep its promise there.
	OpenVolume(dir string) (Volume, error)
	// Describe says what kind of file system holds dir.
	Describe(dir string) (System, error)
	// Space measures the file system that holds dir.
	Space(dir string) (Space, error)
	// DisableCopyOnWrite asks that files made in dir from now on be overwritten in
	// place, which then takes no new space. Most file systems do that anyway.
	DisableCopyOnWrite(dir string)

	// NewLock returns an unlocked handle on an existing lock file. Each attempt
	// to lock opens the path anew.
	NewLock(path string) Lock
	// NewWatcher returns a watcher of no folders, or fails with
	// [errors.ErrUnsupported]. It calls on from one goroutine of its own.
	NewWatcher(on func(Event)) (Watcher, error)
	// Track starts to record which names change in a folder. It fails with [errors.ErrUnsupported]
	// unless the file system is known to keep the promises of a [Tracker].
	Track(dir string) (Tracker, error)
	// BootID names the time since the machine started. It is empty where that is unknown.
	BootID() string
}

// Volume is an open file system.
type Volume interface {
	// Sync makes everything on the file system durable. It fails if any write to
	// the device has failed since the Volume was opened or Sync last failed, whoever
	// else has heard of that. It knows nothing of earlier failures.
	Sync() error
	io.Closer
}

// System describes a file system. The zero value is an ordinary local one.
type System struct {
	// Network names the protocol of a file system that another machine serves.
	Network string
	// Layered means that a file moves when it is first opened for writing, and that
	// an earlier mapping stays with the old copy.
	Layered bool
	// SlowNameless means that naming a nameless file waits for the disk.
	SlowNameless bool
}

// Space is the size of a file system, and how much of it a user without privileges may still take.
type Space struct {
	Bytes, FreeBytes   int64
	Inodes, FreeInodes int64 // 0 where their number is not fixed
}

// File is an open file. Locks on it belong to this handle, and conflict with
// those of every other handle and [Lock], in any process.
type File interface {
	io.ReaderAt
	io.WriterAt
	// Close also drops the handle's lock.
	io.Closer
	Stat() (Info, error)
	Truncate(size int64) error
	// Zero writes zeros over a range that small writes and flushes will later fill.
	Zero(off int64, size int) (int, error)
	// Allocate sets aside disk space for an empty file, in such a way that neither
	// compression nor a copy that shares blocks takes it back, as far as the system
	// can. Removing the file frees the space. The content is unspecified.
	Allocate(size int64) error
	SetModTime(t time.Time) error
	// Attr returns the store's extended attribute, or nil if the file has none. It
	// fails with [errors.ErrUnsupported] where no file can have one.
	Attr() ([]byte, error)
	// SetAttr sets it to at most [MaxAttr] bytes, also through a handle for reading.
	SetAttr(value []byte) error
	// Sync makes the content and attributes durable, but not the name.
	Sync() error
	// SyncData is Sync without the attributes that reading does not need.
	SyncData() error
	// StartSync starts to write a range out, if the system can, so that a later Sync has less to
	// wait for. It makes nothing durable, and leaves any failure for that Sync to report.
	StartSync(off, size int64)
	// DropCache makes later reads of flushed content come from the disk, if the
	// system can.
	DropCache()
	// Link gives a nameless file a name, which must be new.
	Link(path string) error
	// TryLock locks the file unless that would mean waiting.
	TryLock(exclusive bool) (bool, error)
	// Lock waits for the exclusive lock.
	Lock() error
	Unlock() error
	// Map shares the file's first size bytes, aligned to 8, with every other
	// process. They stay valid after Close, until unmap.
	Map(size int, writable bool) (data []byte, unmap func() error, err error)
}

// MaxAttr is the longest attribute that fits in an ext4 inode of 256 bytes.
const MaxAttr = 60

// Lock is a lock on a path.
type Lock interface {
	TryLock() (bool, error)
	TryRLock() (bool, error)
	// Unlock does nothing unless the lock is held.
	Unlock() error
	// Stat gives the ID, Size and ModTime of the locked file, which may have lost its name.
	Stat() (Info, error)
}

// Watcher reports changes to the direct children of folders.
type Watcher interface {
	Add(dir string) error
	Remove(dir string) error
	// Close returns once no more events will be delivered.
	Close() error
}

// Tracker records the changes to the names in one folder, by whatever program. Unlike a [Watcher],
// it can tell that it has reported them all. Its methods are for one goroutine at a time.
type Tracker interface {
	// List is [FS.List]. It may be called once, and not after Changes.
	List(each func(name string, kind Kind)) error
	// Stat describes the folder. If settle is true, it waits a few milliseconds until any later change
	// is sure to get another ChangeTime. If it cannot be sure, the ChangeTime is zero.
	Stat(settle bool) (Info, error)
	// Changes reports the names that have changed since its last call, as they were at one moment
	// during this call. It fails for good once a change has been missed.
	Changes(each func(name string, kind Kind, exists bool)) error
	// Changed receives soon after a change.
	Changed() <-chan struct{}
	Close()
}

// Event is a hint that something happened to a path.
type Event struct {
	Path string
	Op   Op
}

// Op is what an [Event] reports.
type Op uint8

// The kinds of event.
const (
	Lost    Op = iota // events were dropped, for any folder; there is no path
	Created           // the name appeared, or now names another file
	Removed           // the name went away
	Changed           // the content or attributes changed
)

// Kind is what a name stands for.
type Kind uint8

// The kinds of name.
const (
	Other Kind = iota // a link, device or pipe
	Regular
	Dir
)

// ID tells files apart for as long as they exist.
type ID struct{ Device, Inode uint64 }

// Info describes a file or folder.
type Info struct {
	Kind       Kind
	Mode       fs.FileMode // permission bits only
	UID, GID   int
	ID         ID
	Size       int64
	Allocated  int64 // bytes of disk space; 0 where unknown
	ModTime    int64 // Unix nanoseconds
	ChangeTime int64 // like ModTime, but cannot be set; 0 where unknown
}

// SameContent reports whether two descriptions show no sign of an edit between them.
func (i Info) SameContent(other Info) bool { return i.Size == other.Size && i.ModTime == other.ModTime }

// Perm is the access that new files and folders get, whatever the umask.
type Perm struct {
	Mode     fs.FileMode // of a folder; a file gets it less the search bits
	Chown    bool        // whether to hand them to UID and GID
	UID, GID int
}

// Private is for the current user alone.
var Private = Perm{Mode: 0o700}

// FileMode returns the mode of a new file.
func (p Perm) FileMode() fs.FileMode { return p.Mode & 0o666 }
