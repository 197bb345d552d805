package journalfs_test

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

func (f *fixture) requireErasureNames(path string) {
	f.t.Helper()
	for range 2 {
		_, err := f.Erase(f.t.Context(), "user:zoe")
		require.ErrorIs(f.t, err, persist.ErrCopies, path)
		require.ErrorContains(f.t, err, path)
		require.Regexp(f.t, "have left the journal for good.*must be run again", err.Error())
	}
	require.NoError(f.t, os.RemoveAll(path))
	_, err := f.Erase(f.t.Context(), "user:zoe")
	require.NoError(f.t, err)
	assert.Empty(f.t, f.tracesOfZoe())
}

func TestErasureNamesFilesBesideTheClasses(t *testing.T) {
	for name, content := range map[string]string{"notes.jsonl": "user:zoe", ".old/deep/notes": "user:zoe", "journal.tgz": "\x1f\x8b"} {
		f := fresh(t)
		f.record(byZoe(1))
		f.requireErasureNames(f.leave(name, content))
	}
}

func TestErasureNamesCopiedFolders(t *testing.T) {
	for to, from := range map[string]string{
		"journal.bak": "journal", "old": "journal", "old/journal": "journal",
		"journal.state.bak": "journal.state", "kept": "journal.state", "old/journal.state": "journal.state",
	} {
		for _, originalsRemain := range []bool{true, false} {
			f := fresh(t)
			f.record(byZoe(1))
			f.catchUp(balances())
			f.close()
			path := filepath.Join(f.dir, to)
			require.NoError(t, os.CopyFS(path, os.DirFS(filepath.Join(f.dir, from))))
			f = f.reopen()
			if !originalsRemain {
				f.record(byZoe(2))
				require.NoError(t, f.PackNow(t.Context(), false))
				require.NoError(t, f.Rebuild(t.Context(), balances(), time.Time{}))
				f = f.reopen()
			}
			f.requireErasureNames(path)
		}
	}
}

func TestOtherJournalsAndClassesAreNotCopies(t *testing.T) {
	f := fresh(t)
	opts := atNoon()
	opts.Class = "journal.eu"
	other := open(t, f.dir, nil, opts)
	for _, each := range []*fixture{f, other} {
		each.record(byZoe(1))
		each.catchUp(balances())
	}
	for _, key := range []string{"user:zoe", "recent/000000000001", "balances/2027/user:zoe", "journal/recent/today"} {
		_, err := f.db.Store(t.Context(), "journal.notes", key, "user:zoe")
		require.NoError(t, err)
	}
	f.leave(".git/COMMIT_EDITMSG", "user:zoe")
	_, err := f.Erase(t.Context(), "user:zoe")
	require.NoError(t, err)
	assert.Len(t, other.all(), 1)
}

// onSimulatedDisk returns a journal, and a function that fills its disk.
func onSimulatedDisk(t *testing.T) (f *fixture, fill func()) {
	disk := simfs.New(simfs.Options{})
	process := disk.Start(nil)
	t.Cleanup(process.Exit)
	f = open(t, process.Path("store"), &persist.Options{NoGC: true, Logger: slog.New(slog.DiscardHandler)}, atNoon())
	return f, func() {
		_, err := f.db.GC(t.Context())
		require.NoError(t, err)
		disk.SetCapacity(disk.Used())
	}
}

func TestErasureOnAFullDiskNamesAnUnlistedPack(t *testing.T) {
	f, fill := onSimulatedDisk(t)
	for i := range 3 {
		f.record(byZoe(i))
		f.recordRange(i*6000, (i+1)*6000)
	}
	require.NoError(t, f.PackNow(t.Context(), false))
	const key = "packs/000000000001-000000000002"
	_, err := f.db.Store(t.Context(), "journal", key, `{"member":"user:zoe"}`+"\n", persist.Ext("jsonl"))
	require.NoError(t, err)
	fill()
	_, err = f.Erase(t.Context(), "user:zoe")
	require.ErrorIs(t, err, persist.ErrDamaged)
	require.ErrorContains(t, err, key)
}

func TestErasureOnAFullDiskSaysThatAProjectionFailed(t *testing.T) {
	f, fill := onSimulatedDisk(t)
	f.record(byZoe(0))
	f.recordRange(0, 20)
	bulky := journalfs.Projection{Name: "bulky", Apply: func(_ context.Context, s *journalfs.State, _ journalfs.Entry) error {
		return s.Put("state", strings.Repeat("x", 4<<20))
	}}
	require.NoError(t, f.LiveProjections(t.Context(), bulky))
	fill()
	_, err := f.Erase(t.Context(), "user:zoe")
	require.ErrorAs(t, err, new(*journalfs.ObserverError))
	assert.Regexp(t, "^erased, but a live projection failed", err.Error())
	require.NoError(t, noTrace(f.dir))
}

func TestRestoredStateBecomesPermanentAfterAnErasure(t *testing.T) {
	f := fresh(t)
	f.record(byZoe(0))
	f.record(activity(1))
	f.catchUp(balances())
	f.close()
	require.NoError(t, os.WriteFile(filepath.Join(f.dir, "journal.state", ".retention.json"), []byte("{}"), 0o600))
	f = f.reopen()
	_, err := f.Erase(t.Context(), "user:zoe")
	require.NoError(t, err)
	f.requireRightBalances()
	retention, err := f.db.Retention("journal.state")
	require.NoError(t, err)
	assert.True(t, retention.Permanent)
}
