package mishaps

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/queue"
)

type user struct{ Name string }

var userNames = []string{"ann", "bob", "cy"}

func (w *world) table(p *process) *persist.Table[user] {
	if p.users == nil {
		var err error
		p.users, err = persist.NewTable(p.DB, &persist.TableOptions[user]{Index: func(u user) string { return u.Name }})
		w.must(err)
	}
	return p.users
}

// useTable stores a row, which must be refused if another has its name.
func (w *world) useTable() {
	p, key, name := w.writer(), pick(w, "1", "2"), pick(w, userNames...)
	w.logf("%v: Store of the row %s as %s", p, key, name)
	store := func() error { return errorOf(w.table(p).Store(w.ctx, key, user{name})) }
	if w.users[key] != name && slices.Contains(slices.Collect(maps.Values(w.users)), name) {
		err := store()
		w.require(errors.Is(err, persist.ErrConflict) || !w.writeOK(err), "two rows have one name")
	} else if w.attempt(p, store, func(p *process) bool {
		row, err := w.table(p).Get(w.ctx, key)
		return err == nil && row.Value.Name == name
	}) {
		w.users[key] = name
	}
	w.verifyTable()
}

func (w *world) verifyTable() {
	table, got := w.table(w.anyProcess()), map[string]string{}
	for _, name := range userNames {
		if row, err := table.Lookup(w.ctx, name); !errors.Is(err, persist.ErrNotFound) {
			w.must(err)
			got[row.Key] = row.Value.Name
		}
	}
	w.equal("rows", got, w.users)
}

// queue returns nil if a full disk keeps the queue from opening.
func (w *world) queue(p *process) *queue.Queue {
	q, err := queue.Open(w.ctx, p.DB, "jobs", nil)
	if !w.writeOK(err) {
		return nil
	}
	return q
}

func (w *world) useQueue() {
	p := w.writer()
	q := w.queue(p)
	if q == nil {
		return
	}
	if len(w.jobs) > 0 && w.oneIn(2) {
		w.finishJob(p, q)
		return
	}
	job := fmt.Sprint("job ", w.step)
	w.logf("%v: Put %s", p, job)
	if w.attempt(p, func() error { return errorOf(q.Put(w.ctx, job)) }, func(p *process) bool {
		n, err := w.queue(p).Len(w.ctx)
		w.must(err)
		return n > len(w.jobs)
	}) {
		w.jobs = append(w.jobs, job)
	}
}

// finishJob must work on a full disk too, unless a power cut had taken the reserve before it filled.
func (w *world) finishJob(p *process, q *queue.Queue) {
	w.logf("%v: TryTake and Ack", p)
	job, err := q.TryTake(w.ctx)
	if w.noReserve && !w.writeOK(err) {
		return
	}
	w.must(err)
	w.must(job.Ack(w.ctx))
	w.equal("job", string(job.Data), w.jobs[0])
	w.jobs = w.jobs[1:]
}

func (w *world) verifyQueue() {
	p := w.writer()
	q := w.queue(p)
	for len(w.jobs) > 0 {
		w.finishJob(p, q)
	}
	_, err := q.TryTake(w.ctx)
	w.require(errors.Is(err, queue.ErrEmpty), "an empty queue gave %v", err)
}
