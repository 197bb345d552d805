package journalfs

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/peer"
	"github.com/fsjournal/fsjournal/journalfs/internal/projection"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
	"github.com/fsjournal/fsjournal/journalfs/internal/writer"
	"github.com/fsjournal/fsjournal/persist"
)

// DefaultClass holds the journal unless [Options] names another.
const DefaultClass = "journal"

const (
	defaultMaxAge   = 30 * 24 * time.Hour
	defaultMaxAhead = 5 * time.Minute
)

// Options configures a [Journal]. The zero value is the default.
type Options struct {
	// Class holds the journal, and Class+".state" its projections' state.
	// Empty means "journal".
	Class string
	// Clock gives the time for RecordedAt, MaxAge and MaxAhead. Nil means the store's clock.
	Clock func() time.Time
	// MaxAge and MaxAhead bound OccurredAt on each side of the clock,
	// inclusively. Zero means 30 days and 5 minutes; a negative one means no bound.
	MaxAge, MaxAhead time.Duration
	// Verbs are patterns as in [Filter]. If any are given, other verbs are refused.
	Verbs []string
	// Observers are called with the entries that this Journal writes.
	Observers []Observer
}

// Journal is an open journal. It is safe for concurrent use, and any number of
// them, in any processes, may share one class.
type Journal struct {
	store       *segment.Store
	writer      *writer.Writer
	projections *projection.Set
	peers       *peer.Set
	observers   []Observer
	attempts    sync.Map // the txState of each weak.Pointer[persist.Tx]
	close       func() error
}

// Open opens the journal in db; nil options mean the defaults. It reads no
// entry. If db is writable, it marks the class as one that may never expire.
func Open(db *persist.DB, opts *Options) (*Journal, error) {
	opts = cmp.Or(opts, &Options{})
	class := cmp.Or(opts.Class, DefaultClass)
	if len(class) > segment.MaxClass {
		return nil, entry.BadArgument("the journal's class has more than %d bytes", segment.MaxClass)
	}
	verbs, err := entry.CompileVerbs(opts.Verbs)
	if err != nil {
		return nil, err
	}
	rules := writer.Rules{Clock: opts.Clock, MaxAge: cmp.Or(opts.MaxAge, defaultMaxAge), MaxAhead: cmp.Or(opts.MaxAhead, defaultMaxAhead), Verbs: verbs}
	if rules.Clock == nil {
		rules.Clock = db.Now
	}
	life, end := context.WithCancel(context.Background())
	store := &segment.Store{Keyspace: segment.NewKeyspace(db, class), Life: life}
	w, err := writer.Open(store, rules)
	if err != nil {
		end()
		return nil, err
	}
	j := &Journal{store: store, writer: w, projections: projection.NewSet(store, rules.Clock), peers: &peer.Set{Store: store}}
	j.observers = slices.Clone(opts.Observers)
	j.close = sync.OnceValue(func() error {
		end()
		return cmp.Or(w.Close(), j.projections.StateKeys.Close())
	})
	return j, nil
}

// Close finishes any packing that is due and removes the superseded files that
// retention does not keep. It leaves the store open, and should come before closing that.
func (j *Journal) Close() error { return j.close() }

// Observer is called with each new entry, recorded or cancelled, once it is durable. It runs in the caller's
// goroutine with no lock held, so calls may overlap and come out of order. To see every entry in order despite
// crashes, use a [Projection].
type Observer func(ctx context.Context, e Entry) error
