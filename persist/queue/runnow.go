package queue

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fsjournal/fsjournal/lockfile"
	"github.com/fsjournal/fsjournal/persist"
)

// ErrRunning means that a consumer holds a job.
var ErrRunning = errors.New("it is running")

// RunNow makes a job due at once. It ends the delay or backoff of one that waits, and is
// [Queue.Revive] for a dead one. It fails with [ErrRunning] or [persist.ErrNotFound].
func (q *Queue) RunNow(ctx context.Context, id string) (err error) {
	lock, err := q.db.TryLock(ctx, q.class, triesFolder+id)
	if errors.Is(err, lockfile.ErrBusy) {
		return fmt.Errorf("queue %s: job %q: %w", q.class, id, ErrRunning)
	} else if err != nil {
		return err
	}
	defer q.wake()
	defer func() { err = errors.Join(err, lock.Unlock()) }()
	key, err := q.locate(ctx, q.db, id)
	if err != nil {
		return err
	}
	if !isPending(key) {
		return q.Revive(ctx, id)
	}
	s, err := q.stateAt(ctx, placeOf(key))
	if err != nil {
		return err
	}
	var b persist.Batch
	if key != jobsFolder+id {
		b.Rename(q.class, key, jobsFolder+id)
	}
	if s != (state{At: key}) {
		s.At, s.FailedAt, s.NotBefore = jobsFolder+id, time.Time{}, time.Time{}
		q.addState(&b, id, s)
	}
	_, err = lock.Commit(ctx, &b)
	return err
}
