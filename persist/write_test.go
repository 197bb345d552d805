package persist_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/keys"
	"github.com/fsjournal/fsjournal/persist"
)

func TestWritesAddPlainFiles(t *testing.T) {
	db, _, dir := newClockedStore(t, persist.Retention{})
	put(t, db, "Help/Editing", "how", persist.Ext("md"))
	put(t, db, "Draft", []byte{1})
	put(t, db, "Old", "x", persist.IfAbsent())
	_, err := db.Delete(t.Context(), "c", "Old")
	require.NoError(t, err)
	moved, err := db.Rename(t.Context(), "c", "Draft", "a:b")
	require.NoError(t, err)

	assert.Equal(t, persist.Version{Class: "c", Key: "a:b", Time: epoch.Add(4), Ext: "bin"}, moved)
	assert.Equal(t, map[string]string{
		"c/Help/Editing.20270102T143605_000000000Z.md": "how",
		"c/Draft.20270102T143605_000000001Z.bin":       "\x01",
		"c/Old.20270102T143605_000000002Z.txt":         "x",
		"c/Old.lock":                                   "",
		"c/Old.20270102T143605_000000003Z.deleted":     "",
		"c/a%3Ab.20270102T143605_000000004Z.bin":       "\x01",
		"c/Draft.20270102T143605_000000004Z.moved":     "a:b",
		"c/Draft.lock":                                 "",
	}, files(t, dir))

	_, err = db.Get(t.Context(), "c", "Draft")
	assert.Equal(t, &persist.NotFoundError{Class: "c", Key: "Draft", MovedTo: "a:b"}, err)
	sweep(t, db)
	assert.Len(t, files(t, dir), 2)
}

func TestRefusedWritesLeaveNothing(t *testing.T) {
	db, dir := newStore(t)
	ctx, large := t.Context(), bytes.Repeat([]byte("x"), 300<<10)
	store := func(class, key string, value any, opts ...persist.WriteOption) error {
		_, err := db.Store(ctx, class, key, value, opts...)
		return err
	}
	for part, err := range map[string]error{
		"class":     store("a/b", "k", "v"),
		"key":       store("c", strings.Repeat("k", 1025), "v"),
		"extension": store("c", "k", "v", persist.Ext("lock")),
	} {
		var invalid *keys.Error
		require.ErrorAs(t, err, &invalid)
		require.ErrorIs(t, err, persist.ErrInvalidKey)
		assert.Equal(t, part, invalid.Part)
	}
	broken := errors.New("broken")
	require.ErrorIs(t, store("c", "", "v", persist.IfAbsent()), persist.ErrInvalidKey)
	require.ErrorIs(t, store("c", "k", make(chan int)), persist.ErrUnserializable)
	require.ErrorIs(t, store("c", "a/b/k", io.MultiReader(bytes.NewReader(large), iotest.ErrReader(broken))), broken)
	require.ErrorIs(t, store("c", "a/b/k", large, persist.IfVersion(persist.Version{Time: epoch})), persist.ErrConflict)
	_, err := db.Delete(ctx, "c", "a/k")
	require.ErrorIs(t, err, persist.ErrNotFound)
	_, err = db.Rename(ctx, "c", "a/k", "b/k")
	require.ErrorIs(t, err, persist.ErrNotFound)

	left, err := os.ReadDir(filepath.Join(dir, "c"))
	require.NoError(t, err)
	require.Len(t, left, 1)
	assert.Equal(t, ".retention.json", left[0].Name())
}

func TestGeneratedKeysSortByTime(t *testing.T) {
	db, _ := newStore(t)
	var made []string
	for range 20 {
		made = append(made, put(t, db, "", "v").Key)
	}
	assert.Equal(t, made, found(t, db, persist.Query{Class: "c"}))
}

func TestConditions(t *testing.T) {
	db, _ := newStore(t)
	first := put(t, db, "k", "1", persist.IfVersion(persist.Version{}))
	parsed, err := persist.ParseVersion(first.String())
	require.NoError(t, err)
	second := put(t, db, "k", "2", persist.IfVersion(parsed))
	for _, stale := range []persist.WriteOption{persist.IfAbsent(), persist.IfVersion(first)} {
		_, err := db.Store(t.Context(), "c", "k", "3", stale)
		assert.Equal(t, &persist.ConflictError{Class: "c", Key: "k", Current: second}, err)
	}
	assert.Equal(t, "2", text(t, db, "k"))
}

func TestBatchHappensInOrderOrNotAtAll(t *testing.T) {
	db, _ := newStore(t)
	large := strings.Repeat("x", 200<<10)
	put(t, db, "old", "kept")
	var b persist.Batch
	b.Store("c", "a", large, persist.IfAbsent())
	b.Rename("c", "a", "dir/b")
	b.Rename("c", "dir/b", "z")
	b.Rename("c", "old", "a")
	b.Delete("c", "never")
	b.Check("c", "dir/b", persist.IfAbsent())

	var failing persist.Batch
	failing.Append(&b)
	failing.Check("c", "z", persist.IfAbsent())
	_, err := db.Commit(t.Context(), &failing)
	require.ErrorIs(t, err, persist.ErrConflict)
	assert.Equal(t, []string{"old"}, found(t, db, persist.Query{Class: "c"}))

	versions, err := db.Commit(t.Context(), &b)
	require.NoError(t, err)
	require.Len(t, versions, 6)
	assert.Equal(t, persist.Version{Class: "c", Key: "never"}, versions[4])
	assert.Equal(t, []string{"a", "z"}, found(t, db, persist.Query{Class: "c"}))
	assert.Equal(t, "kept", text(t, db, "a"))
	assert.Equal(t, large, text(t, db, "z"))
}

