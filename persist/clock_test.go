package persist_test

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/gc"
	"github.com/fsjournal/fsjournal/persist"
)

const year = 365 * 24 * time.Hour

// skewedStore is a store whose clock a test can move away from the real one.
type skewedStore struct {
	*persist.DB
	t    *testing.T
	dir  string
	skew atomic.Int64
}

func newSkewedStore(t *testing.T, skew time.Duration, r persist.Retention) *skewedStore {
	s := &skewedStore{t: t, dir: t.TempDir()}
	s.skew.Store(int64(skew))
	s.reopen(false)
	require.NoError(t, s.SetRetention(t.Context(), "c", r))
	return s
}

func (s *skewedStore) now() time.Time       { return time.Now().Add(time.Duration(s.skew.Load())) }
func (s *skewedStore) pass(d time.Duration) { s.skew.Add(int64(d)) }

func (s *skewedStore) reopen(readOnly bool) {
	if s.DB != nil {
		require.NoError(s.t, s.Close())
	}
	s.DB = open(s.t, s.dir, persist.Options{Clock: s.now, NoGC: true, ReadOnly: readOnly, Logger: slog.New(slog.DiscardHandler)})
}

func (s *skewedStore) put(key, value string, opts ...persist.WriteOption) persist.Version {
	v, err := s.Store(s.t.Context(), "c", key, value, opts...)
	require.NoError(s.t, err)
	return v
}

func (s *skewedStore) keys() []string { return found(s.t, s.DB, persist.Query{Class: "c"}) }

func (s *skewedStore) at(key string, t time.Time) string {
	o, err := s.GetAt(s.t.Context(), "c", key, t)
	require.NoError(s.t, err)
	return o.String()
}

func TestOneWriteWithTheClockAheadDatesNoLaterKey(t *testing.T) {
	for _, restart := range []bool{false, true} {
		s := newSkewedStore(t, 10*year, persist.Retention{For: time.Minute, Expire: time.Hour})
		s.put("ahead", "first")
		s.pass(-10 * year)
		if restart {
			s.reopen(false)
		}
		old := s.put("later", "old")
		assert.WithinDuration(t, s.now(), old.Time, time.Minute)
		s.put("later", "new")
		s.put("ahead", "second")
		assert.Equal(t, "new", s.at("later", s.now()))
		assert.Equal(t, "second", s.at("ahead", s.now()))
		_, err := s.GetAt(t.Context(), "c", "ahead", old.Time)
		require.ErrorIs(t, err, persist.ErrCollected, "its date does not say when it was written")

		s.pass(2 * time.Minute)
		sweep(t, s.DB)
		assert.NoFileExists(t, s.Path(old))
		s.pass(time.Hour)
		assert.Equal(t, []string{"ahead"}, s.keys())

		require.NoError(t, s.Close())
		_, err = persist.Check(t.Context(), s.dir, &persist.CheckOptions{Repair: true})
		require.NoError(t, err)
		s.skew.Store(0)
		s.reopen(false)
		history := collect(t, s.History(t.Context(), "c", "ahead"))
		require.Len(t, history, 2)
		assert.WithinDuration(t, s.now(), history[0].Time, time.Minute)
		assert.Zero(t, history[0].Edited)
		assert.Equal(t, "second", text(t, s.DB, "ahead"))
		s.pass(2 * time.Hour)
		assert.Empty(t, s.keys())
	}
}

