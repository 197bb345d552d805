// Package simfs is an in-memory [vfs.FS] that loses whatever a real disk may.
//
// A [Disk] is shared by any number of simulated processes. It tracks what has
// been flushed, and [Disk.Cut] returns one state that a power cut could leave.
// It makes these promises, which are all that the store assumes of an OS:
//
//   - A file survives once it, its folder and all new parents are flushed. A
//     nameless file must be flushed after it gets its name.
//   - A torn write damages only the bytes that it changes.
//   - A rename within one folder is atomic.
//   - A failed file flush marks the data clean without writing it. A retry then
//     succeeds falsely, and the data lasts only until [Disk.Evict].
//   - Unflushed data may be lost at any time ([Disk.LoseWrites]). That fails the
//     next flush of each handle on the file, or on the disk, that was open by then.
//     A handle that is opened later need not hear of it.
//   - A failed folder flush leaves its entries unflushed.
//
// Owners and modes are recorded but not enforced, and there are no symbolic links.
package simfs

import (
	"strings"
	"sync"

	"golang.org/x/text/unicode/norm"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// Options say what a disk lacks. The zero value behaves like ext4.
type Options struct {
	Fold       bool // names that differ in case or Unicode form are one name
	NoLinks    bool // no hard links
	NoNameless bool // no nameless files
	NoSyncAll  bool // no flush of the whole file system
	NoWatcher  bool // no change events
	NoLocks    bool // every attempt to lock a file succeeds
	NoAttrs    bool // no extended attributes
	// LargeFolders makes every folder report the size of one with many thousand names.
	LargeFolders bool
	System       vfs.System
}

// Disk is a file system and its page cache. It is safe for concurrent use.
type Disk struct {
	opts Options

	mu          sync.Mutex
	unlocked    sync.Cond // a file lock was dropped, or a process died
	root        *node
	lastInode   uint64
	lastTime    int64
	boots       int   // the power cuts that have led to this disk
	used        int64 // blocks
	capacity    int64 // blocks; 0 is no limit
	readOnly    bool
	dropEvents  bool // events are being dropped
	mapped      []*node
	nameless    map[*node]bool // open files that were made without a name
	writeErrors int            // how often writeback has lost any file's data
}

// Options returns what the disk was made with.
func (d *Disk) Options() Options { return d.opts }

// SetCapacity makes calls fail with ENOSPC rather than use more than size
// bytes. Every file and folder takes at least one block. Zero is no limit.
func (d *Disk) SetCapacity(size int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.capacity = blocksFor(size)
}

// Used returns the bytes that count against the capacity.
func (d *Disk) Used() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.used * BlockSize
}

// SetReadOnly makes every change, and opening for writing, fail with EROFS.
func (d *Disk) SetReadOnly(on bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.readOnly = on
}

// Evict empties the page cache of clean data, so that whatever a failed flush
// did not write is gone.
func (d *Disk) Evict() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.root.walk((*node).evict)
}

// fold returns what all spellings of a name have in common.
func (d *Disk) fold(name string) string {
	if d.opts.Fold {
		return strings.ToLower(norm.NFC.String(name))
	}
	return name
}
