package replica_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/replica"
)

func (b *box) repair() {
	b.offline(func() { b.ok(errorOf(persist.Check(b.t.Context(), b.dir, &persist.CheckOptions{Repair: true}))) })
}

func TestAValueThatARepairMovedAsideIsFetchedAgain(t *testing.T) {
	a, b := pair(t)
	b.put("c/2", "newer")
	a.sync(b)
	want := b.values()
	a.rot(a.path("c/1"))
	a.rot(a.path("c/2"))
	a.repair()
	require.Equal(t, "v", a.get("c/2"))
	a.sync(b)
	assert.Equal(t, want, b.values())
	assert.Equal(t, want, a.values())
}

func TestJSONThatWasBrokenByHandDoesNotTravel(t *testing.T) {
	for _, repaired := range []bool{false, true} {
		a, b := pair(t)
		a.put("c/j", []byte(`{"a":1}`), persist.Ext("json"))
		a.sync(b)
		a.edit("c/j", `{"a`)
		for range 2 {
			_, err := a.trySync(b, nil, everything, new(link))
			require.ErrorIs(t, err, persist.ErrDamaged)
			require.Equal(t, `{"a":1}`, b.get("c/j"))
		}
		want := `{"a":1}`
		if repaired {
			a.repair()
		} else {
			want = `{"a":2}`
			a.edit("c/j", want)
		}
		a.sync(b)
		assert.Equal(t, want, a.get("c/j"))
		assert.Equal(t, want, b.get("c/j"))
		assert.Empty(t, b.conflicts())
	}
}

func TestARemovalByHandThatSpansSyncsLosesNoValue(t *testing.T) {
	a, b := pair(t)
	for i := range 5 {
		require.NoError(t, os.Remove(a.path(fmt.Sprint("c/", i+1))))
		a.sync(b)
	}
	assert.Len(t, b.values(), 5)
	assert.Len(t, a.values(), 5)
}

func TestTheRestOfARemovalThatEmptiesAClassDeletesNothing(t *testing.T) {
	a, b := pair(t)
	for _, names := range [][]string{{"c/1", "c/2", "c/3"}, {"c/4", "c/5"}} {
		for _, name := range names {
			require.NoError(t, os.Remove(a.path(name)))
		}
		a.sync(b)
		assert.Len(t, b.values(), 5)
	}
}

func TestAValueThatAPeerRemovedByHandIsNotMergedAndIsPurged(t *testing.T) {
	a, b := pair(t)
	b.opts.Merge = func(_ context.Context, _, loser persist.Object) (any, error) { return loser, nil }
	b.offline(func() {})
	a.put("c/secret", "secret")
	a.sync(b)
	require.NoError(t, os.Remove(a.path("c/secret")))
	assert.Equal(t, replica.Counts{Deleted: 1, Conflicts: 1}, a.sync(b).Sent)
	assert.Empty(t, b.get("c/secret"))
	require.NotEmpty(t, b.mentions("secret"))
	a.put("c/secret", "again")
	require.NoError(t, a.Purge(t.Context(), "c", "secret"))
	a.sync(b)
	assert.Empty(t, b.mentions("secret"))
}

func TestACloneIsAPeerOfItsOwn(t *testing.T) {
	office, till := newBox(t), newBox(t)
	office.record("1", "member:ann", 1)
	till.sync(office)
	dir := filepath.Join(t.TempDir(), "clone")
	till.offline(func() { copyTree(t, till.dir, dir) })
	clone := boxAt(t, dir)
	for range 2 {
		clone.sync(office)
		clone.offline(func() {})
	}
	office.record("2", "member:ann", 1)
	till.sync(office)
	office.inJournal(func(j *journalfs.Journal) error {
		require.ErrorIs(t, errorOf(j.Trim(t.Context(), journalfs.TrimOptions{Through: 2})), journalfs.ErrStillNeeded)
		status, err := j.Status(t.Context())
		assert.Len(t, status.Peers, 2)
		return err
	})
}

func TestAPurgeThatACopyBlocksIsReportedUntilTheCopyIsGone(t *testing.T) {
	for _, name := range []string{"%s.bak", "Copy of %s", ".%s.swp"} {
		a, b := pair(t)
		folder, file := filepath.Split(b.path("c/1"))
		copied := folder + fmt.Sprintf(name, file)
		require.NoError(t, os.WriteFile(copied, []byte("an old draft"), 0o600))
		require.NoError(t, a.Purge(t.Context(), "c", "1"))
		for range 3 {
			_, err := a.trySync(b, push("c"), everything, new(link))
			require.ErrorContains(t, err, copied)
		}
		require.NoError(t, os.Remove(copied))
		a.sync(b)
	}
}

func TestAGapAfterATrimIsReportedByEverySync(t *testing.T) {
	till, office := simBox(t), simBox(t)
	till.record("1", "member:ann", 1)
	till.inJournal(func(j *journalfs.Journal) error {
		return errorOf(j.Trim(t.Context(), journalfs.TrimOptions{Through: 1}))
	})
	for range 2 {
		_, err := till.trySync(office, nil, everything, new(link))
		require.ErrorContains(t, err, "lacks 1 of the entries")
	}
}

func TestACopyOfAJournalsFolderStaysLocal(t *testing.T) {
	a, b := newBox(t), newBox(t)
	a.record("1", "member:ann", 1)
	a.offline(func() { copyTree(t, filepath.Join(a.dir, "journal"), filepath.Join(a.dir, "journal.bak")) })
	assert.Equal(t, []string{"journal.bak"}, a.sync(b).Local)
	assert.NoDirExists(t, filepath.Join(b.dir, "journal.bak"))
}
