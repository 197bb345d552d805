package persist_test

import (
	"context"
	"errors"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
	"github.com/fsjournal/fsjournal/persist"
)

// searchesAround returns what each attempt of a transaction finds in the class "c". The first calls between before it commits.
func searchesAround(t *testing.T, db *persist.DB, between func()) (attempts [][]string) {
	t.Helper()
	require.NoError(t, db.Transact(t.Context(), func(tx *persist.Tx) error {
		var found []string
		for _, v := range collect(t, tx.Search(t.Context(), persist.Query{Class: "c"})) {
			found = append(found, v.Key)
		}
		attempts = append(attempts, found)
		if len(attempts) == 1 {
			between()
		}
		_, err := tx.Store(t.Context(), "other", "count", len(found))
		return err
	}))
	return attempts
}

func TestASearchedKeyThatExpiresOrReturnsIsAConflict(t *testing.T) {
	db, clock, _ := newClockedStore(t, persist.Retention{})
	put(t, db, "brief", "", persist.TTL(time.Second))
	clock.advance(2 * time.Second)
	assert.Equal(t, [][]string{nil, {"brief"}}, searchesAround(t, db, func() { clock.advance(-2 * time.Second) }))

	put(t, db, "brief", "")
	clock.advance(2 * time.Second)
	assert.Equal(t, [][]string{{"brief"}, nil}, searchesAround(t, db, func() {
		require.NoError(t, db.SetRetention(t.Context(), "c", persist.Retention{Expire: time.Second}))
	}))
}

func TestAFileAddedToAPolledFolderIsAConflict(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		process := simfs.New(simfs.Options{NoWatcher: true}).Start(nil)
		t.Cleanup(process.Exit)
		db := open(t, process.Path("store"))
		var b persist.Batch
		for range 300 { // several pages
			b.Store("c", "", "")
		}
		_, err := db.Commit(t.Context(), &b)
		require.NoError(t, err)
		assert.Len(t, searchesAround(t, db, func() { time.Sleep(2 * time.Second) }), 1)

		attempts := searchesAround(t, db, func() {
			require.NoError(t, vfs.Touch(process, process.Path("store/c/new."+keys.FormatTime(time.Now())+".txt"), vfs.Private))
			time.Sleep(2 * time.Second)
		})
		require.Len(t, attempts, 2)
		assert.Contains(t, attempts[1], "new")
	})
}

func TestANewExpiryDoesNotChangeWhatAViewHasRead(t *testing.T) {
	db, clock, _ := newClockedStore(t, persist.Retention{})
	put(t, db, "k", "v")
	clock.advance(time.Minute)
	require.NoError(t, db.View(t.Context(), func(tx *persist.Tx) error {
		for range 2 {
			all, err := contents(t.Context(), tx, persist.Query{Class: "c"})
			require.NoError(t, err)
			assert.Equal(t, []string{"k=v"}, all)
			require.NoError(t, db.SetRetention(t.Context(), "c", persist.Retention{Expire: time.Second}))
		}
		return nil
	}))
}

func TestReadsOfAStoreThatIsMovedMeanwhileFail(t *testing.T) {
	for _, run := range []func(*persist.DB, context.Context, func(*persist.Tx) error) error{(*persist.DB).View, (*persist.DB).Transact} {
		process := simfs.New(simfs.Options{}).Start(nil)
		t.Cleanup(process.Exit)
		db, err := persist.Open(process.Path("store"), nil)
		require.NoError(t, err)
		require.ErrorIs(t, run(db, t.Context(), func(*persist.Tx) error {
			return process.Rename(process.Path("store"), process.Path("moved"))
		}), persist.ErrMustReopen)
		require.NoError(t, vfs.Ignore(db.Close(), persist.ErrMustReopen))
	}
}

func TestAViewThatCouldNotHoldGCNeverTakesAValueForAbsent(t *testing.T) {
	original, _ := newStore(t)
	put(t, original, "k", "old")
	put(t, original, "untouched", "same")
	dir := filepath.Join(t.TempDir(), "copy")
	_, err := original.Backup(t.Context(), dir, nil)
	require.NoError(t, err)
	require.NoError(t, open(t, dir, persist.Options{ReadOnly: true}).View(t.Context(), func(tx *persist.Tx) error {
		writer := open(t, dir)
		put(t, writer, "k", "new")
		o, err := tx.Get(t.Context(), "c", "k")
		require.NoError(t, err)
		assert.Equal(t, "old", o.String())

		sweep(t, writer)
		_, err = tx.Get(t.Context(), "c", "k")
		require.ErrorIs(t, err, persist.ErrCollected)
		_, err = tx.Get(t.Context(), "c", "untouched")
		return err
	}))
}

func TestARowEditedIntoAnIndexRangeInAPolledFolderIsAConflict(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		process := simfs.New(simfs.Options{NoWatcher: true}).Start(nil)
		t.Cleanup(process.Exit)
		db := open(t, process.Path("store"))
		table, err := persist.NewTable(db, &persist.TableOptions[string]{Class: "c", Index: func(name string) string { return name }})
		require.NoError(t, err)
		v := put(t, db, "row", "bob")
		attempts := 0
		err = db.Transact(t.Context(), func(tx *persist.Tx) error {
			attempts++
			_, err := table.In(tx).Store(t.Context(), "new", "ann")
			if attempts == 1 {
				time.Sleep(time.Second)
				f, openErr := process.OpenRW(process.Path("store/c/row." + keys.FormatTime(v.Time) + ".txt"))
				require.NoError(t, openErr)
				_, writeErr := f.WriteAt([]byte("ann"), 0)
				require.NoError(t, errors.Join(writeErr, f.Close()))
				time.Sleep(2 * time.Second)
			}
			return err
		})
		require.ErrorIs(t, err, persist.ErrConflict)

		attempts = 0
		require.NoError(t, db.Transact(t.Context(), func(tx *persist.Tx) error {
			attempts++
			_, err := table.In(tx).Store(t.Context(), "new", "cy")
			time.Sleep(2 * time.Second)
			return err
		}))
		assert.Equal(t, 1, attempts, "with no change")
	})
}
