package journalfs

import (
	"context"
	"runtime"
	"weak"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
	"github.com/fsjournal/fsjournal/journalfs/internal/writer"
	"github.com/fsjournal/fsjournal/persist"
)

// Tx is a journal inside a transaction or a view. It reads its own writes, and is valid as long as the
// [persist.Tx] is.
type Tx struct {
	journal *Journal
	tx      *persist.Tx
	state   *txState
}

// txState is shared by all the [Tx] of one attempt. It must not refer to the [persist.Tx], or that is never freed.
type txState struct {
	*writer.Pending
	requests []*writer.Request
}

// In returns the journal as part of a transaction of its store. Its entries commit with the transaction's other
// writes, or not at all. The transaction runs again if anything else changes the journal meanwhile.
//
// Observers and live projections run after the commit, with the context of the first Record or Cancel. If one
// fails, [persist.DB.Transact] returns an [ObserverError].
func (j *Journal) In(tx *persist.Tx) *Tx {
	key := weak.Make(tx)
	state, ok := j.attempts.Load(key)
	if !ok {
		state = &txState{Pending: j.writer.NewPending()}
		j.attempts.Store(key, state)
		runtime.AddCleanup(tx, j.attempts.Delete, any(key))
	}
	return &Tx{j, tx, state.(*txState)}
}

// Record is [Journal.Record] in the transaction. A duplicate is no error, so test New before writing what must
// happen only once. A refusal adds nothing, and the transaction may go on.
func (t *Tx) Record(ctx context.Context, a Activity) (Appended, error) {
	return t.append(ctx, writer.NewRequest(a))
}

// Cancel is [Journal.Cancel] in the transaction.
func (t *Tx) Cancel(ctx context.Context, key string) (Appended, error) {
	return t.append(ctx, writer.NewCancellation(key))
}

// Find is [Journal.Find] in the transaction. In a view, only an erasure or a trim shows at once.
func (t *Tx) Find(ctx context.Context, key string) (Entry, error) { return find(ctx, key, t.lookup) }

// IsCancelled is [Journal.IsCancelled] in the transaction.
func (t *Tx) IsCancelled(ctx context.Context, key string) (bool, error) {
	return isCancelled(ctx, key, t.lookup)
}

func (t *Tx) checkStore() error {
	if t.tx.DB() != t.journal.store.DB {
		return entry.BadArgument("the transaction and the journal belong to different store handles")
	}
	return nil
}

func (t *Tx) lookup(ctx context.Context, key string) (segment.History, error) {
	if err := t.checkStore(); err != nil {
		return segment.History{}, err
	}
	return t.state.Lookup(ctx, t.tx, key)
}

func (t *Tx) append(ctx context.Context, r *writer.Request) (Appended, error) {
	err := t.checkStore()
	if err == nil && r.Invalid == nil {
		err = t.state.Append(ctx, t.tx, r)
	}
	result := resultOf(r, err)
	if result.Err != nil {
		return Appended{}, result.Err
	}
	if len(t.state.requests) == 0 {
		t.tx.OnCommit(func([]persist.Version) error {
			t.state.Committed()
			return t.journal.notify(ctx, t.state.requests)
		})
	}
	t.state.requests = append(t.state.requests, r)
	return result.Appended, nil
}
