package queue

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
)

// Run works through jobs with a number of workers, until ctx ends. It then waits for the
// calls of handle that are under way, whose context ends too, and returns nil.
//
// A job is acknowledged if handle returns nil, and failed if it returns an error or panics.
// An error after ctx has ended hands the job back instead, and spends no attempt. To choose
// another outcome, handle may finish the job itself, for example in a transaction.
//
// Run logs the store's errors and goes on, unless the store is closed, is read-only or must
// be opened again. It returns those errors.
func (q *Queue) Run(ctx context.Context, workers int, handle func(context.Context, *Job) error) error {
	if workers < 1 {
		return fmt.Errorf("queue %s: Run needs at least one worker, and was given %d", q.class, workers)
	}
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer context.AfterFunc(q.closing, func() { stop(persist.ErrClosed) })()
	var group sync.WaitGroup
	for range workers {
		group.Go(func() { stop(q.work(running, handle)) })
	}
	group.Wait()
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(running)
}

// work is one worker. It returns when ctx ends, or with a fatal error.
func (q *Queue) work(ctx context.Context, handle func(context.Context, *Job) error) error {
	for logged := ""; ctx.Err() == nil; {
		job, err := q.Take(ctx)
		if err == nil {
			err = job.conclude(ctx, job.call(ctx, handle))
		}
		switch {
		case isFatal(err):
			return err
		case err == nil || errors.Is(err, ctx.Err()):
			logged = ""
			continue
		case err.Error() != logged:
			logged = err.Error()
			q.db.Logger().Error("a queue's worker failed, and goes on", "queue", q.class, "error", err)
		}
		if job == nil {
			select {
			case <-ctx.Done():
			case <-time.After(troublePause):
			}
		}
	}
	return nil
}

// call turns a panic in handle into an error.
func (j *Job) call(ctx context.Context, handle func(context.Context, *Job) error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v", value)
			j.queue.db.Logger().Error("a job panicked", "queue", j.queue.class, "job", j.place.id, "panic", value, "stack", string(debug.Stack()))
		}
	}()
	return handle(context.WithValue(ctx, handledJob{}, j), j)
}

// handledJob is the key under which a handler's context has its *Job.
type handledJob struct{}

// conclude gives the job the outcome that its handler's result calls for, unless it has one.
func (j *Job) conclude(ctx context.Context, result error) (err error) {
	j.mu.Lock()
	held := j.lock != nil
	j.mu.Unlock()
	switch {
	case !held:
	case result == nil:
		err = j.Ack(context.WithoutCancel(ctx))
	case ctx.Err() != nil:
		err = j.Release(ctx)
	default:
		err = j.Fail(ctx, result)
	}
	return vfs.Ignore(err, ErrFinished)
}
