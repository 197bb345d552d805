package queue

import (
	"context"
	"errors"
	"time"

	"github.com/fsjournal/fsjournal/persist"
)

// ackGrace is how long a job stays held after the end of a context has cut its Ack short.
const ackGrace = time.Second

// Ack removes the job as done. After an error it may be called again, or else the job is
// taken again. A job that a person has edited meanwhile stays, and the error is a conflict.
func (j *Job) Ack(ctx context.Context) error { return j.AckWith(ctx, nil) }

// AckWith commits a batch and removes the job, both or neither. What a job does to the store
// in that way, it does exactly once. If the job has been removed meanwhile, the batch is not
// committed and the error is [ErrFinished].
//
// After an error the job is handed back. A conflict or the end of ctx spends no attempt. The
// job can still be finished through j, until another consumer takes it.
func (j *Job) AckWith(ctx context.Context, writes *persist.Batch) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := j.hold(ctx); err != nil {
		return err
	}
	q := j.queue
	bound := ctx
	if writes.Len() > 0 {
		// The writes may wait for a lock, while Close waits for this job.
		var cancel func()
		bound, cancel = context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(q.closing, cancel)()
	}
	err := j.commitAck(bound, writes)
	if errors.Is(err, ErrFinished) && writes.Len() == 0 {
		return j.settle(ctx, j.before, j.place.key, true) // the job is gone, as the caller wants
	}
	switch {
	case err == nil:
		j.finished = true
		j.unlock()
		return nil
	case ctx.Err() != nil:
		// The caller may try again with another context, and the job must not run meanwhile.
		j.grace = time.AfterFunc(ackGrace, j.releaseAfterGrace)
		return err
	case bound.Err() != nil:
		return errors.Join(persist.ErrClosed, j.settle(ctx, j.before, j.place.key, false))
	case errors.Is(err, persist.ErrConflict) || errors.Is(err, ErrFinished):
		return joinIfAny(err, j.settle(ctx, j.before, j.place.key, false))
	}
	return joinIfAny(err, j.settle(ctx, j.failure(err, q.backoff(j.before.Attempts+1)), j.place.key, false))
}

// commitAck commits a batch and the removal of the held job.
func (j *Job) commitAck(ctx context.Context, writes *persist.Batch) error {
	q := j.queue
	if writes.Len() == 0 {
		// A plain commit is quicker. Only a transaction can tell what a conflict means.
		var b persist.Batch
		err := j.addRemoval(ctx, q.db, &b)
		if err == nil {
			_, err = q.db.Commit(ctx, &b)
		}
		if !errors.Is(err, persist.ErrConflict) {
			return err
		}
	}
	return q.transact(ctx, func(tx *persist.Tx, b *persist.Batch) error {
		b.Append(writes)
		return j.addAck(ctx, tx, b)
	})
}

// joinIfAny leaves err as it is unless there is another error.
func joinIfAny(err, another error) error {
	if another == nil {
		return err
	}
	return errors.Join(err, another)
}

// addAck adds the removal of the held job to a batch, on condition that the job is as it was taken.
func (j *Job) addAck(ctx context.Context, tx *persist.Tx, b *persist.Batch) error {
	found, err := exists(ctx, tx, j.queue.class, j.place.key)
	if err != nil {
		return err
	} else if !found {
		return ErrFinished
	}
	return j.addRemoval(ctx, tx, b)
}

func (j *Job) addRemoval(ctx context.Context, r reader, b *persist.Batch) error {
	return j.queue.addRemoval(ctx, r, b, j.place, persist.IfVersion(j.version), persist.Holding(j.lock))
}

func (j *Job) releaseAfterGrace() {
	if err := j.releaseIfHeld(); err != nil {
		j.queue.db.Logger().Error("handing a job back failed", "queue", j.queue.class, "job", j.place.id, "error", err)
	}
}
