package persist

import (
	"cmp"
	"log/slog"
	"sync"
	"time"

	"github.com/fsjournal/fsjournal/gc"
	"github.com/fsjournal/fsjournal/internal/store"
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
	store *store.Store
	json  bool
	close func() error
}

// Open opens the store in dir, and makes it if there is none. Any number of
// processes on one host may have it open. After a crash, the first to open it
// for writing restores the files from the commit log.
func Open(dir string, opts *Options) (*DB, error) {
	opts = cmp.Or(opts, new(Options))
	for class := range opts.Retention {
		if err := keys.CheckClass(class); err != nil {
			return nil, err
		}
	}
	clock := opts.Clock
	if clock == nil {
		clock = time.Now
	}
	s, err := store.Open(dir, store.Options{
		ReadOnly: opts.ReadOnly, NoGC: opts.NoGC, Retention: opts.Retention,
		CacheSize: cmp.Or(opts.CacheSize, 64<<20),
		Now:       func() int64 { return store.Nanos(clock()) },
		Logger:    cmp.Or(opts.Logger, slog.Default()),
	})
	if err != nil {
		return nil, err
	}
	return &DB{s, opts.JSON, sync.OnceValue(s.Close)}, nil
}

// IsStore reports whether dir holds a store, or the class folders of one.
func IsStore(dir string) (bool, error) { return store.IsStore(dir) }

// ReadOnly reports whether the store was opened with [Options.ReadOnly].
func (db *DB) ReadOnly() bool { return db.store.ReadOnly }

// Now returns the time by [Options.Clock].
func (db *DB) Now() time.Time { return time.Unix(0, db.store.Now()).UTC() }

// Logger returns where the store reports what happens in the background.
func (db *DB) Logger() *slog.Logger { return db.store.Logger }

// Close waits for calls under way, ends waits, watches, streams and locks, and
// frees everything. Once the last writer has closed, the class folders alone
// hold every value, durably. Calling it again does nothing.
//
// A write whose reader stalls for a second meanwhile fails with [ErrClosed].
func (db *DB) Close() error { return db.close() }

// Retention says which versions of a class's keys are kept, and when keys expire.
type Retention = gc.Retention
