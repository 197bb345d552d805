package queue

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/fsjournal/fsjournal/lockfile"
	"github.com/fsjournal/fsjournal/persist"
)

var (
	// ErrEmpty means that no job can be taken now.
	ErrEmpty = errors.New("no job is ready")
	// ErrFinished means that a job has already been acknowledged or failed.
	ErrFinished = errors.New("the job is already finished")
)

// recheck is how often a waiting consumer looks at jobs that others hold. Nothing
// announces a consumer's death.
const recheck = 200 * time.Millisecond

// Job is a taken job. Its consumer holds its key's lock, which ends with the
// consumer's process, and must call [Job.Ack] or [Job.Fail].
type Job struct {
	persist.Object
	ID      string
	Attempt int // from 1

	queue    *Queue
	lock     *persist.Lock
	finished atomic.Bool
}

// Take returns the oldest job that is ready, and waits for one until ctx ends.
func (q *Queue) Take(ctx context.Context) (*Job, error) {
	for {
		job, wait, err := q.next(ctx)
		if job != nil || err != nil {
			return job, err
		}
		job, err = q.await(ctx, wait)
		if job != nil || err != nil {
			return job, err
		}
	}
}

// await returns after a change to the queue, or after at most wait.
func (q *Queue) await(ctx context.Context, wait time.Duration) (*Job, error) {
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	changes := q.db.Watch(waiting, q.class, "", persist.Version{})
	// Otherwise a job that was put before the watch began would go unnoticed.
	job, sooner, err := q.next(ctx)
	if job != nil || err != nil {
		return job, err
	}
	defer time.AfterFunc(min(wait, sooner), stop).Stop()
	for _, err := range changes {
		if waiting.Err() == nil {
			return nil, err
		}
	}
	return nil, ctx.Err()
}

// TryTake is [Queue.Take] that fails with [ErrEmpty] instead of waiting.
func (q *Queue) TryTake(ctx context.Context) (*Job, error) {
	job, _, err := q.next(ctx)
	if job == nil && err == nil {
		return nil, ErrEmpty
	}
	return job, err
}

// next takes a job, or says how soon one may be ready without any write.
func (q *Queue) next(ctx context.Context) (job *Job, wait time.Duration, err error) {
	wait = time.Hour
	for v, err := range q.db.Search(ctx, persist.Query{Class: q.class, Prefix: jobsFolder}) {
		if err != nil {
			return nil, 0, err
		}
		id := v.Key[len(jobsFolder):]
		t, err := q.triesOf(ctx, id)
		if err != nil {
			return nil, 0, err
		}
		if delay := time.Until(t.NotBefore); delay > 0 {
			wait = min(wait, delay)
			continue
		}
		job, err = q.claim(ctx, id)
		if errors.Is(err, lockfile.ErrBusy) {
			wait = min(wait, recheck)
		} else if job != nil || err != nil {
			return job, 0, err
		}
	}
	return nil, wait, nil
}

// claim returns no job if, once it has the lock, that is no longer to be run.
func (q *Queue) claim(ctx context.Context, id string) (*Job, error) {
	lock, err := q.db.TryLock(ctx, q.class, jobsFolder+id)
	if err != nil {
		return nil, err
	}
	job := &Job{ID: id, queue: q, lock: lock}
	if ready, err := job.start(ctx); !ready || err != nil {
		return nil, errors.Join(err, lock.Unlock())
	}
	return job, nil
}

func (j *Job) start(ctx context.Context) (ready bool, err error) {
	q := j.queue
	j.Object, err = q.db.Get(ctx, q.class, jobsFolder+j.ID)
	if errors.Is(err, persist.ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	t, err := q.triesOf(ctx, j.ID)
	if err != nil || time.Until(t.NotBefore) > 0 {
		return false, err
	}
	// Counted beforehand, or a job that kills its consumers would do so for ever.
	j.Attempt = t.Attempts + 1
	next := tries{Attempts: j.Attempt, Error: "its consumer stopped without finishing it"}
	ready = t.Attempts < q.opts.Attempts
	if !ready {
		next = t
	}
	return ready, j.record(ctx, next, !ready)
}

func (j *Job) record(ctx context.Context, t tries, giveUp bool) error {
	var b persist.Batch
	b.Store(j.Class, triesFolder+j.ID, t, persist.Ext("json"), persist.UseReserve())
	if giveUp {
		b.Rename(j.Class, j.Key, deadFolder+j.ID)
	}
	_, err := j.lock.Commit(ctx, &b)
	return err
}

// finish lets go of the job whatever happens. If write fails, it is taken again.
func (j *Job) finish(write func() error) error {
	if j.finished.Swap(true) {
		return ErrFinished
	}
	return errors.Join(write(), j.lock.Unlock())
}

// Ack removes the job as done. After an error it may be taken again.
func (j *Job) Ack(ctx context.Context) error { return j.AckWith(ctx, nil) }

// AckWith commits a batch and removes the job, both or neither. What a job does
// to the store in that way, it does exactly once.
func (j *Job) AckWith(ctx context.Context, writes *persist.Batch) error {
	return j.finish(func() error {
		var b persist.Batch
		b.Append(writes)
		b.Delete(j.Class, j.Key)
		b.Delete(j.Class, triesFolder+j.ID)
		_, err := j.lock.Commit(ctx, &b)
		return err
	})
}

// Fail has the job taken again after its backoff, or moves it to the dead jobs
// if that was its last attempt.
func (j *Job) Fail(ctx context.Context, cause error) error {
	return j.finish(func() error {
		opts := j.queue.opts
		t := tries{Attempts: j.Attempt, Error: strings.ToValidUTF8(fmt.Sprint(cause), "?")}
		giveUp := j.Attempt >= opts.Attempts
		if !giveUp {
			t.NotBefore = time.Now().Add(opts.Backoff(j.Attempt)).UTC()
		}
		return j.record(ctx, t, giveUp)
	})
}
