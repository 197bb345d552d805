package persist_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
)

// takeAway removes archives from the folder, and returns a function that puts them back. A bucket
// that the folder is copied to holds them all along.
func (f *followed) takeAway(paths []string) (putBack func()) {
	contents := map[string][]byte{}
	for _, path := range paths {
		data, err := vfs.ReadFile(f.vault, path)
		require.NoError(f.t, err)
		require.NoError(f.t, f.vault.Remove(path))
		contents[path] = data
	}
	return func() {
		for path, data := range contents {
			require.NoError(f.t, vfs.ReplaceFile(f.vault, path, data, vfs.Private))
		}
	}
}

func TestABackupThatStartedAgainIsNotHiddenByItsLostArchives(t *testing.T) {
	for name, c := range map[string]struct{ kept, back int }{"all lost": {0, 0}, "the last lost": {2, 0}, "all lost after pruning": {0, 3}} {
		t.Run(name, func(t *testing.T) {
			withFollowed(t, func(t *testing.T, f *followed) {
				stop := f.follow(persist.FollowOptions{})
				for _, value := range []string{"1", "2", "3", "4", "5"} {
					f.write("k", value)
				}
				require.NoError(t, stop())
				archives := f.archives(".tar")
				f.takeAway(archives[:c.back])
				putBack := f.takeAway(archives[c.kept+c.back:])
				pass(time.Hour)
				put(t, f.DB, "k", "new")
				restarted := f.now()
				require.NoError(t, f.follow(persist.FollowOptions{})())
				putBack()

				require.ErrorContains(t, errorOf(f.restore(latest)), restarted.UTC().Format(time.RFC3339Nano))
				f.holds(restarted, "k=new")
			})
		})
	}
}

func TestOnlyABackupsOwnArchivesArePruned(t *testing.T) {
	withFollowed(t, func(t *testing.T, f *followed) {
		stop := f.follow(persist.FollowOptions{})
		f.write("k", "of another backup")
		require.NoError(t, stop())
		theirs := f.archives(".tar")
		putBack := f.takeAway(theirs)

		f.follow(persist.FollowOptions{Keep: 5 * time.Second})
		putBack()
		lookalike := vfs.Join(f.folder, "0000000000-20270102T143605_123456789Z-AAAAAAAA.base.tar")
		overwrite(t, lookalike, 0, "a person's file")
		for range 20 {
			f.write("k", "later")
		}
		assert.Subset(t, f.archives(".tar"), append(theirs, lookalike))
		assert.Contains(t, f.logged(), filepath.Base(lookalike))
		assert.Less(t, len(f.archives(".tar")), 20)
		f.holds(latest, "k=later")
	})
}

func TestAFolderOfKeysMayTakeThePlaceOfAForeignFile(t *testing.T) {
	withFollowed(t, func(t *testing.T, f *followed) {
		put(t, f.DB, "k", "1")
		overwrite(t, f.box.Path("store/c/notes"), 0, "mine")
		f.follow(persist.FollowOptions{})
		require.NoError(t, f.box.Remove(f.box.Path("store/c/notes")))
		f.write("notes/d/k", "2")
		f.holds(latest, "k=1", "notes/d/k=2")
	})
}
