package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fsjournal/fsjournal/keys"
	"github.com/fsjournal/fsjournal/lockfile"
	"github.com/fsjournal/fsjournal/persist"
)

// ErrFinished means that a job is not its consumer's any more: it has been acknowledged,
// failed, handed back or removed.
var ErrFinished = errors.New("the job is already finished")

// maxMoved is the size of the largest value that moves to later/ for each retry. A move
// is a copy, so a larger one stays where it is, and consumers pass over it.
const maxMoved = 128 << 10

// Job is a taken job. Its consumer holds its lock, which ends with the consumer's
// process, and must call [Job.Ack], [Job.Fail], [Job.Retry] or [Job.Release]. Closing
// the store releases it.
type Job struct {
	persist.Object
	ID      string
	Unique  string // the key that it was put with, if any
	Attempt int    // from 1

	queue     *Queue
	place     place
	version   persist.Version // as it was taken
	size      int
	before    state // this attempt
	uncounted bool  // there was no room to record this attempt

	keptOutOf atomic.Pointer[persist.Tx] // the last transaction whose Put gave way to this job

	mu       sync.Mutex
	lock     *persist.Lock // nil unless the job is held
	alone    bool          // it is its consumer's one suspect
	grace    *time.Timer   // see ackGrace
	finished bool
}

// Fail has the job taken again after its backoff, or moves it to the dead jobs if that was
// its last attempt. It works even if ctx has ended, which is often the cause.
func (j *Job) Fail(ctx context.Context, cause error) error {
	return j.Retry(ctx, cause, j.queue.backoff(j.before.Attempts+1))
}

// Retry is [Job.Fail] with a wait that the caller chooses.
func (j *Job) Retry(ctx context.Context, cause error, after time.Duration) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := j.hold(ctx); err != nil {
		return err
	}
	s, to := j.failure(cause, after), j.place.key
	if j.queue.isSpent(s) {
		to = deadFolder + j.place.id
	} else if w := s.wait(); w.length > 0 && j.size <= maxMoved {
		to = keyFor(j.place.id, w)
	}
	return j.settle(ctx, s, to, true)
}

// Release hands the job back to its place in the queue, and spends no attempt. It works
// even if ctx has ended.
func (j *Job) Release(ctx context.Context) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	switch {
	case j.finished:
		return ErrFinished
	case j.lock == nil: // an Ack that failed, or Close, has handed it back
		j.finished = true
		return nil
	}
	return j.settle(ctx, j.before, j.place.key, true)
}

func (j *Job) releaseIfHeld() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.lock == nil {
		return nil
	}
	return j.settle(context.Background(), j.before, j.place.key, false)
}

// failure returns the job's state after this attempt has failed.
func (j *Job) failure(cause error, after time.Duration) state {
	s := state{Attempts: j.before.Attempts + 1, Error: strings.ToValidUTF8(fmt.Sprint(cause), "?")}
	if !j.queue.isSpent(s) {
		s.FailedAt, _ = j.queue.clock.now()
		s.NotBefore = waitFrom(s.FailedAt, after).until
	}
	return s
}

// settle records the outcome of an attempt, and lets go of the job whatever happens.
func (j *Job) settle(ctx context.Context, s state, to string, finish bool) error {
	defer j.queue.wake()
	defer j.unlock()
	j.finished = finish
	ctx = context.WithoutCancel(ctx)
	switch {
	case j.uncounted && s == j.before:
		return nil
	case j.uncounted && j.queue.db.LowOnSpace():
		j.skip(s.wait(), errLowOnSpace)
		return errLowOnSpace
	}
	err := j.record(ctx, s, to)
	if err != nil && to != j.place.key && !errors.Is(err, persist.ErrUnknownOutcome) {
		err = j.record(ctx, s, j.place.key) // there may be no room for a copy of the value
	}
	if err != nil && s != j.before {
		j.skip(s.wait(), err)
	}
	return err
}

// skip keeps a job whose failure cannot be recorded from coming round again at once. Since its
// attempts are not counted, its wait is doubled here.
func (j *Job) skip(w wait, problem error) {
	q := j.queue
	now, _ := q.clock.now()
	length := max(w.length, troublePause, min(2*q.skipped.lastLength(j.place.key), time.Hour))
	q.skipped.add(j.place.key, waitFrom(now, length), problem)
}

// record writes the held job's state, and moves the job to a key, unless it has been removed.
func (j *Job) record(ctx context.Context, s state, to string) error {
	q, from := j.queue, j.place
	return q.transact(ctx, func(tx *persist.Tx, b *persist.Batch) error {
		found, err := exists(ctx, tx, q.class, from.key)
		if err != nil {
			return err
		}
		s.At = to
		if !found || s == (state{At: from.key}) {
			b.Delete(q.class, triesFolder+from.id, persist.Deferred())
			return nil
		}
		if valid, _ := keys.Validate(to); valid != to {
			s.At = from.key // a name that a person has made up leaves no room for the wait
		}
		id := from.id
		if s.At != from.key {
			taken, err := exists(ctx, tx, q.class, to)
			if err != nil {
				return err
			}
			if taken { // a person has copied the job, and neither copy may be lost
				b.Delete(q.class, triesFolder+id, persist.Deferred())
				id = formatID(j.version.Time, randomTag(), 0)
				s.At = strings.TrimSuffix(to, from.id) + id
			}
			b.Rename(q.class, from.key, s.At, persist.Holding(j.lock), persist.Deferred())
		}
		q.addState(b, id, s)
		return nil
	})
}

// hold makes sure that the job is held, which it is not after an Ack has failed.
func (j *Job) hold(ctx context.Context) error {
	if j.grace != nil {
		j.grace.Stop()
	}
	if j.finished {
		return ErrFinished
	}
	if j.lock != nil {
		return nil
	}
	ctx = context.WithoutCancel(ctx)
	if err := j.acquire(ctx); errors.Is(err, lockfile.ErrBusy) {
		return ErrFinished
	} else if err != nil {
		return err
	}
	found, err := exists(ctx, j.queue.db, j.queue.class, j.place.key)
	if err != nil || !found {
		j.unlock()
		return cmp.Or(err, ErrFinished)
	}
	return nil
}

// acquire takes the job's lock, or fails with [lockfile.ErrBusy]. That is the lock of its state,
// whose key stays the same when the job moves.
func (j *Job) acquire(ctx context.Context) error {
	q := j.queue
	return q.whileOpen(func() (err error) {
		// This comes first, since a lock takes as long as a flush, and every consumer would try this job meanwhile.
		if _, held := q.heldIDs.LoadOrStore(j.place.id, nil); held {
			return lockfile.ErrBusy
		}
		if j.lock, err = q.db.TryLock(ctx, q.class, triesFolder+j.place.id); err != nil {
			q.heldIDs.Delete(j.place.id)
			return err
		}
		q.held.Store(j, nil)
		return nil
	})
}

// unlock lets go of the job if it is held.
func (j *Job) unlock() {
	q := j.queue
	if j.lock == nil {
		return
	}
	// The lock ends whatever fails, and the job's outcome is on record already.
	if err := j.lock.Unlock(); err != nil {
		q.db.Logger().Warn("unlocking a job failed", "queue", q.class, "job", j.place.id, "error", err)
	}
	q.heldIDs.Delete(j.place.id)
	if j.alone {
		q.hasSuspect.Store(false)
	}
	j.lock, j.alone = nil, false
	q.held.Delete(j)
}
