package persist_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
)

// resume returns the first change of a watch that resumes from a version's text.
func resume(t *testing.T, db *persist.DB, after persist.Version) string {
	t.Helper()
	parsed, err := persist.ParseVersion(after.String())
	require.NoError(t, err)
	next := watch(t, db, "", parsed)
	put(t, db, "later", "1")
	return describeChange(next())
}

func TestAResumedWatchNoticesThatAKeyWhichTheLogLacksMayBeGone(t *testing.T) {
	for name, forget := range map[string]string{"log": ".fsjournal/changes", "all but the keys": ".fsjournal", "nothing": "absent"} {
		t.Run(name, func(t *testing.T) {
			db, dir := newStore(t)
			old := put(t, db, "old", "1")
			require.NoError(t, db.Close())
			require.NoError(t, os.RemoveAll(filepath.Join(dir, forget)))
			db = open(t, dir)
			last := put(t, db, "new", "1")
			require.NoError(t, db.Close())
			require.NoError(t, os.Remove(fileOf(dir, old)))
			want := "notice"
			if name == "nothing" {
				want = "old:deleted"
			}
			assert.Equal(t, want, resume(t, open(t, dir), last))
		})
	}
}

func TestAResumedWatchNoticesThatAnUnloggedChangeMayBeUndone(t *testing.T) {
	db, dir := newStore(t)
	put(t, db, "k", "1")
	require.NoError(t, db.Close())
	next := watch(t, open(t, dir, persist.Options{ReadOnly: true}), "", persist.Version{})
	copied := filepath.Join(dir, "c", copiedName)
	require.NoError(t, os.WriteFile(copied, nil, 0o600))
	require.Equal(t, "copied", next().Key)

	db = open(t, dir, persist.Options{NoGC: true})
	put(t, db, "elsewhere/k", "1")
	require.NoError(t, db.Close())
	last := next()
	for last.Key != "elsewhere/k" {
		last = next()
	}
	require.NoError(t, os.Remove(copied))
	assert.Equal(t, "notice", resume(t, open(t, dir), last.Version))
}

func TestAWatchThatResumesFromARemovalNoticesARestore(t *testing.T) {
	db, dir := newStore(t)
	removed := put(t, db, "removed", "1")
	require.NoError(t, db.Close())
	older := t.TempDir()
	require.NoError(t, os.CopyFS(older, os.DirFS(dir)))
	db = open(t, dir)
	next := watch(t, db, "", persist.Version{})
	undone := put(t, db, "undone", "1")
	require.Equal(t, undone, next().Version)
	require.NoError(t, os.Remove(fileOf(dir, removed)))
	last := next()
	require.Equal(t, "removed:deleted", describeChange(last))
	assert.Equal(t, "notice", resume(t, open(t, older), last.Version))
}

func TestChangesNoticeAReturnToAnEarlierFileBesideAnotherWrite(t *testing.T) {
	for name, r := range map[string]persist.Retention{"history": {All: true}, "garbage": {}} {
		for _, removes := range []bool{false, true} {
			db, _, dir := newClockedStore(t, r)
			put(t, db, "other", "1")
			put(t, db, "k", "1")
			newest := put(t, db, "k", "2")
			withoutChangeLog(t, db, dir)
			db = open(t, dir, persist.Options{NoGC: true})
			start := present(t, db)
			put(t, db, "other", "2")
			require.NoError(t, db.Close())
			want := []string{"other"}
			if removes {
				require.NoError(t, os.Remove(fileOf(dir, newest)))
				want = []string{"notice", "other"}
			}
			got, _ := changesSince(t, open(t, dir, persist.Options{ReadOnly: true}), start)
			assert.Equal(t, want, got, name)
		}
	}
}

func TestAKeyThatExpiredByAClockThatWasAheadIsReportedAgain(t *testing.T) {
	for _, readOnly := range []bool{false, true} {
		s := newSkewedStore(t, 0, persist.Retention{})
		written := s.put("k", "1", persist.TTL(time.Hour))
		s.put("lasting", "1", persist.TTL(2*year))
		s.reopen(readOnly)
		next, followed, cursor := watch(t, s.DB, "", persist.Version{}), followChanges(t, s.DB), present(t, s.DB)

		s.pass(year)
		expiry := next()
		require.Equal(t, "k:expired", describeChange(expiry))
		require.Equal(t, "k:expired", followed())
		cursor = expectChanges(t, s.DB, cursor, "k:expired")
		startedAhead := present(t, s.DB)

		s.pass(-year)
		revived := next()
		assert.Equal(t, "k", describeChange(revived))
		assert.Equal(t, written.Time, revived.Time)
		assert.Equal(t, "k", followed())
		expectChanges(t, s.DB, expectChanges(t, s.DB, cursor, "k"))
		expectChanges(t, s.DB, startedAhead, "k")
		assert.Equal(t, "notice", describeChange(watch(t, s.DB, "", expiry.Version)()))
	}
}

func TestAKeyThatExpiredByAClockThatWasAheadIsReportedAgainAfterItsExpiryIsLengthened(t *testing.T) {
	for _, longer := range []time.Duration{0, 10 * time.Hour} {
		s := newSkewedStore(t, 0, persist.Retention{Expire: time.Hour})
		s.put("k", "1")
		cursor := present(t, s.DB)
		s.pass(3 * time.Hour)
		cursor = expectChanges(t, s.DB, cursor, "k:expired")

		s.pass(-3 * time.Hour)
		require.NoError(t, s.SetRetention(t.Context(), "c", persist.Retention{Expire: longer}))
		s.pass(2 * time.Hour)
		expectChanges(t, s.DB, expectChanges(t, s.DB, cursor, "k"))
	}
}

func TestTheTextOfAVersionKeepsItsMarks(t *testing.T) {
	for _, v := range []persist.Version{
		{Time: epoch, Provisional: true},
		{Time: epoch, Edited: epoch.Add(time.Hour)},
		{Time: epoch, Edited: epoch.Add(time.Hour), Provisional: true},
	} {
		parsed, err := persist.ParseVersion(v.String())
		require.NoError(t, err)
		assert.Equal(t, v, parsed)
	}
	for _, text := range []string{"~", "20270102T143605_000000000Z~~", "~20270102T143605_000000000Z"} {
		_, err := persist.ParseVersion(text)
		assert.Error(t, err, text)
	}
}

func TestAWatchNoticesARollbackUnderAWrongClock(t *testing.T) {
	for name, skews := range map[string][2]time.Duration{
		"slow clock":          {0, -30 * time.Second},
		"unset clock":         {0, -50 * year},
		"key from the future": {year, 0},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSkewedStore(t, skews[0], persist.Retention{})
			s.put("k", "first")
			require.NoError(t, s.Close())
			older := t.TempDir()
			require.NoError(t, os.CopyFS(older, os.DirFS(s.dir)))

			now := time.Now().Add(skews[1])
			write := func(dir, value string) (*persist.DB, persist.Version) {
				now = now.Add(time.Millisecond)
				fixed := now
				db := open(t, dir, persist.Options{Clock: func() time.Time { return fixed }})
				return db, put(t, db, "k", value)
			}
			_, lost := write(s.dir, "lost")
			rolledBack, _ := write(older, "other")
			assert.Equal(t, "notice", resume(t, rolledBack, lost))
		})
	}
}
