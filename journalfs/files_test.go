package journalfs_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

// closedLayers returns a closed store whose journal has every kind of file.
func closedLayers(t *testing.T) (f *fixture, want []journalfs.Entry) {
	f = fresh(t).layered()
	want = f.all()
	f.close()
	return f, want
}

func edit(t *testing.T, path, from, to string) {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Contains(t, string(data), from)
	require.NoError(t, os.WriteFile(path, bytes.Replace(data, []byte(from), []byte(to), 1), 0o600))
}

func TestFilesAreJSONLinesAndNothingIsLeftOver(t *testing.T) {
	f := open(t, t.TempDir(), &persist.Options{NoGC: true}, atNoon()).layered()
	f.record(activity(100))
	f.record(activity(101))
	want := f.export(journalfs.JSONLines)
	f.close()
	var all []byte
	for _, path := range append(f.files("packs/*"), f.files("recent/*")...) {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		all = append(all, data...)
	}
	assert.Equal(t, want, string(all))
	assert.Len(t, f.files("*/*"), 7)
	assert.Contains(t, want, `{"position":2,"kind":"recorded","idempotency_key":"k1","member":"user:1","verb":"page.created","object":"page:1",`+
		`"quantity":2,"context":{"n":1,"web":false},"occurred_at":"2027-01-02T11:00:00Z","recorded_at":"2027-01-02T12:00:00Z"}`+"\n")
}

func TestPackingBoundsTheNumberOfFiles(t *testing.T) {
	f := fresh(t)
	for n := 0; n < 2000; n += 20 { // recent files
		f.recordRange(n, n+20)
	}
	f = f.reopen()
	assert.Less(t, len(f.files("recent/*")), 64)
	for n := 2000; n < 16_000; n += 700 { // small packs
		f.recordRange(n, n+700)
	}
	f = f.reopen()
	assert.Less(t, len(f.files("packs/*")), 16)
	assert.Equal(t, upTo(16_000), positions(f.all()))
	for n := 0; n < 16_000; n += 37 { // first through the indexes, later from memory
		require.Equal(t, journalfs.Appended{Entry: model{last: int64(n)}.record(activity(n)).entries[0]}, f.record(activity(n)))
	}
}

func TestIndexesAreOnlyDerived(t *testing.T) {
	for name, harm := range map[string]func(path string) error{
		"removed": os.Remove,
		"emptied": func(path string) error { return os.Truncate(path, 0) },
		"damaged inside": func(path string) error {
			data, err := os.ReadFile(path)
			copy(data[len(data)/2:], make([]byte, len(data)/2))
			return errors.Join(err, os.WriteFile(path, data, 0o600))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f, want := closedLayers(t)
			for _, path := range f.files("index/*") {
				require.NoError(t, harm(path))
			}
			before := f.files("*/*")
			f = open(t, f.dir, &persist.Options{ReadOnly: true}, nil)
			assert.Equal(t, model{entries: want}.read(journalfs.Filter{Member: "user:3"}), f.read(journalfs.Filter{Member: "user:3"}))
			f.close()
			assert.Equal(t, before, f.files("*/*"))

			f = open(t, f.dir, nil, &journalfs.Options{Clock: func() time.Time { return noon.AddDate(0, 0, 400) }})
			assert.Equal(t, journalfs.Appended{Entry: want[5]}, f.record(activity(5)))
			assert.Equal(t, want, f.all())
			f.close()
			assert.Len(t, f.files("index/*"), 2)
			assert.NotEqual(t, before, f.files("*/*"))
		})
	}
}

func TestCopyOfTheFoldersIsTheSameJournal(t *testing.T) {
	f, want := closedLayers(t)
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(dir, "journal"), os.DirFS(filepath.Join(f.dir, "journal"))))
	var indexes [][]string
	for _, opts := range []*persist.Options{{ReadOnly: true}, nil, nil} {
		f = open(t, dir, opts, atNoon())
		assert.Equal(t, want, f.all())
		f.close()
		indexes = append(indexes, f.files("index/*"))
	}
	assert.Equal(t, indexes[1], indexes[2], "a copy's indexes are checked once, not at every open")
}

