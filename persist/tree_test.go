package persist_test

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
)

type tree = map[string]any

func getTree(t *testing.T, db *persist.DB, folder string) tree {
	t.Helper()
	got, err := db.GetTree(t.Context(), "c", folder)
	require.NoError(t, err)
	return got
}

func TestStoreTreeWritesOnlyWhatChanged(t *testing.T) {
	db, dir := newStore(t)
	put(t, db, "app", "beside the folder")
	net := tree{"port": int64(80), persist.OwnValue: "own", "": []any{"x"}}
	config := tree{"name": "box", "net": net, "empty": tree{}, "none": nil, "old": []byte{1}}
	require.NoError(t, db.StoreTree(t.Context(), "c", "app", config))
	assert.Equal(t, config, getTree(t, db, "app"))

	before := len(files(t, dir))
	net["port"] = int64(81)
	delete(config, "old")
	require.NoError(t, db.StoreTree(t.Context(), "c", "app/", config))
	assert.Equal(t, config, getTree(t, db, "app"))
	assert.Len(t, files(t, dir), before+2)

	var names []string
	for _, child := range collect(t, db.Children(t.Context(), "c", "app")) {
		names = append(names, child.Name+map[bool]string{true: "/"}[child.Folder])
	}
	assert.Equal(t, []string{"empty", "name", "net", "net/", "none"}, names)

	require.ErrorIs(t, db.StoreTree(t.Context(), "c", "app", tree{"a/b": 1}), persist.ErrInvalidKey)
	net["loop"] = net
	require.ErrorIs(t, db.StoreTree(t.Context(), "c", "app", config), persist.ErrInvalidKey)
}

func TestRenameAndDeleteTree(t *testing.T) {
	db, _ := newStore(t)
	content := tree{"x": "1", "b": tree{"x": "2"}}
	require.NoError(t, db.StoreTree(t.Context(), "c", "a", content))
	for _, move := range [][2]string{{"a", "a/b"}, {"a/b", "a"}, {"a", "z"}} {
		count, err := db.RenameTree(t.Context(), "c", move[0], move[1])
		require.NoError(t, err)
		assert.Equal(t, 2, count)
		assert.Equal(t, content, getTree(t, db, move[1]))
	}
	put(t, db, "y/x", "taken")
	_, err := db.RenameTree(t.Context(), "c", "z", "y")
	require.ErrorIs(t, err, persist.ErrConflict)
	count, err := db.DeleteTree(t.Context(), "c", "z")
	require.NoError(t, err)
	assert.Equal(t, 2, count)
	assert.Equal(t, []persist.Child{{Name: "y", Folder: true}}, collect(t, db.Children(t.Context(), "c", "")))
}

func TestConcurrentTreesNeverMix(t *testing.T) {
	db, dir := newStore(t)
	var wg sync.WaitGroup
	for i, db := range []*persist.DB{db, open(t, dir), open(t, dir)} {
		wg.Go(func() {
			for range 20 {
				id := strconv.Itoa(i)
				assert.NoError(t, db.StoreTree(t.Context(), "c", "t", tree{id: tree{"a": id, "b": id}}))
				got, err := db.GetTree(t.Context(), "c", "t")
				assert.NoError(t, err)
				assert.Len(t, got, 1)
			}
		})
	}
	wg.Wait()
}

func TestFS(t *testing.T) {
	db, _ := newStore(t)
	for _, key := range []string{"index.html", "a", "a/b/c.txt", "a b:東", "a//hidden", "../hidden", "gone/x"} {
		put(t, db, key, "is "+key)
	}
	_, err := db.Delete(t.Context(), "c", "gone/x")
	require.NoError(t, err)
	fsys := db.FS("c")
	require.NoError(t, fstest.TestFS(fsys, "index.html", "a/.value", "a/b/c.txt", "a b:東"))
	_, err = fs.Stat(fsys, "gone")
	require.ErrorIs(t, err, fs.ErrNotExist)

	request, response := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/a/.value", nil), httptest.NewRecorder()
	request.Header.Set("Range", "bytes=1-")
	http.FileServerFS(fsys).ServeHTTP(response, request)
	assert.Equal(t, "s a", response.Body.String())
}