func TestKeysWrittenBeforeTheClockIsSetGetTheirWholeLifetime(t *testing.T) {
	for name, c := range map[string]struct {
		bootsAt time.Time
		used    bool
	}{
		"a new store in 1970":           {time.Unix(10, 0), false},
		"a used store in 1970":          {time.Unix(10, 0), true},
		"a used store some months back": {time.Date(2026, 2, 1, 0, 0, 0, 0, time.UTC), true},
	} {
		t.Run(name, func(t *testing.T) {
			behind := time.Until(c.bootsAt)
			s := newSkewedStore(t, map[bool]time.Duration{false: behind}[c.used], persist.Retention{Expire: time.Hour})
			if c.used {
				s.put("before", "value")
			}
			s.skew.Store(int64(behind))
			s.reopen(false)
			s.put("k", "first")
			s.put("k", "second")
			s.put("brief", "value", persist.TTL(10*time.Minute))

			s.skew.Store(int64(7 * 24 * time.Hour)) // the box was off for a week
			s.reopen(true)
			assert.Subset(t, s.keys(), []string{"brief", "k"})
			s.reopen(false)
			assert.Equal(t, []string{"brief", "k"}, s.keys())
			sweep(t, s.DB)
			assert.Equal(t, "second", text(t, s.DB, "k"))
			s.pass(30 * time.Minute)
			assert.Equal(t, []string{"k"}, s.keys())
			s.pass(time.Hour)
			assert.Empty(t, s.keys())
		})
	}
}

func TestAClockThatIsFirstSetTooFarLengthensNoLifetime(t *testing.T) {
	s := newSkewedStore(t, -50*year, persist.Retention{})
	s.put("k", "v", persist.TTL(time.Hour))
	for _, skew := range []time.Duration{10 * year, 0} {
		s.skew.Store(int64(skew))
		s.reopen(false)
		assert.Equal(t, []string{"k"}, s.keys())
	}
	s.pass(2 * time.Hour)
	assert.Empty(t, s.keys())
}

func TestAPurgedVersionFromTheFutureHidesNoLaterWrite(t *testing.T) {
	s := newSkewedStore(t, year, persist.Retention{})
	other := open(t, s.dir, persist.Options{Clock: s.now, NoGC: true, Logger: slog.New(slog.DiscardHandler)})
	s.put("k", "old")
	_, err := other.Delete(t.Context(), "c", "k")
	require.NoError(t, err)
	s.skew.Store(0)
	s.put("another", "v")
	require.NoError(t, s.Purge(t.Context(), "c", "k"))
	s.put("k", "new")
	assert.Equal(t, "new", text(t, other, "k"))
}

func TestThePastShowsAllOfABatchOrNone(t *testing.T) {
	s := newSkewedStore(t, 0, persist.Retention{All: true})
	before := s.put("b", "old")
	var b persist.Batch
	b.Store("c", "a", "draft")
	b.Store("c", "b", "new")
	b.Store("c", "a", strings.Repeat("large ", 50_000))
	b.Store("c", "a", "new")
	versions, err := s.Commit(t.Context(), &b)
	require.NoError(t, err)
	first := versions[0].Time
	assert.Equal(t, []string{"new", "new"}, []string{s.at("a", first), s.at("b", first)})
	assert.Equal(t, []string{"b"}, found(t, s.DB, persist.Query{Class: "c", At: first.Add(-1)}))
	assert.Equal(t, "old", s.at("b", before.Time))
	assert.Len(t, files(t, s.dir), 3)
}

func TestAKeyThatHasExpiredStaysGoneWhenTheExpiryIsLengthened(t *testing.T) {
	for _, longer := range []persist.Retention{{Expire: 24 * time.Hour}, {All: true}} {
		s := newSkewedStore(t, 0, persist.Retention{Expire: time.Hour})
		gone := s.put("gone", "value")
		s.pass(50 * time.Minute)
		s.put("kept", "value")
		s.pass(20 * time.Minute)
		require.NoError(t, s.SetRetention(t.Context(), "c", longer))
		s.pass(time.Hour)
		s.reopen(false)
		assert.Equal(t, []string{"kept"}, s.keys())
		sweep(t, s.DB)
		assert.NoFileExists(t, s.Path(gone))
		s.put("gone", "again", persist.IfAbsent())
		assert.Equal(t, []string{"gone", "kept"}, s.keys())
	}
}

