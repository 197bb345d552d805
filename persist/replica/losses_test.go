package replica_test

import (
	"context"
	"errors"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/replica"
)

func TestAPurgeOfOneKeyDoesNotExplainAnEmptiedClass(t *testing.T) {
	a, b := simBox(t), simBox(t)
	a.putAll("v", "c/1", "c/2", "c/3")
	a.sync(b)
	a.ok(a.Purge(t.Context(), "c", "1"))
	a.offline(func() { a.removeAll(filepath.Join(a.dir, "c")) })
	a.put("c/new", "v")
	a.sync(b)
	assert.Equal(t, values{"c/2": "v", "c/3": "v", "c/new": "v"}, b.values())
}

func TestDeletesArriveAfterAPurgeOfTheirHistory(t *testing.T) {
	a, b := simBox(t), simBox(t)
	a.putAll("v", "c/1", "c/2")
	a.sync(b)
	a.del("c/1")
	a.del("c/2")
	a.ok(a.PurgeHistory(t.Context(), "c"))
	a.sync(b)
	assert.Empty(t, b.values())
}

func TestLosersThatAnOlderFolderOfConflictsLacksAreNotResolved(t *testing.T) {
	a, b := newBox(t), newBox(t)
	conflict := func(name string) {
		a.put(name, "a")
		b.put(name, "b")
		a.sync(b)
	}
	folder, backup := filepath.Join(a.dir, "fsjournal.conflicts"), filepath.Join(t.TempDir(), "backup")
	conflict("c/1")
	a.offline(func() { copyTree(t, folder, backup) })
	conflict("c/2")
	a.offline(func() { copyTree(t, backup, folder) })
	a.sync(b)
	assert.Len(t, b.conflicts(), 2)
	assert.Len(t, a.conflicts(), 2)
}

func TestPurgesOfOneKeyInTwoStoresBothArrive(t *testing.T) {
	a, b, hub := newBox(t), newBox(t), newBox(t)
	hub.ok(hub.SetRetention(t.Context(), "c", persist.Retention{All: true}))
	a.put("c/k", "first")
	meet(hub, a, b)
	a.ok(a.Purge(t.Context(), "c", "k"))
	a.sync(hub)
	b.put("c/k", "secret")
	b.syncWith(hub, push("c"))
	b.ok(b.Purge(t.Context(), "c", "k"))
	b.sync(hub)
	assert.Empty(t, hub.mentions("secret"))
}

func TestAPeerHearsNothingOfMergesOutsideItsScope(t *testing.T) {
	office, other, till := simBox(t), simBox(t), simBox(t)
	office.put("wages/ann", "1")
	other.put("wages/ann", "2")
	office.sync(other)
	office.opts.Merge = func(context.Context, persist.Object, persist.Object) (any, error) {
		return nil, errors.New("the wages differ")
	}
	office.offline(func() {})
	till.put("sales/1", "v")
	_, err := till.trySync(office, nil, replica.Access{Write: replica.Only("sales")}, new(link))
	require.NoError(t, err)
	_, err = other.trySync(office, nil, everything, new(link))
	require.ErrorContains(t, err, "the wages differ")
}

func TestAnEntryDoesNotArriveBeforeTheKeysOfItsCommit(t *testing.T) {
	a, b := simBox(t), simBox(t)
	a.record("1", "member:ann", 1)
	a.put("c/1", "v")
	recorded := false
	during := func(int64, int64) {
		if recorded {
			return
		}
		recorded = true
		var batch persist.Batch
		batch.Store("c", "2", "v")
		a.inJournal(func(j *journalfs.Journal) error {
			return errorOf(j.RecordWith(t.Context(), journalfs.Activity{Key: "2", Member: "member:ann", Verb: "order.paid", Quantity: 1, OccurredAt: occurred}, &batch))
		})
	}
	a.syncWith(b, &replica.Plan{Push: replica.All(), Progress: during})
	assert.Empty(t, b.get("c/2"))
	assert.Equal(t, []string{"1"}, b.entries())
	a.sync(b)
	assert.Equal(t, "v", b.get("c/2"))
	assert.Equal(t, []string{"1", "2"}, b.entries())
}

func TestAJournalMayBeLargerThanTheLargestValue(t *testing.T) {
	a, b := simBox(t), simBox(t)
	b.opts.MaxValue = 64
	b.offline(func() {})
	a.record("1", "member:ann", 1)
	a.sync(b)
	assert.Equal(t, []string{"1"}, b.entries())
}
