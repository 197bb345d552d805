package journalfs

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fsjournal/fsjournal/internal/groupcommit"
	"github.com/fsjournal/fsjournal/persist"
)

const (
	defaultClass    = "journal"
	defaultMaxAge   = 30 * 24 * time.Hour
	defaultMaxAhead = 5 * time.Minute
	stateSuffix     = ".state"
	maxClass        = 64 - len(stateSuffix)
)

// Options configures a [Journal]. The zero value is the default.
type Options struct {
	// Class holds the journal, and Class+".state" its projections' state.
	// Empty means "journal".
	Class string
	// Clock is what the window and RecordedAt go by. Nil means time.Now.
	Clock func() time.Time
	// MaxAge and MaxAhead bound OccurredAt on each side of the clock,
	// inclusively. Zero means 30 days and 5 minutes; a negative one means no bound.
	MaxAge, MaxAhead time.Duration
	// Verbs are patterns as in [Filter]. If any are given, other verbs are refused.
	Verbs []string
	// Observers hear of the entries that this Journal writes.
	Observers []Observer
}

// Journal is an open journal. It is safe for concurrent use, and any number of
// them, in any processes, may share one class.
type Journal struct {
	db                *persist.DB
	class, stateClass string
	rules             rules
	observers         []Observer

	files   *openFiles
	latest  atomic.Pointer[view]
	loading sync.Mutex

	queue    groupcommit.Queue[*request]
	withTurn chan struct{} // held by a call of RecordWith
	live     atomic.Pointer[[]liveProjection]
	verified sync.Map     // by projection, the time of the last checkpoint known to cover its state
	reserved atomic.Int64 // bytes; see keepReserve

	packingDue chan struct{}
	packer     sync.WaitGroup
	wrote      atomic.Bool
	wroteState atomic.Bool

	life  context.Context // ends at Close
	end   context.CancelFunc
	close func() error
}

// Open opens the journal in db; nil options mean the defaults. It reads no
// entry. If db is writable, it marks the class as one that may never expire.
func Open(db *persist.DB, opts *Options) (*Journal, error) {
	opts = cmp.Or(opts, &Options{})
	class := cmp.Or(opts.Class, defaultClass)
	if len(class) > maxClass {
		return nil, badArgument("the journal's class has more than %d bytes", maxClass)
	}
	rules, err := newRules(opts)
	if err != nil {
		return nil, err
	}
	j := &Journal{
		db: db, class: class, stateClass: class + stateSuffix, rules: rules,
		observers:  slices.Clone(opts.Observers),
		files:      newOpenFiles(db, class),
		withTurn:   make(chan struct{}, 1),
		packingDue: make(chan struct{}, 1),
	}
	j.life, j.end = context.WithCancel(context.Background())
	j.close = sync.OnceValue(j.shutDown)
	if err := j.prepare(j.life); err != nil {
		j.end()
		return nil, err
	}
	if !db.ReadOnly() {
		j.packer.Go(j.packInBackground)
	}
	return j, nil
}

func (j *Journal) prepare(ctx context.Context) error {
	stored, err := j.fetch(ctx, manifestKey)
	if err != nil {
		return err
	}
	m, err := j.parseManifest(stored)
	if err != nil || j.db.ReadOnly() {
		return err
	}
	if stored.Exists() {
		j.keepReserve(&view{manifest: m})
	}
	return j.protect(ctx, j.class)
}

// protect rules out expiry for a class. The rest of its retention stays.
func (j *Journal) protect(ctx context.Context, class string) error {
	retention, err := j.db.Retention(class)
	if err != nil || retention.Permanent {
		return err
	}
	retention.Permanent, retention.Expire = true, 0
	return j.db.SetRetention(ctx, class, retention)
}

// Close finishes any packing that is due and removes the superseded files that
// retention does not keep. It leaves the store open, and should come before closing that.
func (j *Journal) Close() error { return j.close() }

func (j *Journal) shutDown() error {
	j.end()
	j.packer.Wait()
	j.files.close()
	var err error
	if j.wrote.Load() {
		_, err = j.db.Collect(context.Background(), j.class)
	}
	if err == nil && j.wroteState.Load() {
		_, err = j.db.Collect(context.Background(), j.stateClass)
	}
	if errors.Is(err, persist.ErrClosed) {
		return nil
	}
	return err
}

// untilClosed returns a context that also ends with the journal.
func (j *Journal) untilClosed(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(j.life, cancel)
	return ctx, func() { stop(); cancel() }
}

// commit writes a batch, through the lock if there is one.
func (j *Journal) commit(ctx context.Context, lock *persist.Lock, b *persist.Batch) error {
	_, err := j.commitVersions(ctx, lock, b)
	return err
}

func (j *Journal) commitVersions(ctx context.Context, lock *persist.Lock, b *persist.Batch) ([]persist.Version, error) {
	j.wrote.Store(true)
	if lock != nil {
		return lock.Commit(ctx, b)
	}
	return j.db.Commit(ctx, b)
}

// unlock logs a failure rather than returning it, which would cast doubt on
// what was committed under the lock.
func (j *Journal) unlock(lock *persist.Lock) {
	if err := lock.Unlock(); err != nil && !errors.Is(err, persist.ErrClosed) {
		j.db.Logger().Warn("journal: cannot release a lock", "error", err)
	}
}

// lockWithin is Lock, except that it gives up after a while, with no lock and no error.
func (j *Journal) lockWithin(ctx context.Context, key string, wait time.Duration) (*persist.Lock, error) {
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	lock, err := j.db.Lock(waiting, j.class, key)
	if errors.Is(err, context.DeadlineExceeded) {
		err = ctx.Err()
	}
	return lock, err
}
