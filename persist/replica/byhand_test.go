package replica_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/replica"
)

// pair returns two stores that agree on the keys c/1 to c/5.
func pair(t *testing.T) (a, b *box) {
	a, b = newBox(t), newBox(t)
	for i := range 5 {
		a.put(fmt.Sprint("c/", i+1), "v")
	}
	a.sync(b)
	return a, b
}

// copyTree is "cp -r" of a closed store's folder. It first lets the file system's clock move on.
func copyTree(t *testing.T, from, to string) {
	time.Sleep(20 * time.Millisecond)
	require.NoError(t, os.RemoveAll(to))
	require.NoError(t, os.CopyFS(to, os.DirFS(from)))
}

func TestChangesByHandTravel(t *testing.T) {
	a, b := pair(t)
	a.edit("c/1", "edited")
	require.NoError(t, os.Remove(a.path("c/2")))
	require.NoError(t, os.WriteFile(filepath.Join(a.dir, "c", "new.20270101T000000_000000000Z.md"), []byte("added"), 0o600))
	a.sync(b)
	assert.Equal(t, values{"c/1": "edited", "c/3": "v", "c/4": "v", "c/5": "v", "c/new": "added"}, b.values())

	b.put("c/1", "over the edit")
	a.sync(b)
	assert.Equal(t, "over the edit", a.get("c/1"))
	assert.Empty(t, a.conflicts())
}

func TestAnEditThatWasSyncedSurvivesAPowerCut(t *testing.T) {
	a, b := simBox(t), simBox(t)
	a.put("c/k", "old")
	a.gc()
	f, err := a.fs.OpenRW(a.path("c/k"))
	require.NoError(t, err)
	_, err = f.WriteAt([]byte("new"), 0)
	require.NoError(t, errors.Join(err, f.SetModTime(time.Now().Add(time.Hour)), f.Close()))
	a.sync(b)
	for seed := range uint64(8) {
		simulatedBox(t, a.disk.Cut(seed)).sync(b)
		assert.Equal(t, "new", b.get("c/k"))
	}
}

func TestAnEmptiedStoreOrClassDeletesNothingAndIsFilledAgain(t *testing.T) {
	for _, lost := range []string{"", "c", "c/[1-5]*", "c/[1-4]*", "[c.]*"} {
		t.Run(lost, func(t *testing.T) {
			a, b := pair(t)
			a.offline(func() {
				paths, err := filepath.Glob(filepath.Join(a.dir, lost))
				require.NoError(t, err)
				for _, path := range paths {
					require.NoError(t, os.RemoveAll(path))
				}
			})
			a.put("c/new", "v")
			a.sync(b)
			assert.Len(t, b.values(), 6)
			assert.Equal(t, b.values(), a.values())
		})
	}
}

func TestAKeyThatIsWrittenAnewInAnEmptiedClassIsInConflict(t *testing.T) {
	for _, names := range [][]string{{"c/counter"}, {"c/counter", "c/other"}} {
		a, b := simBox(t), simBox(t)
		a.putAll("500", names...)
		a.sync(b)
		a.offline(func() { a.removeAll(filepath.Join(a.dir, "c")) })
		a.put("c/counter", "1")
		a.sync(b)
		assert.Equal(t, []string{"c/counter=500"}, b.losers())
		assert.Len(t, b.values(), len(names))
	}
}

func TestAKeyThatIsWrittenAgainInACopyOfTheStoreIsInNoConflict(t *testing.T) {
	a, b := newBox(t), newBox(t)
	a.put("pages/k", "old")
	a.sync(b)
	require.NoError(t, a.Close())
	dir := filepath.Join(t.TempDir(), "copy")
	copyTree(t, a.dir, dir)
	copyTree(t, filepath.Join(a.dir, "pages"), filepath.Join(dir, "pages"))
	clone := boxAt(t, dir)
	clone.put("pages/k", "new")
	assert.Equal(t, replica.Counts{Stored: 1, Bytes: 3}, clone.sync(b).Sent)
}

func TestARestoredStoreOrClassUndoesNothingAndItsNewWritesArrive(t *testing.T) {
	for _, restored := range []string{"", "c", "fsjournal.sync"} {
		t.Run(restored, func(t *testing.T) {
			a, b := pair(t)
			backup := filepath.Join(t.TempDir(), "backup")
			a.offline(func() { copyTree(t, filepath.Join(a.dir, restored), backup) })
			a.put("c/1", "newer")
			a.put("c/6", "v")
			a.sync(b)
			a.put("other/k", "v")
			a.sync(b)

			a.offline(func() { copyTree(t, backup, filepath.Join(a.dir, restored)) })
			a.put("c/7", "after the restore")
			a.sync(b)
			assert.Equal(t, b.values(), a.values())
			assert.Len(t, b.values(), 8)
			assert.Equal(t, "newer", b.get("c/1"))
		})
	}
}

func TestClonesThatChangeOneKeyAreInConflict(t *testing.T) {
	a, b := simBox(t), simBox(t)
	a.put("c/k", "base")
	a.sync(b)
	clone := simulatedBox(t, a.disk.Cut(0))
	clone.put("c/k", "clone")
	for i := range 3 {
		a.put("c/k", fmt.Sprint("original ", i))
		a.sync(b)
	}
	clone.sync(b)
	assert.Equal(t, "original 2", clone.get("c/k"))
	assert.Equal(t, []string{"c/k=clone"}, b.losers())
}

