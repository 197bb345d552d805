// Package replica syncs stores that work apart, over any connection.
//
// Stores that have met agree, whatever the order of their meetings. If two have changed a
// key apart, all pick the same winner and keep the loser as a [Conflict]. A sync may be cut
// off at any point: both stores stay valid, every batch is whole, and the next sync goes on
// from there. It runs beside any programs that use the stores.
//
// One side calls [Replica.Sync] and the other [Replica.Serve]. [Replica.Handler] and [Dial]
// carry that over HTTP.
package replica

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/internal/syncnames"
	"github.com/fsjournal/fsjournal/keys"
	"github.com/fsjournal/fsjournal/persist"
)

// Errors to test for with [errors.Is].
var (
	// ErrRefused means that the serving store allows none of what was asked for, or of one range.
	ErrRefused = errors.New("access is refused")
	// ErrProtocol means that the peer has sent something malformed or oversized, or is of another release.
	ErrProtocol = errors.New("the peer does not follow the sync protocol")
	// ErrIncomplete means that all was synced but what [Report.Problems] names.
	ErrIncomplete = errors.New("some changes could not be synced")
)

// Options configures [New]. The zero value is safe.
type Options struct {
	// Merge, if set, resolves conflicts before a sync ends. It returns the key's new value, which
	// is stored with the winner's extension, or [persist.ErrNoChange] to leave the conflict.
	// The winner does not exist if the key has been deleted since. Several stores may merge the
	// same conflict, so the result should depend only on the arguments.
	Merge func(ctx context.Context, winner, loser persist.Object) (any, error)
	// MaxValue is the size of the largest value that is taken from a peer. Zero means 1 GiB.
	MaxValue int64
}

// Replica is a store's side of syncs. It is safe for concurrent use, and any number of
// them, in any processes, may share a store. It keeps a record of each key in memory,
// so use one for as long as the store is open. It needs no closing.
type Replica struct {
	db      *persist.DB
	store   *store.Store
	opts    Options
	dryRun  bool        // the state changes only in memory
	garbage atomic.Bool // segments of the state have been deleted

	turn chan struct{} // guards the fields below
	state
	nextFullScan time.Time
}

// New returns the replica of a store; nil options mean the defaults. It reads and writes nothing.
func New(db *persist.DB, opts *Options) *Replica {
	r := &Replica{db: db, store: store.Of(db), opts: *cmp.Or(opts, new(Options)), turn: make(chan struct{}, 1)}
	r.opts.MaxValue = cmp.Or(r.opts.MaxValue, 1<<30)
	r.epochs = map[epochID]*epoch{}
	return r
}

// Knows reports whether a sync has ever recorded a key in this store. A purge of such a key
// travels, even if no version of it is left here. The store must be writable.
func (r *Replica) Knows(ctx context.Context, class, key string) (known bool, err error) {
	key, err = keys.Validate(key)
	if err != nil {
		return false, err
	}
	if classes, err := r.db.Classes(ctx); err != nil || !slices.Contains(classes, syncnames.StateClass) {
		return false, err
	}
	err = r.locked(ctx, func() error {
		err := r.load(ctx)
		known = r.records[syncnames.Of(class, key)] != nil
		return err
	})
	return known, err
}

// Plan says what a sync moves. A nil *Plan pushes and pulls everything.
type Plan struct {
	Push, Pull Scope
	// DryRun only counts, and changes neither store.
	DryRun bool
	// Progress, if set, hears how many bytes of one direction's values have moved, and of how many.
	Progress func(done, total int64)
}

// Access is what a peer may read from the serving store, and write to it. The zero Access allows nothing.
type Access struct{ Read, Write Scope }

// Report is what a sync did, as seen from this side.
type Report struct {
	Sent, Received Counts
	// Local names the classes in scope that stay where they are: queues, indexes, projections' state and copies of a journal's folder.
	Local []string
	// Problems says what was left out, up to a hundred causes. Every sync tries those again.
	Problems []error
}

// Counts is what changed in the store that received.
type Counts struct {
	Stored, Deleted, Purged int64 // keys
	Entries, Erased         int64 // of journals: those added, and those that erasures removed or changed
	Conflicts               int64
	Bytes                   int64 // of the values
}

func (c *Counts) add(more Counts) {
	c.Stored += more.Stored
	c.Deleted += more.Deleted
	c.Purged += more.Purged
	c.Entries += more.Entries
	c.Erased += more.Erased
	c.Conflicts += more.Conflicts
	c.Bytes += more.Bytes
}
