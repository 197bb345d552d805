// Package queue is a durable job queue in one class of a store.
//
// Jobs are taken first in, first out, by any number of goroutines and processes,
// each job by one at a time. A job that has been put is never lost: it is taken
// again after a failure or its consumer's death, until it is acknowledged or has
// used up its attempts. So a job may run more than once.
//
// The class holds "jobs/ID" for each unfinished job, "tries/ID" once it has been
// taken, and "dead/ID" in place of the first for one that was given up on.
package queue

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/keys"
	"github.com/fsjournal/fsjournal/persist"
)

const (
	jobsFolder  = "jobs/"
	triesFolder = "tries/"
	deadFolder  = "dead/"
)

// Options configures [Open].
type Options struct {
	// Attempts is how often a job is taken before it is given up on. Zero means 5.
	Attempts int
	// Backoff is how long a job waits after its nth attempt has failed. Nil means a
	// second, doubled each time up to an hour.
	Backoff func(attempt int) time.Duration
}

// Queue is safe for concurrent use. It needs no closing.
type Queue struct {
	db    *persist.DB
	class string
	opts  Options
}

// Open returns the queue in a class, and makes that class permanent, so that no
// expiry can remove a job. The class keeps as much history as before. The options
// may be nil.
func Open(ctx context.Context, db *persist.DB, class string, opts *Options) (*Queue, error) {
	q := &Queue{db, class, *cmp.Or(opts, new(Options))}
	q.opts.Attempts = cmp.Or(q.opts.Attempts, 5)
	if q.opts.Attempts < 0 {
		return nil, fmt.Errorf("queue %s: the number of attempts is negative", class)
	}
	if q.opts.Backoff == nil {
		q.opts.Backoff = func(attempt int) time.Duration { return min(time.Second<<min(attempt-1, 12), time.Hour) }
	}
	retention, err := db.Retention(class)
	if err == nil && !retention.Permanent && !db.ReadOnly() {
		err = db.UpdateRetention(ctx, class, func(r *persist.Retention) { r.Permanent, r.Expire = true, 0 })
	}
	if err != nil {
		return nil, err
	}
	return q, nil
}

// Put adds a job, whose value is as for [persist.DB.Store], and returns its ID.
func (q *Queue) Put(ctx context.Context, value any) (string, error) {
	var b persist.Batch
	id, err := q.PutIn(ctx, &b, value)
	if err == nil {
		_, err = q.db.Commit(ctx, &b)
	}
	return id, err
}

// PutIn is [Queue.Put] as a part of a batch, which the caller commits.
func (q *Queue) PutIn(ctx context.Context, b *persist.Batch, value any) (string, error) {
	// IDs sort by time, and after every waiting job's even if the clock has gone back.
	at := time.Now()
	for last, err := range q.db.Search(ctx, persist.Query{Class: q.class, Prefix: jobsFolder, Reverse: true, Limit: 1}) {
		if err != nil {
			return "", err
		}
		stamp, _, _ := strings.Cut(last.Key[len(jobsFolder):], "-")
		if t, err := keys.ParseTime(stamp); err == nil && !at.After(t) {
			at = t.Add(1)
		}
	}
	id := keys.FormatTime(at.Add(time.Duration(b.Len()))) + "-" + rand.Text()[:10]
	b.Store(q.class, jobsFolder+id, value)
	return id, nil
}

// Len returns the number of unfinished jobs, running ones included.
func (q *Queue) Len(ctx context.Context) (n int, err error) {
	for _, err := range q.db.Search(ctx, persist.Query{Class: q.class, Prefix: jobsFolder}) {
		if err != nil {
			return 0, err
		}
		n++
	}
	return n, nil
}

// tries is what has become of a job so far.
type tries struct {
	Attempts  int       `json:"attempts"`
	NotBefore time.Time `json:"not_before,omitzero"`
	Error     string    `json:"error,omitzero"` // of the last attempt
}

// triesOf takes damage for a fresh start, so that one bad file stops no job.
func (q *Queue) triesOf(ctx context.Context, id string) (t tries, err error) {
	o, err := q.db.Get(ctx, q.class, triesFolder+id)
	if errors.Is(err, persist.ErrNotFound) {
		return t, nil
	} else if err != nil {
		return t, err
	}
	if err := o.Decode(&t); err != nil {
		q.db.Logger().Warn("a job's count of attempts starts again", "error", err)
		return tries{}, nil
	}
	return t, nil
}

// DeadJob is a job that was given up on.
type DeadJob struct {
	persist.Object
	ID       string
	Attempts int
	Error    string // of the last attempt
}

// Dead yields the jobs that were given up on, oldest first. It stops after an error.
func (q *Queue) Dead(ctx context.Context) iter.Seq2[DeadJob, error] {
	return func(yield func(DeadJob, error) bool) {
		for v, err := range q.db.Search(ctx, persist.Query{Class: q.class, Prefix: deadFolder}) {
			var job DeadJob
			if err == nil {
				job, err = q.deadJob(ctx, v.Key[len(deadFolder):])
			}
			if !errors.Is(err, persist.ErrNotFound) && (!yield(job, err) || err != nil) {
				return
			}
		}
	}
}

func (q *Queue) deadJob(ctx context.Context, id string) (DeadJob, error) {
	o, err := q.db.Get(ctx, q.class, deadFolder+id)
	if err != nil {
		return DeadJob{}, err
	}
	t, err := q.triesOf(ctx, id)
	return DeadJob{o, id, t.Attempts, t.Error}, err
}

// Revive puts a dead job back in its old place, with all its attempts.
func (q *Queue) Revive(ctx context.Context, id string) error {
	var b persist.Batch
	b.Rename(q.class, deadFolder+id, jobsFolder+id)
	b.Delete(q.class, triesFolder+id)
	_, err := q.db.Commit(ctx, &b)
	return err
}

// Discard deletes a dead job.
func (q *Queue) Discard(ctx context.Context, id string) error {
	dead, err := q.db.Get(ctx, q.class, deadFolder+id)
	if err != nil {
		return err
	}
	var b persist.Batch
	b.Delete(q.class, dead.Key, persist.IfVersion(dead.Version))
	b.Delete(q.class, triesFolder+id)
	_, err = q.db.Commit(ctx, &b)
	return err
}
