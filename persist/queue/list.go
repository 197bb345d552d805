package queue

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/fsjournal/fsjournal/persist"
)

// Info describes a job that the caller has not taken.
type Info struct {
	persist.Object
	ID       string
	Attempts int
	Error    string // of the last attempt that failed

	Unique    string    // the key that it was put with, if any
	NotBefore time.Time // the end of its delay or backoff, which may be past; zero if it has none
	Taken     bool      // it is running, or its consumer has stopped without finishing it
	// Unreadable is why the job's file cannot be read. Data is nil then.
	Unreadable error
}

// DeadJob is a job that was given up on.
type DeadJob = Info

// Len returns the number of unfinished jobs, including those that are running or not yet due.
func (q *Queue) Len(ctx context.Context) (n int, err error) {
	err = q.eachKey(ctx, func(persist.Version) { n++ }, jobsFolder, laterFolder)
	return n, err
}

// List yields the unfinished jobs: first those that were due when they were put, oldest first,
// and then those that were delayed or have failed, by due time. It leaves out jobs that are put
// or finished meanwhile, and stops after an error.
func (q *Queue) List(ctx context.Context) iter.Seq2[Info, error] {
	return q.list(ctx, jobsFolder, laterFolder)
}

// Dead yields the jobs that were given up on, oldest first. It stops after an error.
func (q *Queue) Dead(ctx context.Context) iter.Seq2[DeadJob, error] { return q.list(ctx, deadFolder) }

// eachKey visits the keys of some folders at one moment, so that it meets a moving job once.
func (q *Queue) eachKey(ctx context.Context, visit func(persist.Version), folders ...string) error {
	return q.db.View(ctx, func(tx *persist.Tx) error {
		for _, folder := range folders {
			for v, err := range tx.Search(ctx, persist.Query{Class: q.class, Prefix: folder}) {
				if err != nil {
					return err
				}
				visit(v)
			}
		}
		return nil
	})
}

func (q *Queue) list(ctx context.Context, folders ...string) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		var found []string
		if err := q.eachKey(ctx, func(v persist.Version) { found = append(found, v.Key) }, folders...); err != nil {
			yield(Info{}, err)
			return
		}
		for _, key := range found {
			info, err := q.describe(ctx, placeOf(key))
			if errors.Is(err, persist.ErrNotFound) && isPending(key) {
				info, err = q.describeMoved(ctx, placeOf(key).id)
			}
			if !errors.Is(err, persist.ErrNotFound) && (!yield(info, err) || err != nil) {
				return
			}
		}
	}
}

// describeMoved describes an unfinished job that has left its place, as it does when it fails.
func (q *Queue) describeMoved(ctx context.Context, id string) (Info, error) {
	for last := ""; ; {
		s, _, _, err := readRecord[state](ctx, q.db, q.class, triesFolder+id)
		if err != nil {
			return Info{}, err
		} else if !isPending(s.At) || s.At == last {
			return Info{}, persist.ErrNotFound
		}
		last = s.At
		if info, err := q.describe(ctx, placeOf(s.At)); !errors.Is(err, persist.ErrNotFound) {
			return info, err
		}
	}
}

func (q *Queue) describe(ctx context.Context, p place) (Info, error) {
	o, err := q.db.Get(ctx, q.class, p.key)
	if err != nil && !isFileError(err) {
		return Info{}, err
	}
	return q.withState(ctx, p, Info{Object: o, Unreadable: err})
}

// Describe describes the job that a version in one of the queue's folders holds, and leaves out
// its Data. With [persist.DB.Search], it pages through a queue at the cost of what is shown.
func (q *Queue) Describe(ctx context.Context, v persist.Version) (Info, error) {
	return q.withState(ctx, placeOf(v.Key), Info{Object: persist.Object{Version: v}})
}

func (q *Queue) withState(ctx context.Context, p place, info Info) (Info, error) {
	info.ID, info.NotBefore = p.id, p.until
	s, err := q.stateAt(ctx, p)
	if err != nil {
		return Info{}, err
	}
	if !s.NotBefore.IsZero() {
		info.NotBefore = s.NotBefore
	}
	record, _, err := q.keyRecordOf(ctx, q.db, p.id)
	info.Attempts, info.Error, info.Taken, info.Unique = s.Attempts, s.Error, s.Stops > 0, record.Key
	return info, err
}

// Remove deletes a job, whether it is waiting, running or dead, or fails with
// [persist.ErrNotFound]. A consumer that is running the job is not interrupted.
func (q *Queue) Remove(ctx context.Context, id string) error {
	// This is no transaction, since that would wait for the lock of a running job.
	for {
		var b persist.Batch
		err := q.db.View(ctx, func(tx *persist.Tx) error {
			key, err := q.locate(ctx, tx, id)
			if err != nil {
				return err
			}
			return q.addRemoval(ctx, tx, &b, placeOf(key))
		})
		if err != nil {
			return err
		}
		written, err := q.db.Commit(ctx, &b)
		if err == nil && written[0].Deleted() || err != nil && !errors.Is(err, persist.ErrConflict) {
			return err
		}
	}
}

// Discard is [Queue.Remove] for a dead job only.
func (q *Queue) Discard(ctx context.Context, id string) error {
	return q.transact(ctx, func(tx *persist.Tx, b *persist.Batch) error {
		p := placeOf(deadFolder + id)
		found, err := exists(ctx, tx, q.class, p.key)
		if err != nil {
			return err
		} else if !found {
			return &persist.NotFoundError{Class: q.class, Key: p.key}
		}
		return q.addRemoval(ctx, tx, b, p)
	})
}

// Revive puts a dead job back in its old place, with all its attempts. It does so even if
// another job has been put with the same unique key.
func (q *Queue) Revive(ctx context.Context, id string) error {
	var b persist.Batch
	b.Rename(q.class, deadFolder+id, jobsFolder+id)
	b.Delete(q.class, triesFolder+id)
	_, err := q.db.Commit(ctx, &b)
	return err
}