func TestSettingsGoWithTheFolder(t *testing.T) {
	s := newSkewedStore(t, 0, persist.Retention{All: true})
	s.put("k", "old")
	s.put("k", "new")
	require.NoError(t, s.Checkpoint(t.Context()))
	require.NoError(t, os.Rename(filepath.Join(s.dir, "c"), filepath.Join(s.dir, "wiki")))
	for range 2 { // the second time, the class has no settings at all
		sweep(t, s.DB)
		s.reopen(false)
		sweep(t, s.DB)
		assert.Len(t, collect(t, s.History(t.Context(), "wiki", "k")), 2)
		require.NoError(t, os.RemoveAll(filepath.Join(s.dir, "wiki", ".retention.json")))
	}
	s.put("k", "old")
	s.put("k", "new")
	sweep(t, s.DB)
	assert.Len(t, collect(t, s.History(t.Context(), "c", "k")), 1, "a new class has the default")
}

func TestATTLShowsInTheNameAndSurvivesACopy(t *testing.T) {
	s := newSkewedStore(t, 0, persist.Retention{})
	v := s.put("k", "value", persist.TTL(12*time.Hour))
	assert.Equal(t, "k."+v.String()+"+12h.txt", filepath.Base(s.Path(v)))
	s.put("cleared", "value", persist.TTL(time.Hour))
	s.put("cleared", "for good")
	require.NoError(t, s.Close())
	copied := filepath.Join(t.TempDir(), "copy")
	require.NoError(t, os.CopyFS(copied, os.DirFS(s.dir)))
	s.dir = copied
	s.reopen(false)

	s.pass(11 * time.Hour)
	assert.Equal(t, []persist.Version{v}, collect(t, s.Search(t.Context(), persist.Query{Class: "c", Prefix: "k"})))
	s.pass(time.Hour)
	assert.Equal(t, []string{"cleared"}, s.keys())
	sweep(t, s.DB)
	assert.NoFileExists(t, s.Path(v))
}

func TestUpdateAndRenameKeepTheDeadline(t *testing.T) {
	s := newSkewedStore(t, 0, persist.Retention{})
	first := s.put("k", "value", persist.TTL(time.Hour))
	update := func(key string, opts ...persist.WriteOption) persist.Version {
		v, err := s.Update(t.Context(), "c", key, func(persist.Object) (any, error) { return "updated", nil }, opts...)
		require.NoError(t, err)
		return v
	}
	s.pass(time.Minute)
	updated := update("k")
	moved, err := s.Rename(t.Context(), "c", "k", "j")
	require.NoError(t, err)
	for _, v := range []persist.Version{updated, moved} {
		assert.Equal(t, first.Time.Add(time.Hour), v.Time.Add(v.TTL))
	}
	s.reopen(false)
	assert.Equal(t, moved, collect(t, s.History(t.Context(), "c", "j"))[0])
	assert.Zero(t, update("j", persist.TTL(0)).TTL)
}

func TestAnExpiredKeyKeepsTheHistoryThatItsClassKeeps(t *testing.T) {
	s := newSkewedStore(t, 0, persist.Retention{All: true})
	old := s.put("k", "old")
	s.put("k", "brief", persist.TTL(time.Second))
	s.pass(2 * time.Second)
	sweep(t, s.DB)
	sweep(t, s.DB)
	history := collect(t, s.History(t.Context(), "c", "k"))
	require.Len(t, history, 3)
	assert.True(t, history[0].Deleted())
	assert.Equal(t, "old", s.at("k", old.Time))
}

func TestInvalidTTLsAreRefused(t *testing.T) {
	s := newSkewedStore(t, 0, persist.Retention{})
	store := func(ctx context.Context, key string, ttl time.Duration) error {
		_, err := s.Store(ctx, "c", key, "value", persist.TTL(ttl), persist.Ext("sixteencharacter"))
		return err
	}
	require.ErrorContains(t, store(t.Context(), "k", -time.Second), "negative")
	require.ErrorIs(t, store(t.Context(), strings.Repeat("k", 211), time.Hour), persist.ErrInvalidKey)
	require.NoError(t, s.SetRetention(t.Context(), "c", persist.Retention{Permanent: true}))
	require.ErrorIs(t, store(t.Context(), "k", time.Hour), gc.ErrRetention)
	assert.Empty(t, s.keys())
}

