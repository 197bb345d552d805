// Package store is the engine under package persist: it opens a directory, commits
// writes, and reads keys. Its callers give it valid keys and encoded values.
//
// A commit that has returned is durable and visible to every process. One that failed
// has no effect, unless its error matches [wal.ErrUnknownOutcome].
//
// Start with [Store.Commit] in commit.go for a write, [Store.Get] in read.go for a read,
// [Store.Transact] in transact.go for a transaction, and [Open] in open.go for a store's life.
package store

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fsjournal/fsjournal/gc"
	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/collector"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/lease"
	"github.com/fsjournal/fsjournal/internal/listing"
	"github.com/fsjournal/fsjournal/internal/retention"
	"github.com/fsjournal/fsjournal/internal/wal"
)

// Options has the meanings of persist.Options, with no field left to a default.
type Options struct {
	ReadOnly, NoGC bool
	Retention      map[string]gc.Retention
	CacheSize      int64
	Now            func() int64 // in Unix nanoseconds
	Logger         *slog.Logger
}

// Store is an open store. It is safe for concurrent use.
type Store struct {
	Options
	Dir *disk.Dir

	// These may be used only within [Store.WhileOpen] and its like.
	Log       *wal.Log
	Catalog   *catalog.Catalog
	Settings  *retention.Settings
	Collector *collector.Collector // nil if read-only

	listings *listing.Set

	clockMu      sync.Mutex
	clockRetryAt time.Time    // after a failure to deal with a wrong clock
	clockSeen    atomic.Int64 // the background loop's last reading

	filesLag atomic.Bool // deferred files are not being made in time

	keyMutexes keyMutexes
	turns      keyMutexes    // for transactions that have lost on a key
	leases     *lease.Table  // nil if read-only
	lockFiles  chan struct{} // a semaphore for the lock files that updates and conditions keep open

	unusedLockFiles chan string // the paths of deleted keys' lock files

	closing    context.Context // ends when Close is called
	startClose context.CancelFunc
	calls      atomic.Int64 // the number under way, plus closedBias once closing
	drained    chan struct{}
	background sync.WaitGroup
	closeHooks closeHooks

	handles sync.Map // the open files and locks, which Close must close, as io.Closer keys

	edits    sync.Map    // from disk.Version to int64; see [Store.KnownEdit]
	anyEdits atomic.Bool // spares a search the look-ups while edits is empty
}

const closedBias = -1 << 40

// enter keeps the store open until leave. Nothing between the two may run the
// caller's code, other than through callBack, or wait without regard to s.closing.
func (s *Store) enter(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if s.calls.Add(1) < 0 {
		s.leave()
		return ErrClosed
	}
	return nil
}

func (s *Store) leave() {
	if s.calls.Add(-1) == closedBias {
		select {
		case s.drained <- struct{}{}:
		default:
		}
	}
}

// WhileOpen calls work, and keeps Close from finishing meanwhile.
func (s *Store) WhileOpen(ctx context.Context, work func() error) error {
	if err := s.enter(ctx); err != nil {
		return err
	}
	defer s.leave()
	return work()
}

// WhileOpenCancelable is WhileOpen for work that may wait. Its context also ends at Close.
func (s *Store) WhileOpenCancelable(ctx context.Context, work func(context.Context) error) error {
	return s.WhileOpen(ctx, func() error { return s.cancelOnClose(ctx, work) })
}

// WhileOpenWritable is WhileOpenCancelable for work that a read-only store refuses.
func (s *Store) WhileOpenWritable(ctx context.Context, work func(context.Context) error) error {
	if s.ReadOnly {
		return ErrReadOnly
	}
	return s.WhileOpenCancelable(ctx, work)
}

func (s *Store) cancelOnClose(ctx context.Context, work func(context.Context) error) error {
	bound, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.closing, cancel)()
	err := work(bound)
	if errors.Is(err, context.Canceled) && ctx.Err() == nil && s.closing.Err() != nil {
		return ErrClosed
	}
	return err
}
