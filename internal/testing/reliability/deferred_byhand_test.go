package reliability

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
)

func TestRemovingAFolderUndoesNoWriteWhoseFileIsStillToCome(t *testing.T) {
	for _, folder := range []string{"a", "a/d"} {
		timeless(t, folder, func(t *testing.T) {
			a := newApp(t)
			for _, key := range []string{"d/removed", "d/rewritten", "d/deleted"} {
				a.put(key, "old")
			}
			a.ok(a.Checkpoint(background))
			reader := a.reader()
			idle(2 * time.Second) // by then both watch the folders
			for _, key := range []string{"d/rewritten", "d/e/new", "d/deleted"} {
				a.put(key, "new", later)
			}
			a.delLater("d/deleted")
			require.Len(t, reader.keys(), 3)
			a.ok(vfs.RemoveTree(a.proc, filepath.Join(a.dir, folder)))
			want := []string{"d/e/new", "d/rewritten"}
			for _, wait := range []time.Duration{400 * time.Millisecond, 6 * time.Second} {
				idle(wait)
				for _, p := range []*app{a, reader, a.reader()} {
					require.Equal(t, want, p.keys())
					require.Equal(t, []string{"new", "new"}, p.get(want...))
				}
			}
			a.ok(a.Close())
			require.Equal(t, want, a.withoutLog().keys())
		})
	}
}

func TestAFileInAFoldersPlaceOnlyDelaysADeferredFile(t *testing.T) {
	for _, restart := range []bool{false, true} {
		timeless(t, fmt.Sprint("restart ", restart), func(t *testing.T) {
			a := newApp(t)
			a.put("d/k", "value", later)
			obstacle := filepath.Join(a.dir, "a", "d")
			a.ok(a.proc.RemoveDir(obstacle))
			a.ok(writeByHand(obstacle, "a person's"))
			idle(6 * time.Second)
			a.expect("d/k", "value")
			a.put("other", "made at once", later)
			require.Len(t, a.files().holding("made at once"), 1)
			if restart {
				require.ErrorContains(t, a.Close(), "cannot make")
				findings, err := persist.Check(background, a.dir, nil)
				a.ok(err)
				require.Contains(t, fmt.Sprint(findings), "a committed write's file cannot be made")
				a.reader().expect("d/k", "value")
			}
			a.ok(a.proc.Remove(obstacle))
			if restart {
				a = a.another()
			}
			idle(time.Second)
			require.Equal(t, []string{"value", "made at once"}, a.filed())
		})
	}
}

// A journal reports such a file, and GC must leave it for that.
func TestEntriesOfAnotherJournalStayWhileTheVersionAfterThemHasNoFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const key = "recent/000000000001"
		a := newApp(t)
		a.ok(a.SetRetention(background, "a", persist.Retention{Permanent: true}))
		a.put("recent/other", "makes the folder")
		idle(time.Millisecond)
		at := time.Now()
		copied := a.Path(persist.Version{Class: "a", Key: key, Time: at, Ext: "txt"})
		a.ok(writeByHand(copied, "1\ntheirs\n"))
		f, err := a.proc.OpenRW(copied)
		a.ok(err)
		a.ok(f.SetModTime(at))
		a.ok(f.Close())
		idle(1100 * time.Millisecond)
		a.put(key, "1\nours\n", later)
		a.put(key, "1\nours\nmore\n")

		paused := a.another()
		finish := paused.stopIn(func() error { return paused.Checkpoint(background) }, on(simfs.Stat, "/a/recent/0"))
		time.Sleep(1500 * time.Millisecond)
		a.ok(finish())
		a.gc()
		require.Len(t, a.files().holding("theirs"), 1)
	})
}

func TestAContinuousBackupFollowsDeferredWrites(t *testing.T) {
	for n := range uint64(crashtest.Scale(3, 100)) {
		timeless(t, fmt.Sprint(n), func(t *testing.T) {
			a, random := newApp(t), rand.New(rand.NewPCG(crashtest.Seed(), n))
			follower, keys := a.reader(), []string{"d/e/k", "d/k", "k"}
			folder, ended := follower.proc.Path("backup"), make(chan error)
			ctx, cancel := context.WithCancel(background)
			go func() {
				ended <- follower.FollowBackup(ctx, folder, &persist.FollowOptions{Interval: 200 * time.Millisecond, Report: func(_ time.Time, err error) {
					if err != nil {
						t.Error(err)
					}
				}})
			}()
			defer func() { cancel(); a.ok(<-ended) }()
			for step := range 25 {
				for range 1 + random.IntN(4) {
					if key := keys[random.IntN(len(keys))]; slices.Contains(a.keys(), key) && random.IntN(2) == 0 {
						a.delLater(key)
					} else {
						a.put(key, fmt.Sprint(random.Int()), later)
					}
					idle(time.Duration(random.IntN(150)) * time.Millisecond)
				}
				idle(250 * time.Millisecond)
				restored := attach(t, simfs.New(ext4))
				_, err := persist.Restore(background, folder, restored.dir, nil)
				a.ok(err)
				restored.DB = openAt(t, restored.dir, persist.Options{ReadOnly: true})
				require.Equal(t, a.get(keys...), restored.get(keys...), "at step %d", step)
				a.ok(restored.Close())
			}
		})
	}
}
