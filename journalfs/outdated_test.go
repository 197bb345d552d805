package journalfs_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/journalfs"
)

func (f *fixture) catchUp(p journalfs.Projection) {
	f.t.Helper()
	require.NoError(f.t, f.CatchUp(f.t.Context(), p))
}

func (f *fixture) requireRightBalances() {
	f.t.Helper()
	f.catchUp(balances())
	require.Equal(f.t, f.totalsAsState(journalfs.ByMember), f.state("balances"))
	require.False(f.t, f.status("balances").NeedsRebuild)
}

// mailer has all its effects outside the store.
func mailer(sent *[]int64, verbs ...string) journalfs.Projection {
	return journalfs.Projection{Name: "mailer", Filter: journalfs.Filter{Verbs: verbs},
		Apply: func(_ context.Context, _ *journalfs.State, e journalfs.Entry) error {
			*sent = append(*sent, e.Position)
			return nil
		}}
}

func TestStateIsTheSameInAnyBatches(t *testing.T) {
	for _, size := range []int{0, 1} {
		f := fresh(t)
		f.recordRange(0, 3)
		var types []string
		f.catchUp(journalfs.Projection{Name: "p", BatchSize: size, Apply: func(ctx context.Context, s *journalfs.State, _ journalfs.Entry) error {
			var text string
			var data []byte
			var number any
			for key, into := range map[string]any{"text": &text, "data": &data, "number": &number} {
				if _, err := s.Get(ctx, key, into); err != nil {
					return err
				}
			}
			types = append(types, fmt.Sprintf("%T", number))
			return errors.Join(s.Put("text", text+"a"), s.Put("data", append(data, 0xff)), s.Put("number", int64(1<<60+1)))
		}})
		var text string
		_, err := f.GetState(t.Context(), "p", "text", &text)
		require.NoError(t, err)
		assert.Equal(t, "aaa", text)
		assert.Equal(t, []string{"<nil>", "int64", "int64"}, types)
		assert.Equal(t, map[string]string{"text": `"aaa"`, "data": `"////"`, "number": "1152921504606846977"}, f.state("p"))
	}
}

func TestChangedFilterRebuilds(t *testing.T) {
	for _, first := range []string{"page.*", "never.seen"} {
		f := fresh(t).layered()
		var seen []int64
		p := noting(&seen)
		p.Filter.Verbs = []string{first}
		f.catchUp(p)
		p.Filter.Verbs = []string{"page.*", "order.paid"}
		f.catchUp(p)
		assert.Equal(t, f.totalsAsState(journalfs.ByMember), f.state("balances"))

		seen, p.Filter.Verbs = nil, []string{"order.paid", "page.*", "order.paid"}
		f.catchUp(p)
		assert.Empty(t, seen, "it is the same filter")
	}
}

func TestChangedFilterRepeatsNoEffectThatCannotBeUndone(t *testing.T) {
	f := fresh(t)
	f.recordRange(0, 3)
	var sent []int64
	f.catchUp(mailer(&sent, "page.*"))
	f.recordRange(3, 6)
	f.catchUp(mailer(&sent))
	assert.Equal(t, []int64{1, 2, 4, 5, 6}, sent)
	assert.True(t, f.status("mailer").NeedsRebuild)
	require.NoError(t, f.SetCheckpoint(t.Context(), "mailer", 6))
	assert.False(t, f.status("mailer").NeedsRebuild)
}

func TestEditedJournalRebuilds(t *testing.T) {
	for _, c := range []struct{ files, from, to string }{
		{"packs/*", `"quantity":3,`, `"quantity":9,`},
		{"packs/*", `"n":2,`, `"n":7,`},
		{"recent/*", `"quantity":3,`, `"quantity":9,`},
	} {
		f := fresh(t).layered()
		f.requireRightBalances()
		f.close()
		edit(t, f.files(c.files)[0], c.from, c.to)
		f = f.reopen()
		assert.True(t, f.status("balances").NeedsRebuild, c)
		f.requireRightBalances()
	}
}

