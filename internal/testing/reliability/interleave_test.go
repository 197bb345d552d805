package reliability

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/persist"
)

// atEveryCall repeats a test with a match for the first call, the second, and so
// on, until it reports that the call was not reached. Each has a clock of its
// own, so no background work gets in the way.
func atEveryCall(t *testing.T, test func(t *testing.T, nth func(simfs.Call) bool) (reached bool)) {
	t.Helper()
	n := 0
	defer func() {
		if t.Failed() {
			t.Logf("at call %d", n)
		}
	}()
	stride := int(1 / share(1))
	for reached := true; reached; n += stride {
		synctest.Test(t, func(t *testing.T) { reached = test(t, crashtest.Nth(n)) })
	}
	require.Greater(t, n, 2, "the operation made hardly any calls")
}

// operations are what one process is in the middle of while others go on. Each
// starts from x and y both holding "1", with an older version of x, a deleted
// key and unretired records.
var operations = map[string]func(*app) error{
	"batch": func(a *app) error { return a.putBoth("2") },
	"update": func(a *app) error {
		return write{by(update, "a/other", "u", large)}.perform(background, a.DB)
	},
	"gc": func(a *app) error {
		_, err := a.GC(background)
		return err
	},
	"close": func(a *app) error { return a.Close() },
}

func (a *app) putBoth(value string) error {
	var b persist.Batch
	b.Store("a", "x", value)
	b.Store("a", "d/y", value)
	_, err := a.Commit(background, &b)
	return err
}

// both returns the one value that x and y hold.
func (a *app) both() string {
	a.t.Helper()
	values := a.get("x", "d/y", "dead")
	require.Equal(a.t, []string{values[0], values[0], ""}, values)
	return values[0]
}

func lived(t *testing.T) *app {
	a := launch(t, simfs.New(ext4), persist.Options{NoGC: true})
	a.ok(a.putBoth("0"))
	a.put("dead", "value")
	a.ok(a.Checkpoint(background))
	a.ok(a.putBoth("1"))
	a.del("dead")
	return a
}

// whileStopped runs a test with a process stopped at each call of each operation.
func whileStopped(t *testing.T, test func(t *testing.T, stopped, other *app, finish func() error)) {
	for name, op := range operations {
		t.Run(name, func(t *testing.T) {
			atEveryCall(t, func(t *testing.T, nth func(simfs.Call) bool) bool {
				stopped := lived(t)
				other := launch(t, stopped.disk, persist.Options{NoGC: true})
				reached, finish := stopped.trap(nth).Run(func() error { return op(stopped) })
				defer finish() //nolint:errcheck // the test has asked if it cares
				test(t, stopped, other, finish)
				return reached
			})
		})
	}
}

func TestReadsWaitForNobodyAndShowOnlyWhatIsDurable(t *testing.T) {
	whileStopped(t, func(t *testing.T, stopped, other *app, finish func() error) {
		for _, reader := range []*app{other, launch(t, other.disk, persist.Options{ReadOnly: true})} {
			seen := reader.both()
			require.GreaterOrEqual(t, reader.afterCut(0).both(), seen)
		}
		stopped.ok(finish())
	})
}

func TestGCWaitsForNobody(t *testing.T) {
	whileStopped(t, func(_ *testing.T, stopped, other *app, finish func() error) {
		other.gc()
		stopped.ok(finish())
		require.Equal(other.t, other.both(), other.afterCut(1).both())
	})
}

func TestEveryWaitHonoursItsContext(t *testing.T) {
	whileStopped(t, func(t *testing.T, stopped, other *app, finish func() error) {
		for _, wait := range []func(context.Context) error{
			other.Checkpoint,
			func(ctx context.Context) error {
				return write{by(create, "a/x", "refused", small)}.perform(ctx, other.DB)
			},
			func(ctx context.Context) error {
				_, err := other.FetchLatest(ctx, "a", "other")
				return err
			},
		} {
			ctx, cancel := context.WithTimeout(background, 5*time.Millisecond)
			if _, err := resultOf(wait(ctx)); err != nil {
				require.ErrorIs(t, err, context.DeadlineExceeded)
			}
			cancel()
		}
		stopped.ok(finish())
	})
}

func TestAKilledProcessBlocksNobodyAndSplitsNothing(t *testing.T) {
	whileStopped(t, func(t *testing.T, stopped, other *app, _ func() error) {
		stopped.proc.Kill()
		seen := other.both()
		other.ok(write{by(update, "a/other", "next", small)}.perform(background, other.DB))
		settled := other.both()
		require.GreaterOrEqual(t, settled, seen)
		require.Equal(t, settled, other.afterCut(0).both())
		other.gc()
		for seed := range uint64(crashtest.Scale(simfs.FixedCuts, 40)) {
			require.Equal(t, settled, other.afterCut(seed).both())
		}
		require.Len(t, other.files().names(), 6, "two folders, three values and a lock file")
	})
}

