// Package wal is the write-ahead log: it makes writes durable with one fsync, atomic
// and ordered across processes, and turns them into files.
//
// A record passes four marks, each kept in the shared page: it is appended
// (Tail), durable through a group commit (Flushed), visible as files (Applied) and, once those files
// are durable too, retired. A flushed record is committed and is never skipped.
// A deferred file is left out when its record is applied. It is pending, and read from the log,
// until a [Round] has made it or found it to be garbage (Made).
// Any process may take any record through any step, so none waits for one that has died.
//
// The log is two files that take turns, one generation each. Locks are taken in
// this order: gate, checkpoint, flush, append. The apply lock is taken last of
// all, and never with the flush or append lock.
package wal

import (
	"errors"
	"io/fs"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/groupcommit"
	"github.com/fsjournal/fsjournal/internal/shm"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/lockfile"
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

	static     atomic.Pointer[staticState] // set while a read-only Log distrusts the page
	refreshing sync.Mutex
	writable   bool
	recent     recentValues
	appended   ownRecords
	pending    pendingIndex
	filter     Filter // may be nil

	seenApplied, seenHeadSeq highWaterMark
	seenJoin                 seenJoin

	appendLock, flushLock, applyLock, checkpointLock *lockfile.Mutex

	flushing, applying groupcommit.Group
	scratch            []byte // for encoding, under the append lock
	seenTail           Pos    // the tail when this process last had the append lock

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

// commit is one record on its way through the log.
type commit struct {
	Record
	lostRecords uint64     // Page.LostRecords when it was appended
	naming      sync.Mutex // held while its drafts are in use
}

// staticState is what a read-only opener knows of a store with no live writer. It
// holds until the page shows that a writer has opened the store.
type staticState struct {
	session   uint64
	head      head
	end       Pos // where the next writer will go on, at the earliest
	unretired map[disk.Version]Op
}

func (l *Log) openHead() (err error) {
	if l.head, err = l.dir.FS.OpenRW(l.dir.Meta(headFile)); err != nil {
		return err
	}
	info, err := l.head.Stat()
	l.headID = info.ID
	return err
}

// writeHead needs the append lock. After a failure, or a death, the next call
// fills the same slot again.
func (l *Log) writeHead(retired, begun uint32) error {
	p := l.dir.Page()
	h := head{
		Seq: p.HeadSeq.Load() + 1, Salt: p.Salt.Load(), Retired: retired, Begun: begun,
		LastTime: p.LastTime.Load(), GCHorizon: p.GCHorizon.Load(),
	}
	if begun-retired == 2 {
		h.SealedEnd = uint32(l.endOf(begun - 1))
	}
	if err := l.storeHead(h); err != nil {
		return err
	}
	p.HeadSeq.Store(h.Seq)
	p.Begun.Store(begun)
	p.Retired.Store(retired)
	return nil
}

func (l *Log) storeHead(h head) error {
	return l.dir.WithReserve(func() error {
		if _, err := l.head.WriteAt(h.slot()); err != nil {
			return err
		}
		return l.head.SyncData()
	})
}

func missingIsDamage(err error) error {
	if path, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(err, fs.ErrNotExist) {
		return &disk.DamageError{Path: path.Path, Err: errors.New("it is missing")}
	}
	return err
}