func TestAStoreThatLosesItsStateKeepsItsNewerValues(t *testing.T) {
	a, b := pair(t)
	a.put("c/1", "newer")
	a.offline(func() { a.removeAll(filepath.Join(a.dir, "fsjournal.sync")) })
	a.sync(b)
	assert.Equal(t, "newer", a.get("c/1"))
	assert.Equal(t, a.values(), b.values())
	assert.Equal(t, []string{"c/1=v"}, b.losers())
}

func TestDeletesArriveThoughTheChangeLogIsGone(t *testing.T) {
	a, b := pair(t)
	for i := range 4 {
		a.del(fmt.Sprint("c/", i+1))
	}
	a.gc()
	a.offline(func() { a.removeAll(filepath.Join(a.dir, ".fsjournal", "changes")) })
	a.sync(b)
	assert.Equal(t, values{"c/5": "v"}, b.values())
}

func TestAClassOnADiskThatIsNotMountedIsAnError(t *testing.T) {
	a, b := pair(t)
	class, disk := filepath.Join(a.dir, "c"), filepath.Join(t.TempDir(), "disk")
	a.offline(func() {
		require.NoError(t, os.Rename(class, disk+".away"))
		crashtest.Symlink(t, disk, class)
	})
	for _, caller := range [][2]*box{{a, b}, {b, a}} {
		_, err := caller[0].trySync(caller[1], nil, everything, new(link))
		require.ErrorContains(t, err, "mount the disk")
	}
	require.NoError(t, os.Rename(disk+".away", disk))
	assert.Equal(t, replica.Report{}, a.sync(b))
	assert.Len(t, b.values(), 5)
}

// rot changes a file's first byte, and keeps its size and time.
func (b *box) rot(path string) (mend func()) {
	flip := func() {
		b.offline(func() {
			f, err := b.fs.OpenRW(path)
			b.ok(err)
			info, err := f.Stat()
			b.ok(err)
			first := make([]byte, 1)
			_, readErr := f.ReadAt(first, 0)
			_, err = f.WriteAt([]byte{first[0] ^ 1}, 0)
			b.ok(errors.Join(readErr, err, f.SetModTime(time.Unix(0, info.ModTime)), f.Close()))
		})
	}
	rest := strings.TrimPrefix(path, b.dir)
	flip()
	return func() {
		path = b.dir + rest
		flip()
	}
}

func TestDamageDoesNotTravel(t *testing.T) {
	for name, noAttrs := range map[string]bool{"before the first scan": false, "without checksums": true} {
		t.Run(name, func(t *testing.T) {
			a, b := simulatedBox(t, simfs.New(simfs.Options{NoAttrs: noAttrs})), simBox(t)
			a.put("c/k", "old")
			a.sync(b)
			a.put("c/k", "new")
			a.put("c/sound", "v")
			if noAttrs {
				a.sync(simBox(t))
			}
			mend := a.rot(a.path("c/k"))
			_, err := a.trySync(b, nil, everything, new(link))
			require.ErrorIs(t, err, persist.ErrDamaged)
			assert.Equal(t, values{"c/k": "old", "c/sound": "v"}, b.values())

			mend()
			a.sync(b)
			assert.Equal(t, "new", b.get("c/k"))
			assert.Empty(t, b.conflicts())
		})
	}
}

func TestADamagedStateIsAnErrorThatSaysWhatToDo(t *testing.T) {
	a, b := pair(t)
	a.rot(a.path("fsjournal.sync/state/000000000001"))
	_, err := a.trySync(b, nil, everything, new(link))
	require.ErrorIs(t, err, persist.ErrDamaged)
	require.ErrorContains(t, err, "remove "+filepath.Join(a.dir, "fsjournal.sync"))
	a.offline(func() { a.removeAll(filepath.Join(a.dir, "fsjournal.sync")) })
	assert.Equal(t, replica.Report{}, a.sync(b))
}

// mentions returns the files whose names or contents have a text.
func (b *box) mentions(text string) (paths []string) {
	b.ok(filepath.WalkDir(b.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		if strings.Contains(path+string(data), text) {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

func TestAPurgeTravelsAndLeavesNoNameOrValue(t *testing.T) {
	a, b, c := newBox(t), newBox(t), newBox(t)
	for _, store := range []*box{a, b, c} {
		require.NoError(t, store.SetRetention(t.Context(), "users", persist.Retention{All: true}))
	}
	a.putAll("secret one", "users/secret-live", "users/secret-deleted", "users/secret-before", "users/again")
	b.put("users/secret-live", "secret two")
	meet(a, b, c)
	require.Len(t, c.conflicts(), 1)
	a.del("users/secret-deleted")
	_, err := a.Rename(t.Context(), "users", "secret-before", "secret-after")
	require.NoError(t, err)
	meet(a, b, c)

	require.NoError(t, a.Purge(t.Context(), "users", "secret-live", "secret-deleted", "secret-after", "again"))
	assert.Empty(t, a.mentions("secret"), "before any sync")
	a.put("users/again", "harmless")
	a.sync(b)
	b.sync(c)
	for _, store := range []*box{a, b, c} {
		assert.Empty(t, store.mentions("secret"))
		assert.Equal(t, values{"users/again": "harmless"}, store.values())
	}
}

func TestTheStateStaysInFewFiles(t *testing.T) {
	a, b := simBox(t), simBox(t)
	for i := range 60 {
		a.put(fmt.Sprint("c/", i), "v")
		a.sync(b)
	}
	for _, store := range []*box{a, b} {
		stats, err := store.Stats(t.Context())
		require.NoError(t, err)
		assert.Less(t, stats[1].Versions, 45, stats[1].Class)
		store.offline(func() {})
	}
	a.del("c/0")
	assert.Equal(t, replica.Report{Sent: replica.Counts{Deleted: 1}}, a.sync(b))
}