func TestPackingRebuildsNothing(t *testing.T) {
	f := fresh(t)
	var seen []int64
	p := noting(&seen)
	p.BatchSize = 64
	for _, n := range []int{20, 30, 1000, 25, 21} {
		f.recordRange(len(seen), len(seen)+n)
		require.NoError(t, f.PackNow(t.Context(), n < 30))
		f = f.reopen()
		f.catchUp(p)
	}
	assert.Equal(t, upTo(1096), seen)
}

func TestRestoredJournalRebuilds(t *testing.T) {
	for name, restored := range map[string]string{"entries alone": "journal/recent", "class without its state": "journal"} {
		for _, since := range []int{0, 10} {
			t.Run(fmt.Sprint(name, since), func(t *testing.T) {
				f := fresh(t)
				f.recordRange(0, 5)
				f.requireRightBalances()
				f.close()
				backup, folder := t.TempDir(), filepath.Join(f.dir, restored)
				require.NoError(t, os.CopyFS(backup, os.DirFS(folder)))
				f = f.reopen()
				f.recordRange(5, 10)
				require.NoError(t, f.Rebuild(t.Context(), balances(), time.Time{}))
				f.close()
				require.NoError(t, errors.Join(os.RemoveAll(folder), os.CopyFS(folder, os.DirFS(backup))))
				f = f.reopen()
				f.recordRange(50, 50+since)
				f.requireRightBalances()
			})
		}
	}
}

func TestCheckpointsAndIndexesWithoutChecksumsGoOn(t *testing.T) {
	f := fresh(t).layered()
	f.requireRightBalances()
	f.close()
	for _, path := range f.files("index/*") {
		info, err := os.Stat(path)
		require.NoError(t, err)
		require.NoError(t, os.Truncate(path, info.Size()-12))
	}
	path := f.files("projections/*.json")[0]
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	edit(t, path, string(regexp.MustCompile(`,"filter":"\d+","checksum":"\d+"`).Find(data)), "")

	f = f.reopen()
	f.record(activity(100))
	var seen []int64
	f.catchUp(noting(&seen))
	assert.Equal(t, []int64{101}, seen)
	f.requireRightBalances()
}

func TestLiveProjectionsNeedNamesOfTheirOwn(t *testing.T) {
	f := fresh(t)
	require.ErrorIs(t, f.LiveProjections(t.Context(), balances(), balances()), journalfs.ErrInvalidArgument)
	require.NoError(t, f.LiveProjections(t.Context(), balances()))
	require.ErrorIs(t, f.LiveProjections(t.Context(), balances()), journalfs.ErrInvalidArgument)
}

func TestFailingLiveProjectionFailsOnlyItsOwnEntries(t *testing.T) {
	f := fresh(t)
	failing := watched(func(journalfs.Entry) error { return errors.New("broken") })
	failing.Filter.Verbs = []string{"post.*"}
	did := func(verb string) journalfs.Activity {
		return journalfs.Activity{Key: verb, Member: "user:1", Verb: verb, Quantity: 1}
	}
	badges := journalfs.Projection{Name: "badges", Filter: journalfs.Filter{Verbs: []string{"quiz.*"}},
		Apply: func(ctx context.Context, _ *journalfs.State, _ journalfs.Entry) error {
			_, err := f.Record(ctx, did("badge.earned"))
			return err
		}}
	require.NoError(t, f.LiveProjections(t.Context(), failing, badges))
	_, err := f.Record(t.Context(), did("post.made"))
	require.ErrorAs(t, err, new(*journalfs.ObserverError))
	f.record(did("quiz.won"))
	f.cancel("quiz.won")
	_, err = f.Record(t.Context(), did("post.liked"))
	require.ErrorAs(t, err, new(*journalfs.ObserverError))
}
