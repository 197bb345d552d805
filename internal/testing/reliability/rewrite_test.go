package reliability

import (
	"io"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
)

var lostValue = strings.Repeat("committed ", 20)

// loseFile starts an app whose disk has failed to write the file of the key "k".
func loseFile(t *testing.T, opts simfs.Options) (*app, persist.Version) {
	a := launch(t, simfs.New(opts), persist.Options{NoGC: true, CacheSize: -1})
	v := a.put("k", lostValue)
	a.disk.LoseWrites()
	a.disk.Evict()
	return a, v
}

func onBothDisks(t *testing.T, test func(*testing.T, simfs.Options)) {
	timeless(t, "ext4", func(t *testing.T) { test(t, ext4) })
	timeless(t, "exFAT", func(t *testing.T) { test(t, exFAT) })
}

func TestAPowerCutWhileALostFileIsRewrittenLosesNothing(t *testing.T) {
	onBothDisks(t, func(t *testing.T, opts simfs.Options) {
		for _, streaming := range []bool{false, true} {
			a, _ := loseFile(t, opts)
			if streaming {
				_, err := a.Open(background, "a", "k")
				a.ok(err)
			}
			var cuts []*simfs.Disk
			a.proc.SetHook(func(c simfs.Call) error {
				for seed := uint64(0); seed < 32 && (c.Op.Changes() || c.Op.Flushes()) && !strings.Contains(c.Path, metaFolder); seed++ {
					cuts = append(cuts, a.disk.Cut(seed))
				}
				return nil
			})
			a.ok(a.Checkpoint(background))
			a.proc.SetHook(nil)
			require.NotEmpty(t, cuts)
			for _, cut := range cuts {
				b := launch(t, cut, persist.Options{})
				b.expect("k", lostValue)
				b.ok(b.Close())
			}
		}
	})
}

func TestAStreamOfALostFileOutlivesTheCheckpointThatReplacesIt(t *testing.T) {
	onBothDisks(t, func(t *testing.T, opts simfs.Options) {
		a, _ := loseFile(t, opts)
		stream, err := a.Open(background, "a", "k")
		a.ok(err)
		a.ok(a.Checkpoint(background))
		data, err := io.ReadAll(stream)
		a.ok(err)
		require.Equal(t, lostValue, string(data))
	})
}

func TestAReaderThatHasOnlyOpenedALostFileTakesItsReplacement(t *testing.T) {
	onBothDisks(t, func(t *testing.T, opts simfs.Options) {
		a, v := loseFile(t, opts)
		reader := launch(t, a.disk, persist.Options{ReadOnly: true})
		var got persist.Object
		finish := reader.stopIn(func() (err error) {
			got, err = reader.Get(background, "a", "k")
			return err
		}, on(simfs.TryLock, filepath.Base(a.Path(v))))
		a.ok(a.Checkpoint(background))
		a.ok(finish())
		require.Equal(t, lostValue, string(got.Data))
	})
}

func TestAFollowerNeverMissesAFileThatRecoveryRewrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t)
		a.put("k", "value")
		reader := launch(t, a.disk, persist.Options{ReadOnly: true, CacheSize: -1})
		a.proc.Kill()
		next := attach(t, a.disk)
		next.proc.SetHook(func(simfs.Call) error {
			reader.expect("k", "value")
			return nil
		})
		openAt(t, next.dir, persist.Options{})
		next.proc.SetHook(nil)
	})
}

func TestRecoveryRewritesFilesOnAFullDiskWithoutAReserve(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t)
		value := strings.Repeat("x", 8*simfs.BlockSize)
		a.put("k", value)
		crashed := attach(t, a.disk.Snapshot(nil))
		crashed.ok(vfs.RemoveTree(crashed.proc, filepath.Join(crashed.dir, metaFolder, "reserve")))
		crashed.disk.SetCapacity(crashed.disk.Used() + 4*simfs.BlockSize)
		crashed.another().expect("k", value)
	})
}
