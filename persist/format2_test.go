package persist_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/queue"
	"github.com/fsjournal/fsjournal/persist/replica"
)

// The files in testdata/format2 are frozen: never write them again. They were made in the eleven minutes after epoch.
// "clean" and "cut" hold what their namesakes of format 1 do, and what format 2 adds. "cut" also lacks its deferred files.
// "backup" and "archives" are backups of "clean", and "peer" has synced with it. "cursor.txt" is from its first minute.
// The stores' .gitignore files are left out, since they would hide the rest from git.
const format2 = "format2"

func openFrozen(t *testing.T, dir string, age time.Duration, readOnly bool) *persist.DB {
	t.Helper()
	return open(t, dir, persist.Options{ReadOnly: readOnly, NoGC: true, Clock: func() time.Time { return epoch.Add(age) }})
}

func TestFormat2Opens(t *testing.T) {
	for _, name := range []string{"clean", "cut", "backup"} {
		for mode, readOnly := range map[string]bool{"writable": false, "read-only": true} {
			t.Run(name+"/"+mode, func(t *testing.T) { checkFormat2(t, copyFrozen(t, format2, name), readOnly) })
		}
	}
}

func TestFormat2Restores(t *testing.T) {
	for _, name := range []string{"backup", "archives"} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "restored")
			_, err := persist.Restore(t.Context(), copyFrozen(t, format2, name), dir, nil)
			require.NoError(t, err)
			checkFormat2(t, dir, true) // a writer would find its clock behind that of the restore
		})
	}
}

func checkFormat2(t *testing.T, dir string, readOnly bool) {
	t.Helper()
	// The cart "unset" has a TTL of an hour, which counts from when the clock was set, ten minutes after epoch.
	for _, at := range []struct {
		age   time.Duration
		carts []string
	}{
		{65 * time.Minute, []string{"long", "short", "unset"}},
		{80 * time.Minute, []string{"long", "short"}},
		{100 * time.Minute, []string{"long"}},
	} {
		db := openFrozen(t, dir, at.age, readOnly)
		var carts []string
		for _, v := range collect(t, db.Search(t.Context(), persist.Query{Class: "carts"})) {
			carts = append(carts, v.Key)
		}
		assert.Equal(t, at.carts, carts)
		require.NoError(t, db.Close())
	}
	db := openFrozen(t, dir, 2*time.Hour, readOnly)
	checkFrozenKeys(t, db)
	checkFrozenJournal(t, db)
	checkFrozenTrim(t, db)
	checkFrozenQueue(t, db)
	damaged, _ := check(t, dir, false)
	assert.Empty(t, damaged)
}

func checkFrozenTrim(t *testing.T, db *persist.DB) {
	t.Helper()
	j, err := journalfs.Open(db, &journalfs.Options{Class: "sales"})
	require.NoError(t, err)
	entries := collect(t, j.Read(t.Context(), journalfs.Filter{}))
	require.Len(t, entries, 1)
	assert.Equal(t, "k3", entries[0].Key)
	_, err = j.Find(t.Context(), "k2")
	require.ErrorIs(t, err, journalfs.ErrTrimmed)
}

func checkFrozenQueue(t *testing.T, db *persist.DB) {
	t.Helper()
	q, err := queue.Open(t.Context(), db, "mail", nil)
	require.NoError(t, err)
	var jobs []string
	for _, job := range collect(t, q.List(t.Context())) {
		jobs = append(jobs, fmt.Sprintf("%s %d %q %q %v", job.Data, job.Attempts, job.Error, job.Unique, job.NotBefore.After(db.Now())))
	}
	assert.ElementsMatch(t, []string{`fresh 0 "" "" false`, `failed 1 "no route" "" true`, `delayed 0 "" "welcome" true`}, jobs)
}

func TestFormat2ResumesCursorsAndProjections(t *testing.T) {
	saved, err := os.ReadFile(filepath.Join("..", "testdata", format2, "cursor.txt"))
	require.NoError(t, err)
	var cursor persist.Cursor
	require.NoError(t, cursor.UnmarshalText(saved))
	for _, name := range []string{"clean", "cut"} {
		t.Run(name, func(t *testing.T) {
			db := openFrozen(t, copyFrozen(t, format2, name), time.Hour, false)
			var changed []string
			for _, set := range collect(t, db.Changes(t.Context(), cursor, persist.ChangeQuery{Class: "c"})) {
				for _, change := range set.Changes {
					changed = append(changed, change.Key)
				}
			}
			// The files of a copy that kept no times follow, since they may have been edited before it was made.
			written := []string{"FrontPage", "Москва", "large", "order", "Final", "Draft", "Old", "config"}
			assert.Equal(t, written, changed[:min(len(written), len(changed))])

			j, err := journalfs.Open(db, nil)
			require.NoError(t, err)
			var applied []string
			require.NoError(t, j.CatchUp(t.Context(), journalfs.Projection{
				Name: "sum", Version: 1,
				Apply: func(ctx context.Context, s *journalfs.State, e journalfs.Entry) error {
					var sum int64
					_, err := s.Get(ctx, e.Member, &sum)
					applied = append(applied, fmt.Sprint(e.Key, " after ", sum))
					return err
				},
			}))
			assert.Equal(t, []string{"k5 after 30"}, applied)
		})
	}
}

// Since the stores last met, one has deleted "cake" and collected its tombstone, and the other has changed "milk".
func TestFormat2SyncsOn(t *testing.T) {
	ours, theirs := openFrozen(t, copyFrozen(t, format2, "clean"), time.Hour, false), openFrozen(t, copyFrozen(t, format2, "peer"), time.Hour, false)
	near, far := net.Pipe()
	served := make(chan error, 1)
	go func() {
		_, err := replica.New(theirs, nil).Serve(t.Context(), far, replica.Access{Read: replica.All(), Write: replica.All()})
		served <- errors.Join(err, far.Close())
	}()
	scope := replica.Only("prices", "sales")
	report, err := replica.New(ours, nil).Sync(t.Context(), near, &replica.Plan{Push: scope, Pull: scope})
	require.NoError(t, errors.Join(err, near.Close(), <-served))
	assert.Empty(t, report.Problems)
	for _, db := range []*persist.DB{ours, theirs} {
		prices, err := db.GetTree(t.Context(), "prices", "")
		require.NoError(t, err)
		assert.Equal(t, tree{"tea": "2.70", "milk": "1.10"}, prices)
		conflicts, err := replica.New(db, nil).Conflicts(t.Context())
		require.NoError(t, err)
		require.Len(t, conflicts, 1)
		loser, err := db.Get(t.Context(), conflicts[0].Loser.Class, conflicts[0].Loser.Key)
		require.NoError(t, err)
		assert.Equal(t, "tea 2.60", conflicts[0].Key+" "+string(loser.Data))
	}
	checkFrozenTrim(t, ours)
}
