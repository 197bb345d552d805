package persist

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fsjournal/fsjournal/gc"
	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
	"github.com/fsjournal/fsjournal/keys"
)

// Options configures [Open]. The zero value is safe and durable.
type Options struct {
	// ReadOnly creates and changes nothing, not even the directory.
	ReadOnly bool
	// JSON stores structured values as JSON rather than MessagePack.
	JSON bool
	// NoGC leaves superseded versions to [DB.GC] and to other processes, unless
	// a delete finds the disk full.
	NoGC bool
	// Retention is stored for these classes, as by [DB.SetRetention], before GC starts.
	// It replaces their settings at every Open.
	Retention map[string]Retention
	// CacheSize bounds the memory of cached values, in bytes. Zero means 64 MiB,
	// and a negative size no cache.
	CacheSize int64
	// Clock gives the time of writes, retention and expiry. Nil means [time.Now].
	Clock func() time.Time
	// Logger hears what happens in the background. Nil means [slog.Default].
	Logger *slog.Logger
}

// DB is an open store.
type DB struct {
	opts      Options
	dir       *disk.Dir
	log       *wal.Log
	catalog   *catalog.Catalog
	settings  *gc.Settings
	collector *gc.Collector // nil if read-only

	keyMutexes keyMutexes
	lockFiles  chan struct{} // bounds the lock files that Update and conditions keep open

	closing    context.Context // ends when Close is called
	startClose context.CancelFunc
	calls      atomic.Int64 // under way, plus closedBias once closing
	drained    chan struct{}
	background sync.WaitGroup
	closeOnce  func() error

	handlesMu sync.Mutex
	handles   map[io.Closer]struct{} // streams and locks, which Close must close
}

// Open opens the store in dir, and makes it if there is none. Any number of
// processes on one host may have it open. After a crash, the first to open it
// for writing restores the files from the commit log.
func Open(dir string, opts *Options) (*DB, error) {
	d, err := dirAt(dir)
	if err != nil {
		return nil, err
	}
	db := &DB{
		opts: *cmp.Or(opts, new(Options)), dir: d, handles: map[io.Closer]struct{}{},
		lockFiles: make(chan struct{}, vfs.DescriptorShare()), drained: make(chan struct{}, 1),
	}
	if db.opts.Clock == nil {
		db.opts.Clock = time.Now
	}
	db.opts.Logger = cmp.Or(db.opts.Logger, slog.Default())
	db.closing, db.startClose = context.WithCancel(context.Background())
	db.closeOnce = sync.OnceValue(db.close)

	for class := range db.opts.Retention {
		if err := keys.CheckClass(class); err != nil {
			return nil, err
		}
	}
	if db.opts.ReadOnly {
		db.log, err = openReadOnly(db.dir)
	} else {
		db.log, err = openWritable(db.dir, db.opts.Logger, db.now())
	}
	if err != nil {
		return nil, err
	}
	if err := db.start(); err != nil {
		return nil, errors.Join(err, db.log.Close())
	}
	return db, nil
}

func (db *DB) start() (err error) {
	if db.settings, err = gc.LoadSettings(db.dir); err != nil {
		return err
	}
	if db.catalog, err = catalog.New(db.dir, db.log, cmp.Or(db.opts.CacheSize, 64<<20)); err != nil {
		return err
	}
	if !db.opts.ReadOnly {
		for _, class := range slices.Sorted(maps.Keys(db.opts.Retention)) {
			if err := db.settings.Set(context.Background(), class, db.opts.Retention[class]); err != nil {
				return err
			}
		}
		db.collector = gc.New(db.dir, db.log, db.catalog, db.settings, db.opts.Clock)
		db.background.Go(db.keepCheckpointing)
		if !db.opts.NoGC {
			db.background.Go(func() { db.collector.Run(db.closing, db.opts.Logger) })
		}
	}
	db.background.Go(db.keepFollowing)
	return nil
}

func (db *DB) now() int64 { return nanos(db.opts.Clock()) }

// ReadOnly reports whether the store was opened with [Options.ReadOnly].
func (db *DB) ReadOnly() bool { return db.opts.ReadOnly }

// Logger returns where the store reports what happens in the background.
func (db *DB) Logger() *slog.Logger { return db.opts.Logger }

const closedBias = -1 << 40

// enter keeps the store open until leave. Nothing between the two may run the
// caller's code, other than through [DB.callBack], or wait without regard to db.closing.
func (db *DB) enter(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if db.calls.Add(1) < 0 {
		db.leave()
		return ErrClosed
	}
	return nil
}

func (db *DB) leave() {
	if db.calls.Add(-1) == closedBias {
		select {
		case db.drained <- struct{}{}:
		default:
		}
	}
}

// during calls work between enter and leave.
func (db *DB) during(ctx context.Context, work func() error) error {
	if err := db.enter(ctx); err != nil {
		return err
	}
	defer db.leave()
	return work()
}

// patiently is during for work that may wait, with a context that also ends at Close.
func (db *DB) patiently(ctx context.Context, work func(context.Context) error) error {
	return db.during(ctx, func() error { return db.untilClose(ctx, work) })
}

func (db *DB) untilClose(ctx context.Context, work func(context.Context) error) error {
	bound, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(db.closing, cancel)()
	err := work(bound)
	if errors.Is(err, context.Canceled) && ctx.Err() == nil && db.closing.Err() != nil {
		return ErrClosed
	}
	return err
}

// changing is patiently for work that a read-only store refuses.
func (db *DB) changing(ctx context.Context, work func(context.Context) error) error {
	if db.opts.ReadOnly {
		return ErrReadOnly
	}
	return db.patiently(ctx, work)
}

func (db *DB) track(handle io.Closer) {
	db.handlesMu.Lock()
	defer db.handlesMu.Unlock()
	db.handles[handle] = struct{}{}
}

func (db *DB) untrack(handle io.Closer) {
	db.handlesMu.Lock()
	defer db.handlesMu.Unlock()
	delete(db.handles, handle)
}

// Close waits for calls under way, ends waits, watches, streams and locks, and
// frees everything. Once the last writer has closed, the class folders alone
// hold every value, durably. Calling it again does nothing.
//
// A write whose reader stalls for a second meanwhile fails with [ErrClosed].
func (db *DB) Close() error { return db.closeOnce() }

func (db *DB) close() error {
	db.startClose()
	if db.calls.Add(closedBias) != closedBias {
		<-db.drained
	}
	db.background.Wait()

	db.handlesMu.Lock()
	handles := slices.Collect(maps.Keys(db.handles))
	db.handlesMu.Unlock()
	var errs []error
	for _, handle := range handles {
		errs = append(errs, handle.Close())
	}
	// Or a program that never runs for long would never collect its garbage.
	if db.collector != nil && !db.opts.NoGC {
		if _, err := db.collector.Sweep(context.Background(), true); err != nil {
			db.opts.Logger.Error("gc failed", "store", db.dir.Root, "error", err)
		}
	}
	return errors.Join(append(errs, db.catalog.Close(), db.log.Close())...)
}
