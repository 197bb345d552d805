package queue

import (
	"context"
	"fmt"

	"github.com/fsjournal/fsjournal/persist"
)

// Tx is a queue within a transaction. What it does takes effect if that commits.
type Tx struct {
	queue *Queue
	tx    *persist.Tx
}

// In returns the queue within a transaction of the same store.
func (q *Queue) In(tx *persist.Tx) Tx { return Tx{q, tx} }

// Put is [Queue.Put] within the transaction.
func (t Tx) Put(ctx context.Context, value any, opts ...PutOption) (string, error) {
	if err := t.checkStore(t.queue); err != nil {
		return "", err
	}
	id, err := t.queue.put(ctx, t.tx, value, opts)
	for held := range t.queue.held.Range {
		if job := held.(*Job); job.queue.shared == t.queue.shared && job.ID == id {
			job.keptOutOf.Store(t.tx)
		}
	}
	return id, err
}

// Ack removes a job as done, so the transaction's other writes happen exactly once for that
// job. It fails as [Job.AckWith] does. If the transaction does not commit, the caller still
// holds the job, and must finish it.
func (t Tx) Ack(ctx context.Context, job *Job) error {
	if err := t.checkStore(job.queue); err != nil {
		return err
	}
	if job.keptOutOf.Load() == t.tx {
		return fmt.Errorf("queue %s: the job's key %q has kept out a job that this transaction put; call Ack before Put", job.Class, job.Unique)
	}
	job.mu.Lock()
	defer job.mu.Unlock()
	if err := job.hold(ctx); err != nil {
		return err
	}
	var b persist.Batch
	if err := job.addAck(ctx, t.tx, &b); err != nil {
		return err
	}
	if err := t.tx.Apply(ctx, &b); err != nil {
		return err
	}
	t.tx.OnCommit(func([]persist.Version) error {
		job.mu.Lock()
		defer job.mu.Unlock()
		job.finished = true
		job.unlock()
		return nil
	})
	return nil
}

func (t Tx) checkStore(q *Queue) error {
	if t.tx.DB() != q.db {
		return fmt.Errorf("queue %s: the transaction belongs to another open store", q.class)
	}
	return nil
}