func TestAnEditByHandIsAConflict(t *testing.T) {
	for name, edit := range map[string]func(path string) error{
		"in place": func(path string) error { return os.WriteFile(path, []byte("edit"), 0o600) },
		"by a rename": func(path string) error {
			require.NoError(t, os.WriteFile(path+".new", []byte("edit"), 0o600))
			return os.Rename(path+".new", path)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSkewedStore(t, 0, persist.Retention{All: true})
			read := s.put("k", "mine")
			assert.Equal(t, "mine", text(t, s.DB, "k"))
			require.NoError(t, edit(s.Path(read)))

			_, err := s.Store(t.Context(), "c", "k", "over the edit", persist.IfVersion(read))
			var conflict *persist.ConflictError
			require.ErrorAs(t, err, &conflict)
			edited, err := s.Get(t.Context(), "c", "k")
			require.NoError(t, err)
			assert.Equal(t, "edit", edited.String())
			assert.Equal(t, conflict.Current, edited.Version)
			assert.Equal(t, edited.Version, collect(t, s.History(t.Context(), "c", "k"))[0])

			fromForm, err := persist.ParseVersion(edited.Version.String())
			require.NoError(t, err)
			s.put("k", "merged", persist.IfVersion(fromForm))
		})
	}
}

func TestACopyOfAStoreIsNoEdit(t *testing.T) {
	s := newSkewedStore(t, 0, persist.Retention{})
	read := s.put("k", "value")
	require.NoError(t, s.Close())
	copied := filepath.Join(t.TempDir(), "copy")
	require.NoError(t, os.CopyFS(copied, os.DirFS(s.dir)))
	s.dir = copied
	s.reopen(false)
	s.put("k", "saved", persist.IfVersion(read))
}

func TestAKeyRewrittenUnderAStaleClockGetsItsWholeLifetime(t *testing.T) {
	s := newSkewedStore(t, 0, persist.Retention{})
	s.put("k", "old")
	s.put("expired", "value", persist.TTL(time.Hour))
	s.pass(2 * time.Hour)
	s.put("last", "value")
	s.pass(-30 * 24 * time.Hour)
	s.put("k", "new", persist.TTL(time.Hour))
	s.pass(37 * 24 * time.Hour)
	assert.Equal(t, []string{"k", "last"}, s.keys())
	s.put("last", "value")
	assert.Equal(t, []string{"k", "last"}, s.keys())
	s.pass(time.Hour)
	assert.Equal(t, []string{"last"}, s.keys())
}

func TestAClockThatReachesAnEarlierMistakeRevivesNoKey(t *testing.T) {
	s := newSkewedStore(t, 2*time.Hour, persist.Retention{})
	s.put("other", "value")
	s.pass(-2 * time.Hour)
	s.put("token", "value", persist.TTL(10*time.Minute))
	for range 3 {
		s.pass(50 * time.Minute)
		assert.Equal(t, []string{"other"}, s.keys())
		s.put("other", "value")
		assert.Equal(t, []string{"other"}, s.keys())
	}
}

func TestCollectedHistoryIsNotTakenForAbsenceAfterAStaleClock(t *testing.T) {
	const day = 24 * time.Hour
	s := newSkewedStore(t, 0, persist.Retention{})
	between := s.put("k", "first").Time.Add(10 * day)
	s.pass(20 * day)
	s.put("k", "second")
	sweep(t, s.DB)
	for _, leap := range []time.Duration{-50 * day, 51 * day} {
		s.pass(leap)
		for range 2 {
			_, err := s.GetAt(t.Context(), "c", "k", between)
			require.ErrorIs(t, err, persist.ErrCollected)
			s.put("other", "value")
		}
	}
}

