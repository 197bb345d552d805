package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/lockfile"
	"github.com/fsjournal/fsjournal/persist"
)

// ErrEmpty means that no job can be taken now.
var ErrEmpty = errors.New("no job is ready")

const (
	// recheck is how often a waiting consumer looks for a job. Nothing announces a
	// consumer's death, or that the clock has been set.
	recheck = 200 * time.Millisecond
	// troublePause is the wait before something that has failed is tried again.
	troublePause = time.Second
)

// Take returns the job that has been due longest, and waits for one until ctx ends. It
// passes over a job whose file cannot be read, and logs that.
func (q *Queue) Take(ctx context.Context) (*Job, error) {
	if job, _, err := q.next(ctx); job != nil || err != nil {
		return job, err
	}
	// Waiting consumers take turns, so that a change costs the same however many there are.
	select {
	case q.turn <- struct{}{}:
		defer func() { <-q.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	q.startWatching()
	for {
		job, s, err := q.next(ctx)
		if job != nil || err != nil {
			return job, err
		}
		select {
		case <-q.woken:
		case <-time.After(s.soonest.Sub(s.now)):
		case <-q.closing.Done():
			return nil, persist.ErrClosed
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// TryTake is [Queue.Take] that fails with [ErrEmpty] instead of waiting. If it has passed
// over a job because of an error, the result matches that error too.
func (q *Queue) TryTake(ctx context.Context) (*Job, error) {
	job, s, err := q.next(ctx)
	switch {
	case job != nil || err != nil:
		return job, err
	case s.problem != nil:
		return nil, fmt.Errorf("%w: %w", ErrEmpty, s.problem)
	}
	return nil, ErrEmpty
}

// next takes a job if one is ready.
func (q *Queue) next(ctx context.Context) (*Job, *scan, error) {
	if q.db.ReadOnly() {
		return nil, nil, persist.ErrReadOnly
	}
	lastWaiting, err := first(ctx, q.db, persist.Query{Class: q.class, Prefix: laterFolder, Reverse: true})
	if err != nil {
		return nil, nil, err
	}
	strays, now, err := q.currentStrays(ctx, lastWaiting)
	if err != nil {
		return nil, nil, err
	}
	s := &scan{now: now, anyWait: lastWaiting != "", soonest: now.Add(recheck)}
	for _, stray := range strays {
		if stray.due.After(now) {
			break
		}
		if stray.gone.Load() || stray.covers(now) {
			continue
		}
		job, err := q.claim(ctx, s, stray.place)
		if errors.Is(err, persist.ErrNotFound) {
			stray.gone.Store(true)
		} else if job != nil || err != nil {
			return job, s, err
		}
	}
	for p, err := range q.dueJobs(ctx, s) {
		if err != nil {
			return nil, s, err
		}
		job, err := q.claim(ctx, s, p)
		if err = vfs.Ignore(err, persist.ErrNotFound); job != nil || err != nil {
			return job, s, err
		}
	}
	return nil, s, nil
}

// claim takes one job. It returns no job if that is not to be run now, and an error that
// matches [persist.ErrNotFound] if it is gone.
func (q *Queue) claim(ctx context.Context, s *scan, p place) (*Job, error) {
	if problem := q.skipped.problem(p.key, s.now); problem != nil {
		s.problem = cmp.Or(s.problem, problem)
		return nil, nil
	}
	if _, held := q.heldIDs.Load(p.id); held {
		return nil, nil
	}
	// The scan's list may be old by now, and a lock costs far more than this look.
	if found, err := exists(ctx, q.db, q.class, p.key); err != nil {
		return nil, err
	} else if !found {
		return nil, persist.ErrNotFound
	}
	job := &Job{queue: q, place: p}
	job.mu.Lock()
	defer job.mu.Unlock()
	// Reading the state first spares the lock of a job that has to wait.
	if ready, err := job.readState(ctx, s); !ready || err != nil {
		return nil, err
	}
	if err := job.acquire(ctx); errors.Is(err, fs.ErrPermission) {
		return nil, job.passOver(s, err)
	} else if err != nil {
		return nil, vfs.Ignore(err, lockfile.ErrBusy)
	}
	if started, err := job.start(ctx, s); !started {
		job.unlock()
		return nil, err
	}
	return job, nil
}

// passOver keeps an error of this job's files from stopping a scan. It returns any other error.
func (j *Job) passOver(s *scan, err error) error {
	if !isFileError(err) {
		return err
	}
	q := j.queue
	if q.skipped.add(j.place.key, waitFrom(s.now, troublePause), err) {
		q.db.Logger().Error("a job is passed over", "queue", q.class, "job", j.place.id, "error", err)
	}
	s.problem = cmp.Or(s.problem, err)
	return nil
}

// readState reports whether the job's state lets it be taken now.
func (j *Job) readState(ctx context.Context, s *scan) (ready bool, err error) {
	q := j.queue
	j.before, err = q.stateAt(ctx, j.place)
	if err != nil {
		return false, err
	}
	now, _ := q.clock.now() // the wait may have started since the scan did
	if w := j.before.wait(); w.covers(now) {
		s.lookAgainAt(w.until)
		return false, nil
	}
	return !q.isSuspect(j.before) || !q.hasSuspect.Load(), nil
}

// isSuspect reports whether a job may be what kills its consumers. A consumer holds one suspect
// at a time, and only a death in that case can be the end of a job. One death makes no suspect
// of a job that has attempts to spare, since it was most likely a power cut.
func (q *Queue) isSuspect(s state) bool {
	return s.Stops >= 2 || s.Stops == 1 && s.Attempts+1 >= q.attempts
}

// isSpent reports whether a job must be given up on.
func (q *Queue) isSpent(s state) bool {
	if s.Stops > 0 {
		return s.Alone && (s.Attempts >= q.attempts || s.Stops >= q.stops)
	}
	return s.Attempts >= q.attempts
}

// start begins an attempt, if the job is still to be run now that its lock is held.
func (j *Job) start(ctx context.Context, s *scan) (started bool, err error) {
	q := j.queue
	j.Object, err = q.db.Get(ctx, q.class, j.place.key)
	if err != nil {
		return false, j.passOver(s, err)
	}
	if ready, err := j.readState(ctx, s); !ready || err != nil {
		return false, err
	}
	record, _, err := q.keyRecordOf(ctx, q.db, j.place.id)
	if err != nil {
		return false, err
	}
	j.version, j.size = j.Version, len(j.Data)
	j.ID, j.Unique, j.Attempt = j.place.id, record.Key, j.before.Attempts+1

	if spent := j.before; q.isSpent(spent) {
		if spent.Stops > 0 {
			spent.Error = "its consumer stopped without finishing it"
		}
		return false, j.passOver(s, j.record(ctx, state{Attempts: spent.Attempts, Error: spent.Error}, deadFolder+j.ID))
	}
	if q.isSuspect(j.before) {
		j.alone = q.hasSuspect.CompareAndSwap(false, true)
		if !j.alone {
			return false, nil
		}
	}
	if j.before.Attempts == 0 && q.db.LowOnSpace() {
		j.uncounted = true // the states of jobs that keep failing would use up the reserve
		return true, nil
	}
	// The attempt is counted beforehand, or a job that kills its consumers would do so for ever.
	var b persist.Batch
	b.Check(q.class, j.place.key, persist.IfVersion(j.version))
	q.addState(&b, j.ID, state{Attempts: j.Attempt, Error: j.before.Error, At: j.place.key, Stops: j.before.Stops + 1, Alone: j.alone})
	_, err = j.lock.Commit(context.WithoutCancel(ctx), &b)
	switch {
	case errors.Is(err, persist.ErrConflict): // the job has just been removed or edited
		return false, nil
	case vfs.IsFull(err): // the job runs all the same, since finishing it makes room
		j.uncounted = true
		return true, nil
	}
	return err == nil, err
}
