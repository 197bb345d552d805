package persist_test

import (
	"errors"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/persist"
)

func asideOf(t *testing.T, dir string) []string {
	t.Helper()
	folder := filepath.Join(dir, ".fsjournal", "aside")
	require.NoError(t, os.MkdirAll(folder, 0o700))
	return slices.Sorted(maps.Values(files(t, folder)))
}

func TestAnEditOfASupersededFileGoesAsideUntilItIsPurged(t *testing.T) {
	db, dir := newStore(t)
	old := db.Path(put(t, db, "ann/k", "old"))
	put(t, db, "ann/k", "new")
	require.NoError(t, os.WriteFile(old, []byte("edit"), 0o600))
	sweep(t, db)
	assert.Equal(t, []string{"new"}, slices.Collect(maps.Values(files(t, dir))))
	assert.Equal(t, []string{"edit"}, asideOf(t, dir))
	_, odd := check(t, dir, false)
	assert.Contains(t, odd, ".fsjournal/aside/1/c/ann/"+filepath.Base(old))

	require.NoError(t, db.Purge(t.Context(), "c", "ann/k"))
	assert.Empty(t, asideOf(t, dir))
	assert.NoDirExists(t, filepath.Join(dir, ".fsjournal", "aside", "1", "c", "ann"))
}

func TestACopiedStoreCollectsWhatItSupersedesLater(t *testing.T) {
	db, original := newStore(t)
	put(t, db, "k", "old")
	put(t, db, "gone", "deleted before the copy")
	_, err := db.Delete(t.Context(), "c", "gone")
	require.NoError(t, err)
	require.NoError(t, db.Close())
	dir := filepath.Join(t.TempDir(), "copy")
	require.NoError(t, os.CopyFS(dir, os.DirFS(original)))

	later := func() time.Time { return time.Now().Add(time.Hour) }
	time.Sleep(50 * time.Millisecond) // files' timestamps are coarser than the clock
	db = open(t, dir, persist.Options{NoGC: true, Clock: later})
	put(t, db, "k", "new")
	sweep(t, db)
	assert.Len(t, files(t, dir), 1)
	assert.Equal(t, []string{"deleted before the copy"}, asideOf(t, dir), "only that cannot be told from an edit")
}

func TestGCLeavesAPersonsFileNamedLikeALock(t *testing.T) {
	db, dir := newStore(t)
	writeFiles(t, dir, map[string]string{"c/Cargo.lock": "mine", "c/unused.lock": ""})
	sweep(t, db)
	assert.Equal(t, map[string]string{"c/Cargo.lock": "mine"}, files(t, dir))
	_, odd := check(t, dir, false)
	assert.Equal(t, []string{"c/Cargo.lock"}, odd)
}

func TestAPurgeNamesEveryCopyAndDeletesNone(t *testing.T) {
	purges := map[string]func(*persist.DB) error{
		"Purge":        func(db *persist.DB) error { return db.Purge(t.Context(), "c", "a:b") },
		"PurgeHistory": func(db *persist.DB) error { return db.PurgeHistory(t.Context(), "c") },
	}
	const altered, secret = "the secret, altered", "the secret"
	for pattern, content := range map[string]string{
		"c/NAME.bak": altered, "c/NAME~": altered, "c/.NAME.swp": altered, "c/#NAME#": altered, "c/.old/NAME": altered,
		"c/Copy of NAME": secret, "c/copied/NAME": secret, "c/sub/notes.txt": secret, "NAME": altered,
		".fsjournal/aside/1/c/NAME~": altered, ".fsjournal/aside/2/.fsjournal/log.1": altered, ".fsjournal/log.0.bak": altered,
	} {
		for name, purge := range purges {
			t.Run(name+" with "+pattern, func(t *testing.T) {
				db, dir := newStore(t)
				copied := strings.Replace(pattern, "NAME", filepath.Base(db.Path(put(t, db, "a:b", secret))), 1)
				put(t, db, "a:b", "newer")
				writeFiles(t, dir, map[string]string{copied: content, "c/README": "unrelated"})
				for range 2 {
					err := purge(db)
					require.ErrorIs(t, err, persist.ErrCopies)
					require.ErrorContains(t, err, filepath.Join(dir, copied))
					require.NotContains(t, err.Error(), "README")
				}
				require.NoError(t, os.Remove(filepath.Join(dir, copied)))
				require.NoError(t, purge(db))
				assert.NotContains(t, slices.Collect(maps.Values(files(t, dir))), secret)
			})
		}
	}
}