// Seen in loonfs#401, where a reader lost the version that it had found.
func TestAReaderIsNeverMisledByGC(t *testing.T) {
	reads := map[string]func(*app) ([]persist.Object, error){
		"fetch":  func(a *app) ([]persist.Object, error) { return a.Fetch(background, "a", "d/y", "dead", "x") },
		"prefix": func(a *app) ([]persist.Object, error) { return a.FetchPrefix(background, "a", "") },
	}
	meddlers := map[string]func(*app){
		"only collects": func(a *app) { a.gc() },
		"overwrites":    func(a *app) { a.ok(a.putBoth("2")); a.gc() },
		"outruns the reader": func(a *app) {
			for range 4 {
				a.ok(a.putBoth("2"))
				a.gc()
			}
		},
	}
	for name, read := range reads {
		for how, meddle := range meddlers {
			t.Run(name+" while another "+how, func(t *testing.T) {
				atEveryCall(t, func(t *testing.T, nth func(simfs.Call) bool) bool {
					writer := lived(t)
					writer.put("z", "")
					writer.del("z")
					reader := launch(t, writer.disk, persist.Options{ReadOnly: true})
					var got []persist.Object
					reached, finish := reader.trap(nth).Run(func() (err error) {
						got, err = read(reader)
						return err
					})
					meddle(writer)
					reader.ok(finish())
					got = slices.DeleteFunc(got, func(o persist.Object) bool { return !o.Exists() })
					require.Len(t, got, 2)
					require.Equal(t, got[0].Data, got[1].Data)
					require.Contains(t, []string{"1", "2"}, string(got[0].Data))
					require.Equal(t, writer.both(), reader.both())
					return reached
				})
			})
		}
	}
}

func TestAListingNeverBringsBackADeletedValue(t *testing.T) {
	a := launch(t, simfs.New(ext4), persist.Options{NoGC: true})
	a.put("k", "deleted")
	a.del("k")
	reader := a.another()
	// A search, since a read would find the file gone and put the listing right.
	var found []persist.Version
	finish := reader.stopIn(func() error {
		for v, err := range reader.Search(background, persist.Query{Class: "a"}) {
			found = append(found, v)
			if err != nil {
				return err
			}
		}
		return nil
	}, on(simfs.ListMore, "/a"))
	a.gc()
	require.NoError(t, finish())
	require.Empty(t, found)
}

func TestARenameTakesAlongAWriteThatLandsMeanwhile(t *testing.T) {
	atEveryCall(t, func(t *testing.T, nth func(simfs.Call) bool) bool {
		a := newApp(t)
		a.put("from", "old")
		other := a.another()
		reached, finish := a.trap(nth).Run(func() error { return write{move("a/from", "a/to")}.perform(background, a.DB) })
		landed := make(chan error)
		go func() { landed <- other.storing("from", "new")() }()
		synctest.Wait()
		a.ok(errors.Join(finish(), <-landed))
		require.Contains(t, [][]string{{"", "new"}, {"new", "old"}}, a.get("from", "to"))
		return reached
	})
}

func TestOpenersTakeTurnsAndRecoveryCountsOnlyWhenFinished(t *testing.T) {
	var crashed *simfs.Disk
	synctest.Test(t, func(t *testing.T) { crashed = lived(t).disk.Cut(0) })
	atEveryCall(t, func(t *testing.T, nth func(simfs.Call) bool) bool {
		first := attach(t, crashed.Snapshot(nil))
		reached, finish := first.trap(nth).Run(func() (err error) {
			first.DB, err = persist.Open(first.dir, &persist.Options{Logger: quiet})
			return err
		})
		reader := launch(t, first.disk, persist.Options{ReadOnly: true})
		require.Equal(t, "1", reader.both())

		second, opened := attach(t, first.disk), make(chan error)
		go func() {
			var err error
			second.DB, err = persist.Open(second.dir, &persist.Options{Logger: quiet})
			opened <- err
		}()
		synctest.Wait()
		first.proc.Kill()
		second.ok(<-opened)
		require.Equal(t, "1", second.both())
		second.ok(second.putBoth("2"))
		require.Equal(t, "2", reader.both())
		require.Equal(t, "2", second.afterCut(0).both())
		second.ok(second.Close())
		if finish() == nil {
			_ = first.Close() // only to end its goroutines
		}
		return reached
	})
}
