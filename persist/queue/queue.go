// Package queue is a durable job queue in one class of a store.
//
// Jobs are taken in the order in which they become due, by any number of goroutines and
// processes, each job by one at a time. A job that has been put is never lost: it is taken
// again after a failure or its consumer's death, until it is acknowledged or has used up its
// attempts. So a job may run more than once. What it writes together with its acknowledgement
// is written exactly once.
//
// docs/queue.md is the manual, and describes the files.
package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
)

// Marker is the key by which a queue's class can be recognized. [Open] writes it.
const Marker = "fsjournal-queue"

const (
	defaultAttempts = 200 // nearly eight days, with the default backoff
	defaultStops    = 5
)

// errLowOnSpace keeps a queue from filling the store's reserve, without which it could not drain.
var errLowOnSpace = fmt.Errorf("what is left of the disk is kept for freeing space: %w", syscall.ENOSPC)

// Options configures [Open].
type Options struct {
	// Attempts is how often a job is taken before it is given up on. Zero means 200, or
	// five in a row that its consumer does not survive.
	Attempts int
	// Backoff is how long a job waits after its nth attempt has failed. Nil means a
	// second, doubled each time up to an hour.
	Backoff func(attempt int) time.Duration
}

// Queue is safe for concurrent use. It needs no closing.
type Queue struct {
	*shared
	attempts int
	stops    int // how many consumers in a row may die holding a job
	backoff  func(attempt int) time.Duration
}

// Open returns the queue in a class, and makes that class permanent, so that no
// expiry can remove a job. The class keeps as much history as before. The options
// may be nil.
func Open(ctx context.Context, db *persist.DB, class string, opts *Options) (*Queue, error) {
	opts = cmp.Or(opts, new(Options))
	if opts.Attempts < 0 {
		return nil, fmt.Errorf("queue %s: the number of attempts is negative", class)
	}
	q := &Queue{attempts: cmp.Or(opts.Attempts, defaultAttempts), stops: cmp.Or(opts.Attempts, defaultStops), backoff: opts.Backoff}
	if q.backoff == nil {
		q.backoff = func(attempt int) time.Duration { return min(time.Second<<min(attempt-1, 12), time.Hour) }
	}
	err := prepareClass(ctx, db, class)
	if err == nil {
		q.shared, err = sharedState(db, class)
	}
	if err != nil {
		return nil, err
	}
	return q, nil
}

func prepareClass(ctx context.Context, db *persist.DB, class string) error {
	retention, err := db.Retention(class)
	if err != nil || db.ReadOnly() {
		return err
	}
	if !retention.Permanent {
		if err := refuseOtherData(ctx, db, class); err != nil {
			return err
		}
		if err := db.UpdateRetention(ctx, class, func(r *persist.Retention) { r.Permanent, r.Expire = true, 0 }); err != nil {
			return err
		}
	}
	if marked, err := exists(ctx, db, class, Marker); marked || err != nil {
		return err
	}
	_, err = db.Store(ctx, class, Marker, "This class is a job queue.\n", persist.UseReserve())
	if vfs.IsFull(err) {
		return nil // the queue must drain on a full disk, and the next Open tries again
	}
	return err
}

// refuseOtherData fails for a class that has keys, and none of a queue's.
func refuseOtherData(ctx context.Context, db *persist.DB, class string) error {
	other, err := first(ctx, db, persist.Query{Class: class})
	for _, prefix := range []string{Marker, jobsFolder, laterFolder, deadFolder, triesFolder} {
		if other == "" || err != nil {
			return err
		}
		var own string
		if own, err = first(ctx, db, persist.Query{Class: class, Prefix: prefix}); own != "" {
			return nil
		}
	}
	return cmp.Or(err, fmt.Errorf("the class %s holds other data, such as the key %q; give the queue a class of its own", class, other))
}

// transact is [persist.DB.Transact] for work that collects its writes in a batch.
func (q *Queue) transact(ctx context.Context, work func(*persist.Tx, *persist.Batch) error) error {
	return q.db.Transact(ctx, func(tx *persist.Tx) error {
		var b persist.Batch
		if err := work(tx, &b); err != nil {
			return err
		}
		return tx.Apply(ctx, &b)
	})
}

// isFatal reports whether err ends all use of the queue, rather than one call or one job.
func isFatal(err error) bool {
	return errors.Is(err, persist.ErrClosed) || errors.Is(err, persist.ErrMustReopen) || errors.Is(err, persist.ErrReadOnly)
}
