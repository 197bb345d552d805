// Package wal is the commit log: it makes writes durable with one flush, atomic
// and ordered across processes, and turns them into files.
//
// A record passes four marks, each kept in the shared page: it is appended
// (Tail), durable (Flushed), visible as files (Applied) and, once those files
// are durable too, retired. A flushed record is committed and is never skipped.
// Any process may take any record through any step, so none waits for the dead.
//
// The log is two files that take turns, one generation each. Locks are taken in
// this order: gate, checkpoint, flush, append. The apply lock is taken last of
// all, and never with the flush or append lock.
package wal

import (
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/shm"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/lockfile"
)

const (
	minLogSize = 256 << 10 // what each file keeps, so that deletes fit on a full disk
	maxGrowth  = 4 << 20   // how far a file is written out in advance
	maxRecord  = 512 << 20
	maxOffset  = 1<<32 - 1
)

var (
	// ErrUnreadable means that a position holds no valid record. For a follower
	// it means that the log has moved on without it.
	ErrUnreadable = errors.New("the commit log cannot be read from that position")
	// ErrUnknownOutcome marks the failure of a write that reached the log.
	ErrUnknownOutcome = errors.New("the write may or may not take effect")
)

var logFiles = [2]string{"log.0", "log.1"}

// Log is one process's handle on a store's log.
type Log struct {
	dir    *disk.Dir
	logger *slog.Logger
	files  [2]vfs.File

	head     vfs.File // nil if read-only
	headID   vfs.ID
	joinedAt Pos  // a write that failed before this position may have gone unheard here
	layered  bool // see [vfs.System]

	cold     atomic.Pointer[coldState] // set while a read-only Log distrusts the page
	thawing  sync.Mutex
	writable bool
	recent   recentValues

	appendLock, flushLock, applyLock, checkpointLock *lockfile.Mutex

	flushing, applying rounds
	scratch            []byte      // for encoding, under the append lock
	ownEnd             Pos         // of this process's last record, likewise
	seenTail           Pos         // the tail when this process last had the append lock
	alone              atomic.Bool // that record followed its one before

	ownMu sync.Mutex
	own   map[Pos]*commit // this process's records whose writers are still waiting
}

func (l *Log) file(p Pos) vfs.File { return l.files[p.gen()%2] }
func (l *Log) path(p Pos) string   { return l.dir.Meta(logFiles[p.gen()%2]) }

func (l *Log) tail() Pos    { return Pos(l.dir.Page().Tail.Load()) }
func (l *Log) flushed() Pos { return Pos(l.dir.Page().Flushed.Load()) }
func (l *Log) applied() Pos { return Pos(l.dir.Page().Applied.Load()) }

func (l *Log) endSlot(gen uint32) shm.Word[uint64] {
	ends := &l.dir.Page().Ends
	return ends[gen%uint32(len(ends))]
}

// endOf returns where a sealed generation ended. For one that is long gone the
// result lies in another generation.
func (l *Log) endOf(gen uint32) Pos { return Pos(l.endSlot(gen).Load()) }

func (l *Log) openFiles(open func(string) (vfs.File, error)) (err error) {
	for i, name := range logFiles {
		if l.files[i] == nil {
			if l.files[i], err = open(l.dir.Meta(name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// release closes everything, and writes nothing.
func (l *Log) release() error {
	var errs []error
	for _, f := range append(l.files[:], l.head) {
		if f != nil {
			errs = append(errs, f.Close())
		}
	}
	if l.writable {
		errs = append(errs, l.appendLock.Close(), l.flushLock.Close(), l.applyLock.Close(), l.checkpointLock.Close())
	}
	return errors.Join(append(errs, l.dir.Close())...)
}
