package simfs

import (
	"errors"
	"slices"
)

// Op names a method of the file system, a file, a lock or a watcher.
type Op string

// The calls that a [Hook] sees. Locks report as the File methods of the same name.
const (
	Open           Op = "open"
	OpenRW         Op = "openrw"
	Create         Op = "create"
	CreateNameless Op = "createnameless"
	Link           Op = "link"
	Rename         Op = "rename"
	Replace        Op = "replace"
	Remove         Op = "remove"
	Mkdir          Op = "mkdir"
	RemoveDir      Op = "removedir"
	List           Op = "list"
	ListMore       Op = "listmore" // the second half of a listing
	Stat           Op = "stat"
	Spelling       Op = "spelling"
	SyncFile       Op = "syncfile"
	SyncDir        Op = "syncdir"
	SyncAll        Op = "syncall"
	Read           Op = "read"
	Write          Op = "write"
	Truncate       Op = "truncate"
	SetModTime     Op = "setmodtime"
	Attr           Op = "attr"
	SetAttr        Op = "setattr"
	Sync           Op = "sync"
	SyncData       Op = "syncdata"
	TryLock        Op = "trylock"
	Lock           Op = "lock"
	Unlock         Op = "unlock" // takes effect even if it fails
	Close          Op = "close"  // likewise
	Map            Op = "map"
	NewWatcher     Op = "newwatcher"
	Watch          Op = "watch"
)

var (
	flushes = []Op{SyncFile, SyncDir, SyncAll, Sync, SyncData}
	changes = []Op{Create, CreateNameless, Link, Rename, Replace, Remove, Mkdir, RemoveDir, Write, Truncate, SetModTime, SetAttr}
)

// Flushes reports whether the call makes something durable.
func (op Op) Flushes() bool { return slices.Contains(flushes, op) }

// Changes reports whether the call changes a file or folder.
func (op Op) Changes() bool { return slices.Contains(changes, op) }

// Call is one request of a process.
type Call struct {
	Op Op
	// Path is from the disk's root, with slashes. It is the new name for a link
	// or a rename, and the folder for a nameless file.
	Path string
}

func (c Call) String() string { return string(c.Op) + " " + c.Path }

// A Hook runs before each call, on the caller's goroutine and with no lock
// held, so it may block or use the disk. An error fails the call.
type Hook func(Call) error

// ErrSkip is for a [Hook] to return. It makes a flush report success and do nothing.
var ErrSkip = errors.New("simfs: skip this flush")

// ErrKilled is the result of every call of a killed process.
var ErrKilled = errors.New("simfs: process killed")

// Partly wraps an error for a [Hook] to return. The call fails with it, but a
// write stores the first half of its bytes, and a flush reaches the disk.
func Partly(err error) error { return partError{err} }

type partError struct{ error }

func (e partError) Unwrap() error { return e.error }

func isPartial(err error) bool {
	_, ok := errors.AsType[partError](err)
	return ok
}
