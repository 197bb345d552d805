package persist_test

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/persist"
)

func TestFetchGivesEachKeyItsOwnObject(t *testing.T) {
	db, _ := newStore(t)
	v := put(t, db, "a", "value")
	for range 2 { // the second time from the cache
		objects, err := db.Fetch(t.Context(), "c", "a", "missing", "a")
		require.NoError(t, err)
		assert.Equal(t, persist.Object{Version: persist.Version{Class: "c", Key: "missing"}}, objects[1])
		assert.Equal(t, v, objects[0].Version)
		clear(objects[0].Data)
		assert.Equal(t, "value", string(objects[2].Data))
	}
}

// TestSearchMatchesAFilterOfAllKeys compares random queries with the plain answer.
func TestSearchMatchesAFilterOfAllKeys(t *testing.T) {
	db, _ := newStore(t)
	random := rand.New(rand.NewPCG(1, 2))
	word := func(most int) (w string) {
		for range random.IntN(most + 1) {
			w += []string{"a", "b", "/", ".", "0", "é"}[random.IntN(6)]
		}
		return w
	}
	live := map[string]bool{}
	for round := range 3 {
		var b persist.Batch
		for range 400 {
			key := "a" + word(4)
			live[key] = random.IntN(3) > 0
			if live[key] {
				b.Store("c", key, "")
			} else {
				b.Delete("c", key)
			}
		}
		_, err := db.Commit(t.Context(), &b)
		require.NoError(t, err)
		if round == 1 {
			sweep(t, db)
		}
		for range 300 {
			q := persist.Query{Class: "c", Prefix: "a" + word(2), Contains: word(1), Reverse: random.IntN(2) == 0, Limit: random.IntN(2) * random.IntN(200)}
			if random.IntN(2) == 0 {
				q.After = "a" + word(4)
			}
			if random.IntN(2) == 0 {
				q.Before = "a" + word(4)
			}
			var want []string
			for key, isLive := range live {
				past := q.After == "" || key != q.After && key > q.After != q.Reverse
				short := q.Before == "" || key != q.Before && key < q.Before != q.Reverse
				if isLive && past && short && strings.HasPrefix(key, q.Prefix) && strings.Contains(key, q.Contains) {
					want = append(want, key)
				}
			}
			slices.Sort(want)
			if q.Reverse {
				slices.Reverse(want)
			}
			if q.Limit > 0 && len(want) > q.Limit {
				want = want[:q.Limit]
			}
			require.Equal(t, want, found(t, db, q), "%+v", q)
		}
	}
}

func TestSearchByGlobAndAcrossClasses(t *testing.T) {
	db, _ := newStore(t)
	for _, key := range []string{"a.md", "d/a.md", "d/b.txt"} {
		put(t, db, key, "")
	}
	_, err := db.Store(t.Context(), "c-2", "d/z.md", "")
	require.NoError(t, err)
	assert.Equal(t, []string{"d/a.md", "d/z.md"}, found(t, db, persist.Query{Glob: "d/*.md"}))
	assert.Equal(t, []string{"d/z.md", "d/b.txt"}, found(t, db, persist.Query{Reverse: true, Limit: 2}))
	assert.Empty(t, found(t, db, persist.Query{Class: "c", Prefix: "\x00/" + strings.Repeat("x", 300) + "/"}))
	require.ErrorContains(t, firstError(db.Search(t.Context(), persist.Query{Glob: "["})), "glob")
}

func TestRetentionDecidesHistory(t *testing.T) {
	for name, c := range map[string]struct {
		retention persist.Retention
		kept      int
	}{
		"newest": {persist.Retention{}, 1},
		"count":  {persist.Retention{Versions: 2}, 2},
		"age":    {persist.Retention{For: 150 * time.Minute}, 3},
		"either": {persist.Retention{Versions: 4, For: time.Minute}, 4},
		"all":    {persist.Retention{All: true}, 5},
	} {
		t.Run(name, func(t *testing.T) {
			db, clock, _ := newClockedStore(t, c.retention)
			var versions []persist.Version
			for i := range 5 {
				versions = slices.Insert(versions, 0, put(t, db, "k", string(rune('4'-i))))
				clock.advance(time.Hour)
			}
			sweep(t, db)
			assert.Equal(t, versions[:c.kept], collect(t, db.History(t.Context(), "c", "k")))
			for age, v := range versions {
				o, err := db.GetAt(t.Context(), "c", "k", v.Time.Add(time.Minute))
				if age >= c.kept {
					require.ErrorIs(t, err, persist.ErrCollected)
				} else if assert.NoError(t, err) {
					assert.Equal(t, string(rune('0'+age)), string(o.Data))
				}
			}
		})
	}
}