func increment(o persist.Object) (any, error) {
	var n int
	if !o.Exists() {
		return 1, nil
	}
	err := o.Decode(&n)
	return n + 1, err
}

func TestUpdateCountsEveryIncrement(t *testing.T) {
	db, dir := newStore(t)
	var wg sync.WaitGroup
	for _, db := range []*persist.DB{db, db, open(t, dir), open(t, dir)} {
		wg.Go(func() {
			for range 50 {
				_, err := db.Update(t.Context(), "c", "n", increment, persist.Ext("json"))
				assert.NoError(t, err)
			}
		})
	}
	wg.Wait()
	assert.Equal(t, "200\n", text(t, db, "n"))
}

func TestUpdateRunsAgainAfterAPlainWriteOrAnEdit(t *testing.T) {
	db, _ := newStore(t)
	put(t, db, "k", "a", persist.Ext("md"))
	var seen []string
	v, err := db.Update(t.Context(), "c", "k", func(o persist.Object) (any, error) {
		seen = append(seen, string(o.Data))
		switch len(seen) {
		case 1:
			put(t, db, "k", "b", persist.Ext("md"))
		case 2:
			require.NoError(t, os.WriteFile(db.Path(o.Version), []byte("edited"), 0o600))
		}
		return string(o.Data) + "!", nil
	})
	require.NoError(t, err)
	assert.Equal(t, []string{"a", "b", "edited"}, seen)
	assert.Equal(t, "edited!", text(t, db, "k"))
	assert.Equal(t, "md", v.Ext)

	same, err := db.Update(t.Context(), "c", "k", func(persist.Object) (any, error) { return nil, persist.ErrNoChange })
	require.NoError(t, err)
	assert.Equal(t, v, same)
	_, err = db.Update(t.Context(), "c", "k", func(persist.Object) (any, error) { return "x", nil }, persist.IfAbsent())
	require.ErrorIs(t, err, persist.ErrConflict)
}

func TestLockHoldsOffConditionsButNotPlainWrites(t *testing.T) {
	db, dir := newStore(t)
	lock, err := db.Lock(t.Context(), "c", "b", "a", "a")
	require.NoError(t, err)

	var checks persist.Batch
	checks.Store("c", "other", "v", persist.IfAbsent())
	checks.Check("c", "b", persist.IfAbsent())
	for name, wait := range map[string]func(context.Context) error{
		"condition": func(ctx context.Context) error {
			_, err := db.Store(ctx, "c", "a", "v", persist.IfAbsent())
			return err
		},
		"check":  func(ctx context.Context) error { _, err := db.Commit(ctx, &checks); return err },
		"update": func(ctx context.Context) error { _, err := db.Update(ctx, "c", "a", increment); return err },
		"latest": func(ctx context.Context) error { _, err := db.FetchLatest(ctx, "c", "a"); return err },
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		require.ErrorIs(t, wait(ctx), context.DeadlineExceeded, name)
		cancel()
	}
	plain := put(t, db, "a", "plain")
	_, err = lock.Store(t.Context(), "a", "holder", persist.IfVersion(plain))
	require.NoError(t, err)
	_, err = lock.Commit(t.Context(), &checks)
	require.NoError(t, err)
	require.NoError(t, lock.Unlock())
	assert.NoFileExists(t, filepath.Join(dir, "c", "b.lock"))
}

func TestCloseEndsWaitsAndHandles(t *testing.T) {
	db, dir := newStore(t)
	put(t, db, "k", "v")
	_, err := open(t, dir).Lock(t.Context(), "c", "k")
	require.NoError(t, err)
	stream, err := db.Open(t.Context(), "c", "k")
	require.NoError(t, err)
	ended := make(chan error)
	go func() { _, err := db.Update(t.Context(), "c", "k", increment); ended <- err }()
	go func() { ended <- firstError(db.Watch(t.Context(), "c", "", persist.Version{})) }()
	time.Sleep(20 * time.Millisecond)

	require.NoError(t, db.Close())
	require.ErrorIs(t, <-ended, persist.ErrClosed)
	require.ErrorIs(t, <-ended, persist.ErrClosed)
	_, err = io.ReadAll(stream)
	require.ErrorIs(t, err, os.ErrClosed)
	_, err = db.Get(t.Context(), "c", "k")
	require.ErrorIs(t, err, persist.ErrClosed)
}

func TestUnknownFormatIsRefusedUntouched(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, ".fsjournal"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, ".fsjournal", "format"), []byte("fsjournal 3\n"), 0o600))
	for _, readOnly := range []bool{false, true} {
		_, err := persist.Open(dir, &persist.Options{ReadOnly: readOnly})
		require.ErrorIs(t, err, persist.ErrFormat)
	}
	assert.Len(t, files(t, filepath.Join(dir, ".fsjournal")), 1)
}

func TestLargeBatchOutgrowsTheLog(t *testing.T) {
	db, dir := newStore(t)
	other := open(t, dir, persist.Options{ReadOnly: true})
	assert.Empty(t, found(t, other, persist.Query{Class: "c"}))
	var b persist.Batch
	for i := range 600 {
		b.Store("c", strconv.Itoa(i%7)+"/"+strconv.Itoa(i), make([]byte, 2000))
	}
	_, err := db.Commit(t.Context(), &b)
	require.NoError(t, err)
	assert.Len(t, found(t, other, persist.Query{Class: "c"}), 600)
}
