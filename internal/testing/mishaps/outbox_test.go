package mishaps

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/queue"
)

// The outbox is a queue whose jobs have unique keys, which are also their values. None waits
// for more than a second.

// outboxOf returns nil if a full disk keeps the queue from opening.
func (w *world) outboxOf(p *process) *queue.Queue {
	q, err := queue.Open(w.ctx, p.DB, "outbox", &queue.Options{Attempts: 1000})
	if !w.writeOK(err) {
		return nil
	}
	return q
}

// outboxIDs returns the ID of the job with each key.
func (w *world) outboxIDs(p *process) map[string]string {
	jobs, err := collect(w.outboxOf(p).List(w.ctx))
	w.must(err)
	ids := map[string]string{}
	for _, job := range jobs {
		w.require(job.Unique == job.String() && ids[job.Unique] == "", "the job %s has the key %q, or is a duplicate", job, job.Unique)
		ids[job.Unique] = job.ID
	}
	return ids
}

func (w *world) verifyOutbox() {
	w.equal("outbox", slices.Sorted(maps.Keys(w.outboxIDs(w.anyProcess()))), slices.Sorted(maps.Keys(w.outbox)))
}

// changeOutbox runs a write that adds or removes a key's job.
func (w *world) changeOutbox(p *process, key string, adds bool, write func() error) {
	if !w.attempt(p, write, func(p *process) bool { return (w.outboxIDs(p)[key] != "") == adds }) {
		return
	}
	delete(w.outbox, key)
	if adds {
		w.outbox[key] = true
	}
}

func (w *world) useOutbox() {
	p, key := w.writer(), pick(w, "x", "y", "z")
	q := w.outboxOf(p)
	if q == nil {
		return
	}
	if w.outbox == nil {
		w.outbox = map[string]bool{}
	}
	switch {
	case len(w.outbox) > 0 && w.oneIn(2):
		w.workOnOutbox(p, q)
	case w.outbox[key] && w.oneIn(2):
		w.logf("%v: Remove %s from the outbox", p, key)
		id := w.outboxIDs(p)[key]
		w.changeOutbox(p, key, false, func() error { return q.Remove(w.ctx, id) })
	case w.outbox[key] && w.oneIn(2):
		w.logf("%v: RunNow of %s in the outbox", p, key)
		id := w.outboxIDs(p)[key]
		w.changeOutbox(p, key, true, func() error { return q.RunNow(w.ctx, id) })
	default:
		delay := pick(w, 0, time.Second)
		w.logf("%v: Put %s in the outbox, with a delay of %v", p, key, delay)
		w.changeOutbox(p, key, true, func() error { return errorOf(q.Put(w.ctx, key, queue.Unique(key), queue.Delay(delay))) })
	}
	w.verifyOutbox()
}

// workOnOutbox must get a job within its wait, whatever the clock has done.
func (w *world) workOnOutbox(p *process, q *queue.Queue) {
	w.logf("%v: TryTake from the outbox", p)
	job, err := q.TryTake(w.ctx)
	if errors.Is(err, queue.ErrEmpty) {
		w.sleep(time.Second)
		job, err = q.TryTake(w.ctx)
	}
	if errors.Is(err, queue.ErrEmpty) && vfs.IsFull(err) {
		return // the wait of a job whose failures found the disk full has grown
	}
	w.must(err)
	outcome := pick(w, "Ack", "Retry", "Retry", "Release")
	w.logf("  %s of %s", outcome, job)
	w.changeOutbox(p, job.Unique, outcome != "Ack", func() error {
		switch outcome {
		case "Retry":
			return job.Retry(w.ctx, errors.New("offline"), time.Second)
		case "Release":
			return job.Release(w.ctx)
		}
		err := p.Transact(w.ctx, func(tx *persist.Tx) error { return q.In(tx).Ack(w.ctx, job) })
		if err != nil {
			_ = job.Release(w.ctx) // it lets go of the job whatever happens
		}
		return err
	})
}