func TestLengtheningAnExpiryUnderAClockThatIsAheadDatesNoKey(t *testing.T) {
	s := newSkewedStore(t, 0, persist.Retention{Expire: time.Hour})
	s.pass(10 * year)
	require.NoError(t, s.SetRetention(t.Context(), "c", persist.Retention{}))
	s.pass(-10 * year)
	assert.WithinDuration(t, s.now(), s.put("k", "value").Time, time.Minute)
}

func TestRenamingAKeyFromTheFutureDoesNotLengthenItsTTL(t *testing.T) {
	s := newSkewedStore(t, 10*year, persist.Retention{})
	s.put("k", "value", persist.TTL(time.Hour))
	s.pass(-10 * year)
	v, err := s.Rename(t.Context(), "c", "k", "renamed")
	require.NoError(t, err)
	assert.Equal(t, time.Hour, v.TTL)
}

func TestAPurgeFollowsARenameWhoseOldNameTheBatchReused(t *testing.T) {
	s := newSkewedStore(t, 0, persist.Retention{All: true})
	s.put("current", "secret")
	var b persist.Batch
	b.Rename("c", "current", "previous")
	b.Store("c", "current", "fresh")
	written, err := s.Commit(t.Context(), &b)
	require.NoError(t, err)
	assert.Equal(t, "secret", s.at("previous", written[0].Time))
	assert.Equal(t, "fresh", s.at("current", written[0].Time))

	require.NoError(t, s.Purge(t.Context(), "c", "previous"))
	left, err := filepath.Glob(filepath.Join(s.dir, "c", "*.txt"))
	require.NoError(t, err)
	require.Len(t, left, 1)
	assert.Equal(t, "fresh", text(t, s.DB, "current"))
}

func TestSettingsOfFormat1ThatComeBackAreIgnored(t *testing.T) {
	s := newSkewedStore(t, 0, persist.Retention{All: true})
	stray := filepath.Join(s.dir, ".fsjournal", "retention.json")
	require.NoError(t, os.WriteFile(stray, []byte("{}"), 0o600))
	for _, readOnly := range []bool{true, false} {
		s.reopen(readOnly)
		r, err := s.Retention("c")
		require.NoError(t, err)
		assert.True(t, r.All)
	}
	assert.NoFileExists(t, stray)
}

func TestDeferredVersionsThatExpireLeaveNoGapInThePast(t *testing.T) {
	s := newSkewedStore(t, 0, persist.Retention{All: true, Expire: time.Hour})
	s.put("k", "first")
	second := s.put("k", "second", persist.Deferred())
	s.put("k", "third", persist.Deferred())
	s.pass(2 * time.Hour)
	require.NoError(t, s.Checkpoint(t.Context()))
	assert.Equal(t, "second", s.at("k", second.Time))
}

func TestAnExpiredKeyThatIsPartlyRemovedGivesNoOlderValue(t *testing.T) {
	s := newSkewedStore(t, 0, persist.Retention{All: true, Expire: time.Hour})
	first, second := s.put("k", "first"), s.put("k", "second")
	s.put("k", "third")
	s.pass(50 * time.Minute)
	live := s.put("live", "first")
	s.pass(50 * time.Minute)
	s.put("live", "second")
	require.NoError(t, s.Checkpoint(t.Context()))

	reader, err := s.OpenAt(t.Context(), "c", "k", first.Time)
	require.NoError(t, err)
	sweep(t, s.DB)
	assert.Equal(t, "second", s.at("k", second.Time), "it stays while an older version is being read")
	require.NoError(t, reader.Close())

	// A power cut may keep the removal of the second version alone.
	require.NoError(t, os.Remove(s.Path(second)))
	s.reopen(false)
	_, err = s.GetAt(t.Context(), "c", "k", second.Time)
	require.ErrorIs(t, err, persist.ErrCollected)
	assert.Equal(t, "first", s.at("live", live.Time.Add(time.Minute)))
}