func TestAPurgeIsNotHeldUpByOtherKeys(t *testing.T) {
	db, _ := newStore(t)
	put(t, db, "k", "same")
	put(t, db, "Copy of k", "same")
	require.NoError(t, os.WriteFile(db.Path(put(t, db, "my.k", "other"))+".bak", []byte("other"), 0o600))
	require.NoError(t, db.Purge(t.Context(), "c", "k"))
	assert.Equal(t, []string{"Copy of k", "my.k"}, found(t, db, persist.Query{}))
}

func TestANewFileThatIsReplacedByALinkOrAFolderCountsAsRemoved(t *testing.T) {
	db, dir := newStore(t)
	kept, link, folder := db.Path(put(t, db, "kept", "v")), db.Path(put(t, db, "link", "v")), db.Path(put(t, db, "folder", "v"))
	require.NoError(t, errors.Join(os.Remove(link), os.Remove(folder), os.Mkdir(folder, 0o700)))
	crashtest.Symlink(t, kept, link)
	require.NoError(t, db.Close())
	assert.Equal(t, []string{"kept"}, found(t, open(t, dir), persist.Query{}))
}

func TestABackupHoldsEveryFileUnderTheClasses(t *testing.T) {
	db, dir := newStore(t)
	put(t, db, "sub/k", "v")
	writeFiles(t, dir, map[string]string{"c/notes.txt": "1", "c/sub/.hidden/deep/x": "2", "c/yarn.lock": "3", "only/empty": ""})
	crashtest.Symlink(t, "notes.txt", filepath.Join(dir, "c", "link"))
	first, second, restored := t.TempDir(), t.TempDir(), t.TempDir()
	_, err := db.Backup(t.Context(), first, nil)
	require.NoError(t, err)
	copied, err := db.Backup(t.Context(), second, &persist.BackupOptions{Link: first})
	require.NoError(t, err)
	assert.Equal(t, persist.Copied{Files: 6, Bytes: 4, Linked: 5}, copied)
	_, err = persist.Restore(t.Context(), second, restored, nil)
	require.NoError(t, err)
	assert.Equal(t, files(t, dir), files(t, restored))
	to, err := os.Readlink(filepath.Join(restored, "c", "link"))
	require.NoError(t, err)
	assert.Equal(t, "notes.txt", to)
}

func TestABackupFailsForWhatItCannotCopy(t *testing.T) {
	db, dir := newStore(t)
	put(t, db, "k", "v")
	target := t.TempDir()
	t.Chdir(filepath.Join(dir, "c")) // a socket's path must be short
	socket, err := net.Listen("unix", "socket")
	require.NoError(t, err)
	defer socket.Close() //nolint:errcheck // it was never used
	_, err = db.Backup(t.Context(), target, nil)
	require.ErrorContains(t, err, filepath.Join("c", "socket"))
	assert.Empty(t, files(t, target))
}

func TestNoLinkLeadsACopyIntoTheStore(t *testing.T) {
	db, dir := newStore(t)
	alias, otherDisk := filepath.Join(t.TempDir(), "alias"), t.TempDir()
	crashtest.Symlink(t, dir, alias)
	crashtest.Symlink(t, otherDisk, filepath.Join(dir, "c"))
	for _, folder := range []string{alias, otherDisk} {
		_, err := db.Backup(t.Context(), filepath.Join(folder, "backup"), nil)
		assert.ErrorContains(t, err, "lies in the store")
	}
}

func TestTheLongestKeysThatAreAlsoFoldersOpenAndExport(t *testing.T) {
	for _, size := range []int{1017, 1018, 1020, 1022} {
		db, _ := newStore(t)
		key := strings.Repeat(strings.Repeat("x", 199)+"/", 5) + strings.Repeat("y", size-1000)
		put(t, db, key, "own")
		put(t, db, key+"/z", "child")
		own := key + "/" + persist.OwnValueFile
		require.NoError(t, fstest.TestFS(db.FS("c"), own, key+"/z"), size)
		out := t.TempDir()
		_, err := db.Export(t.Context(), persist.Query{Class: "c"}, out, nil)
		require.NoError(t, err)
		assert.Equal(t, map[string]string{own: "own", key + "/z": "child"}, files(t, out))
	}
}

func TestAnInvalidClassIsNoMissingFile(t *testing.T) {
	db, _ := newStore(t)
	_, err := db.FS("a/b").Open("k")
	require.ErrorIs(t, err, persist.ErrInvalidKey)
	assert.NotErrorIs(t, err, fs.ErrNotExist)
}