func TestGetAtNeverAnswersAcrossAGap(t *testing.T) {
	db, clock, dir := newClockedStore(t, persist.Retention{})
	put(t, db, "k", "first")
	reader, err := db.Open(t.Context(), "c", "k")
	require.NoError(t, err)
	clock.advance(time.Hour)
	second := put(t, db, "k", "second")
	clock.advance(time.Hour)
	put(t, db, "k", "third")
	sweep(t, db)
	require.NoError(t, reader.Close())
	require.NoError(t, db.SetRetention(t.Context(), "c", persist.Retention{All: true}))
	require.NoError(t, db.Close())

	db = open(t, dir)
	require.Len(t, collect(t, db.History(t.Context(), "c", "k")), 2)
	_, err = db.GetAt(t.Context(), "c", "k", second.Time)
	require.ErrorIs(t, err, persist.ErrCollected)
	require.ErrorIs(t, firstError(db.Search(t.Context(), persist.Query{At: second.Time})), persist.ErrCollected)
}

func TestTimeTravel(t *testing.T) {
	db, clock, _ := newClockedStore(t, persist.Retention{All: true})
	put(t, db, "gone", "old", persist.Ext("md"))
	put(t, db, "kept", "old")
	clock.advance(time.Hour)
	_, err := db.Delete(t.Context(), "c", "gone")
	require.NoError(t, err)
	put(t, db, "kept", "new")
	put(t, db, "later", "new")
	sweep(t, db)

	out, then := t.TempDir(), epoch.Add(time.Minute)
	_, err = db.Export(t.Context(), persist.Query{Class: "c", At: then}, out, nil)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"gone": "old", "kept": "old"}, files(t, out))
	_, err = db.GetAt(t.Context(), "c", "later", then)
	require.ErrorIs(t, err, persist.ErrNotFound)
	v, err := db.Revert(t.Context(), "c", "gone", then)
	require.NoError(t, err)
	assert.Equal(t, "md", v.Ext)
	assert.Equal(t, "old", text(t, db, "gone"))

	old, err := db.GetAt(t.Context(), "c", "gone", then)
	require.NoError(t, err)
	assert.Equal(t, "md", put(t, db, "copy", old).Ext)
	assert.Equal(t, old.String(), text(t, db, "copy"))
}

func TestExpiry(t *testing.T) {
	db, clock, dir := newClockedStore(t, persist.Retention{All: true, Expire: time.Hour})
	reader := open(t, dir, persist.Options{ReadOnly: true, Clock: clock.now})
	put(t, db, "a/idle", "1")
	put(t, db, "reused", "1")
	clock.advance(30 * time.Minute)
	put(t, db, "fresh", "1")
	sweep(t, db)
	clock.advance(31 * time.Minute)

	_, err := reader.Get(t.Context(), "c", "a/idle")
	require.ErrorIs(t, err, persist.ErrNotFound)
	put(t, db, "reused", "2", persist.IfAbsent())
	assert.Equal(t, []string{"fresh", "reused"}, found(t, reader, persist.Query{Class: "c"}))
	sweep(t, db)
	assert.NoDirExists(t, filepath.Join(dir, "c", "a"))
	clock.advance(time.Hour)
	sweep(t, db)
	assert.Empty(t, files(t, dir))

	require.NoError(t, db.SetRetention(t.Context(), "c", persist.Retention{Permanent: true}))
	require.ErrorContains(t, db.SetRetention(t.Context(), "c", persist.Retention{Expire: 1}), "permanent")
}

func TestStreamSeeksAndOutlastsGC(t *testing.T) {
	db, _ := newStore(t)
	value := bytes.Repeat([]byte("0123456789"), 100_000)
	put(t, db, "k", struct{ io.Reader }{bytes.NewReader(value)})
	stream, err := db.Open(t.Context(), "c", "k")
	require.NoError(t, err)
	put(t, db, "k", "new")
	report, err := db.GC(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 1, report.Skipped)

	_, err = stream.Seek(-4, io.SeekEnd)
	require.NoError(t, err)
	tail, err := io.ReadAll(stream)
	require.NoError(t, err)
	assert.Equal(t, "6789", string(tail))
	require.NoError(t, stream.Close())
	report, err = db.GC(t.Context())
	require.NoError(t, err)
	assert.EqualValues(t, len(value), report.Bytes)
}

func TestLinksLeadNowhereButForAClass(t *testing.T) {
	db, dir := newStore(t)
	elsewhere, secret := t.TempDir(), t.TempDir()
	const name = "k.20270102T143605_000000000Z.txt"
	require.NoError(t, os.WriteFile(filepath.Join(secret, name), []byte("secret"), 0o600))
	crashtest.Symlink(t, elsewhere, filepath.Join(dir, "c"))
	require.NoError(t, os.Symlink(secret, filepath.Join(elsewhere, "folder")))
	require.NoError(t, os.Symlink(filepath.Join(secret, name), filepath.Join(elsewhere, name)))

	put(t, db, "ours", "v")
	assert.Equal(t, []string{"ours"}, found(t, db, persist.Query{}))
	_, err := db.Get(t.Context(), "c", "folder/k")
	require.ErrorIs(t, err, persist.ErrNotFound)
	_, err = db.Store(t.Context(), "c", "folder/new", "v")
	require.ErrorContains(t, err, "not a folder")
	assert.Len(t, files(t, secret), 1)
}