func TestUnreadableLineIsNamed(t *testing.T) {
	for _, c := range []struct{ files, from, to, field string }{
		{"packs/*", `"quantity":3,`, `"quantity":x,`, "quantity"},
		{"packs/*", `"member":"user:2"`, `"member":"user 2"`, "member"},
		{"packs/*", `"position":3,`, `"position":2,`, "position"},
		{"recent/*", `"verb":"order.paid",`, ``, "verb"},
		{"recent/*", `"n":62`, `"n":6.2`, "context"},
	} {
		f, _ := closedLayers(t)
		path := f.files(c.files)[0]
		edit(t, path, c.from, c.to)
		f = f.reopen()
		_, readErr := collect(f.Read(t.Context(), journalfs.Filter{Member: "user:5"}))
		_, totalsErr := f.Totals(t.Context(), journalfs.Filter{})
		_, recordErr := f.Record(t.Context(), activity(200))
		for _, err := range []error{readErr, totalsErr, recordErr} {
			var damage *journalfs.DamageError
			require.ErrorAs(t, err, &damage, c.to)
			require.ErrorIs(t, err, persist.ErrDamaged)
			assert.Equal(t, journalfs.DamageError{File: path, Line: 3, Field: c.field, Reason: damage.Reason}, *damage)
		}
	}
}

func TestMissingFileOrLineIsDamage(t *testing.T) {
	dropLastLine := func(path string) error {
		data, err := os.ReadFile(path)
		return errors.Join(err, os.WriteFile(path, data[:bytes.LastIndexByte(data[:len(data)-1], '\n')+1], 0o600))
	}
	for _, c := range []struct {
		files string
		harm  func(string) error
	}{{"packs/*", os.Remove}, {"recent/*", os.Remove}, {"manifest.*.json", os.Remove}, {"packs/*", dropLastLine}, {"recent/*", dropLastLine}} {
		f, _ := closedLayers(t)
		require.NoError(t, c.harm(f.files(c.files)[0]))
		_, err := collect(f.reopen().Read(t.Context(), journalfs.Filter{}))
		require.ErrorIs(t, err, persist.ErrDamaged, c.files)
		require.NotErrorIs(t, err, persist.ErrNotFound)
	}
}

func TestRunningJournalSeesAValidEdit(t *testing.T) {
	f, _ := closedLayers(t)
	f = f.reopen()
	f.record(activity(2))
	edit(t, f.files("packs/*")[0], `"k2","member":"user:2"`, `"kx","member":"user:x"`)
	edit(t, f.files("recent/*")[0], `"k62","member":"user:6"`, `"kyy","member":"user:x"`)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		got, err := collect(f.Read(t.Context(), journalfs.Filter{Member: "user:x"}))
		assert.NoError(c, err)
		assert.Equal(c, []int64{3, 63}, positions(got))
	}, time.Minute, 20*time.Millisecond)
	for _, key := range []string{"kx", "kyy"} {
		_, err := f.Find(t.Context(), key)
		require.NoError(t, err)
	}
}

func TestLaterFormatIsRefused(t *testing.T) {
	f, _ := closedLayers(t)
	edit(t, f.files("manifest.*.json")[0], `"format":1`, `"format":2`)
	db, err := persist.Open(f.dir, nil)
	require.NoError(t, err)
	_, err = journalfs.Open(db, nil)
	require.ErrorContains(t, err, "format 2")
	require.NoError(t, db.Close())
}

func TestBlankLinesAndCarriageReturnsAreHarmless(t *testing.T) {
	f, want := closedLayers(t)
	for _, path := range f.files("*/*.jsonl") {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(path, []byte(strings.TrimSpace(strings.ReplaceAll(string(data), "\n", "\r\n\n"))), 0o600))
	}
	f = f.reopen()
	assert.Equal(t, append(want, f.record(activity(100)).Entry), f.all())
}
