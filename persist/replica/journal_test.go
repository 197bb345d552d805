package replica_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist/replica"
)

var occurred = time.Now().Truncate(time.Second)

func (b *box) inJournal(work func(*journalfs.Journal) error) {
	b.t.Helper()
	j, err := journalfs.Open(b.DB, nil)
	b.ok(err)
	b.ok(work(j))
	b.ok(j.Close())
}

func errorOf[T any](_ T, err error) error { return err }

func (b *box) record(key, member string, quantity int64) {
	b.t.Helper()
	b.inJournal(func(j *journalfs.Journal) error {
		return errorOf(j.Record(b.t.Context(), journalfs.Activity{Key: key, Member: member, Verb: "order.paid", Quantity: quantity, OccurredAt: occurred}))
	})
}

// entries returns the key of each entry, with a "-" before that of a cancellation.
func (b *box) entries() (keys []string) {
	b.t.Helper()
	b.inJournal(func(j *journalfs.Journal) error {
		for e, err := range j.Read(b.t.Context(), journalfs.Filter{}) {
			b.ok(err)
			keys = append(keys, strings.Repeat("-", map[bool]int{true: 1}[e.Kind == journalfs.Cancelled])+e.Key)
		}
		return nil
	})
	return keys
}

func TestJournalsMergeByKeyWithCancellationsAndErasures(t *testing.T) {
	a, b, late, hub := newBox(t), newBox(t), newBox(t), newBox(t)
	a.record("1", "member:ann", 1)
	a.record("both", "member:bob", 1)
	b.record("both", "member:bob", 1)
	b.record("2", "member:bob", 1)
	late.record("3", "member:ann", 1)
	a.put("journal.state/totals/1/x", "local")

	dry := a.syncWith(hub, &replica.Plan{Push: replica.All(), DryRun: true})
	assert.EqualValues(t, 2, dry.Sent.Entries)
	assert.Empty(t, hub.values())
	report := a.sync(hub)
	assert.Equal(t, replica.Report{Sent: replica.Counts{Entries: 2}, Local: []string{"journal.state"}}, report)
	meet(hub, b, a)
	assert.Equal(t, []string{"1", "both", "2"}, a.entries())
	assert.Equal(t, []string{"both", "2", "1"}, b.entries())

	b.inJournal(func(j *journalfs.Journal) error { return errorOf(j.Cancel(t.Context(), "both")) })
	a.inJournal(func(j *journalfs.Journal) error { return errorOf(j.Erase(t.Context(), "member:ann")) })
	meet(hub, a, b, late)
	for _, store := range []*box{a, b, late, hub} {
		assert.ElementsMatch(t, []string{"both", "2", "-both"}, store.entries())
		assert.Empty(t, store.mentions("member:ann"))
	}
	assert.Empty(t, hub.get("journal.state/totals/1/x"))
}

func TestOneJournalKeyWithTwoMeaningsIsAConflict(t *testing.T) {
	a, b := simBox(t), simBox(t)
	a.record("k", "member:ann", 1)
	b.record("k", "member:ann", 2)
	assert.EqualValues(t, 1, a.sync(b).Received.Conflicts)
	for _, store := range []*box{a, b} {
		conflicts := store.conflicts()
		require.Len(t, conflicts, 1)
		c := conflicts[0]
		assert.Equal(t, replica.Conflict{Class: "journal", Key: "k", Loser: c.Loser, Journal: true}, c)
		assert.Contains(t, store.loser(c), "a different quantity")
		require.Error(t, store.Resolve(t.Context(), c, "v"))
		require.NoError(t, store.Discard(t.Context(), c))
	}
	assert.Equal(t, replica.Report{}, a.sync(b))
	assert.Empty(t, a.conflicts())
}

func TestAJournalIsNeverMixedWithPlainKeysNorSyncedInPart(t *testing.T) {
	a, b := simBox(t), simBox(t)
	a.record("k", "member:ann", 1)
	b.put("journal/manifest", "mine")
	_, err := a.trySync(b, nil, everything, new(link))
	require.ErrorIs(t, err, replica.ErrIncomplete)
	assert.Equal(t, values{"journal/manifest": "mine"}, b.values())
	assert.Equal(t, []string{"k"}, a.entries())

	c := simBox(t)
	_, err = a.trySync(c, push("journal/recent/"), everything, new(link))
	require.ErrorContains(t, err, "only whole")
	assert.Empty(t, c.values())
}
