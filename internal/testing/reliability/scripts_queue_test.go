package reliability

import (
	"errors"
	"fmt"
	"time"

	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/queue"
)

// waitingJobs takes a job with a unique key through a delay, a release, a retry, an Ack that
// puts it again, and a Close. Its value must always be in exactly one place.
func waitingJobs(w *workload) {
	c, value := w.start(persist.Options{}), sized("job", small)
	c.step("queue", func(db *persist.DB) error {
		q, err := queue.Open(background, db, "q", nil)
		if err != nil {
			return err
		}
		if _, err := q.Put(background, value.value(), queue.Unique("k"), queue.Delay(time.Nanosecond)); err != nil {
			return err
		}
		w.promise(promise{ofStore: heldOnce(value, "q")})
		for _, finish := range []func(*queue.Job) error{
			func(job *queue.Job) error { return job.Release(background) },
			func(job *queue.Job) error { return job.Retry(background, errors.New("offline"), time.Nanosecond) },
			func(job *queue.Job) error {
				return db.Transact(background, func(tx *persist.Tx) error {
					if _, err := q.In(tx).Put(background, job.Object); err != nil {
						return err
					}
					return q.In(tx).Ack(background, job)
				})
			},
			func(*queue.Job) error { return nil }, // Close hands it back
		} {
			time.Sleep(2 * time.Millisecond)
			job, err := q.TryTake(background)
			if err == nil {
				err = finish(job)
			}
			if err != nil {
				return err
			}
		}
		id, err := q.Put(background, "unwanted", queue.Delay(time.Hour))
		if err == nil {
			err = q.Remove(background, id)
		}
		if err == nil {
			w.promise(promise{ofStore: hasOneJob})
		}
		return err
	})
	finish(c, w.lane("a"))
}

// hurriedJobs ends a job's delay, its backoff and its death with RunNow. The job must always be in exactly one
// place, and no longer wait once the last call has returned.
func hurriedJobs(size int) func(*workload) {
	return func(w *workload) {
		c, value := w.start(persist.Options{}), sized("job", size)
		c.step("queue", func(db *persist.DB) error {
			q, err := queue.Open(background, db, "q", &queue.Options{Attempts: 2})
			if err != nil {
				return err
			}
			id, err := q.Put(background, value.value(), queue.Delay(time.Hour))
			if err != nil {
				return err
			}
			w.promise(promise{ofStore: heldOnce(value, "q")})
			for range 3 { // the second failure kills the job
				if err := q.RunNow(background, id); err != nil {
					return err
				}
				job, err := q.TryTake(background)
				if err == nil {
					err = job.Retry(background, errors.New("offline"), time.Hour)
				}
				if err != nil {
					return err
				}
			}
			if err := q.RunNow(background, id); err != nil {
				return err
			}
			w.promise(promise{ofStore: hasOneDueJob})
			return nil
		})
		finish(c, w.lane("a"))
	}
}

// hasOneDueJob also requires that the job's failed attempt still counts.
func hasOneDueJob(db *persist.DB) error {
	q, err := queue.Open(background, db, "q", nil)
	if err != nil {
		return err
	}
	for job, err := range q.List(background) {
		if err != nil {
			return err
		}
		if !job.NotBefore.IsZero() || job.Attempts != 1 {
			return fmt.Errorf("the job waits until %v, after %d attempts", job.NotBefore, job.Attempts)
		}
	}
	return hasOneJob(db)
}

func hasOneJob(db *persist.DB) error {
	q, err := queue.Open(background, db, "q", nil)
	if err != nil {
		return err
	}
	n, err := q.Len(background)
	if err == nil && n != 1 {
		err = fmt.Errorf("the queue has %d jobs", n)
	}
	return err
}
