package reliability

import (
	"fmt"
	"io"
	"io/fs"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
)

var later = persist.Deferred()

func (a *app) reader() *app { return launch(a.t, a.disk, persist.Options{ReadOnly: true}) }

func (a *app) delLater(key string) {
	a.t.Helper()
	_, err := a.Delete(background, "a", key, later)
	a.ok(err)
}

// filed returns the content of every version in the class, in the order of their names.
func (a *app) filed() (contents []string) {
	a.t.Helper()
	files := a.files()
	for _, name := range files.names() {
		if !strings.HasSuffix(name, "/") && !strings.HasSuffix(name, ".lock") {
			contents = append(contents, files[name])
		}
	}
	return contents
}

func (a *app) history(key string) (versions []persist.Version) {
	a.t.Helper()
	for v, err := range a.History(background, "a", key) {
		a.ok(err)
		versions = append(versions, v)
	}
	return versions
}

// countNamed counts the files that the process names from now on.
func (a *app) countNamed() *atomic.Int64 {
	var named atomic.Int64
	a.proc.SetHook(func(c simfs.Call) error {
		if on(simfs.Link, "/a/")(c) {
			named.Add(1)
		}
		return nil
	})
	return &named
}

func TestADeferredWriteIsVisibleInEveryWayBeforeItHasAFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t)
		early := a.reader()
		require.Empty(t, early.keys())
		v := a.put("d/k", "value", later)
		require.Empty(t, a.filed())

		for i, p := range []*app{a, early, a.reader(), a.another()} {
			p.expect("d/k", "value")
			require.Equal(t, []string{"d/k"}, p.keys())
			require.Equal(t, []persist.Version{v}, p.history("d/k"))

			stream, err := p.Open(background, "a", "d/k")
			a.ok(err)
			data, err := io.ReadAll(stream)
			a.ok(err)
			a.ok(stream.Close())
			require.Equal(t, "value", string(data))

			data, err = fs.ReadFile(p.FS("a"), "d/k")
			a.ok(err)
			require.Equal(t, "value", string(data))

			backup := p.proc.Path(fmt.Sprint("backup", i))
			_, err = p.Backup(background, backup, nil)
			a.ok(err)
			copied, err := readTree(backup, metaFolder)
			a.ok(err)
			require.Len(t, copied.holding("value"), 1)

			for set, err := range p.Changes(background, persist.Cursor{}, persist.ChangeQuery{Class: "a"}) {
				a.ok(err)
				require.Len(t, set.Changes, 1)
				require.Equal(t, v, set.Changes[0].Version)
				break
			}
		}
		findings, err := persist.Check(background, a.dir, nil)
		a.ok(err)
		require.Empty(t, findings)
		require.Empty(t, a.filed())
		a.afterCut(0).expect("d/k", "value")
	})
}

func TestADeferredFileFollowsWithinASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t)
		for i := range 30 {
			value := fmt.Sprint("value ", i, ".")
			a.put(fmt.Sprint("k", i), value, later)
			idle(time.Second)
			require.Len(t, a.files().holding(value), 1)
			idle(time.Duration(i) * 37 * time.Millisecond)
		}
	})
}

func TestDeferredGarbageNeverGetsAFile(t *testing.T) {
	for name, c := range map[string]struct {
		retention persist.Retention
		filed     []string
	}{
		"newest": {persist.Retention{}, []string{"3"}},
		"two":    {persist.Retention{Versions: 2}, []string{"x", "", "2", "3"}},
		"recent": {persist.Retention{For: time.Hour}, []string{"x", "", "1", "2", "3"}},
		"all":    {persist.Retention{All: true}, []string{"x", "", "1", "2", "3"}},
	} {
		timeless(t, name, func(t *testing.T) {
			a := newApp(t)
			a.ok(a.SetRetention(background, "a", c.retention))
			other, named := a.reader(), a.countNamed()
			first := a.put("k", "1", later)
			a.put("k", "2", later)
			a.put("k", "3", later)
			a.put("d/brief", "x", later)
			require.Len(t, other.keys(), 2)
			a.delLater("d/brief")
			a.ok(a.Checkpoint(background))

			require.Equal(t, c.filed, a.filed())
			require.EqualValues(t, len(c.filed), named.Load())
			require.Equal(t, len(c.filed) > 1, a.files().has("a/d/"))
			for _, p := range []*app{a, other} {
				require.Equal(t, []string{"k"}, p.keys())
				require.Len(t, append(p.history("k"), p.history("d/brief")...), len(c.filed))
				if o, err := p.GetAt(background, "a", "k", first.Time); len(c.filed) < 5 {
					require.ErrorIs(t, err, persist.ErrCollected)
				} else {
					require.Equal(t, "1", o.String())
				}
			}
		})
	}
}

func TestTheFolderKeepsAnOldFileUntilTheDeferredOneExists(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t)
		person := attach(t, a.disk)
		a.put("k", "first")
		a.proc.SetHook(func(c simfs.Call) error {
			if c.Op.Changes() && !person.files().has("a/k.") {
				t.Errorf("the key has no file before %v", c)
			}
			return nil
		})
		for i := range 60 {
			a.put("k", fmt.Sprint(i), later)
			idle(110 * time.Millisecond)
		}
		a.ok(a.Close())
		require.Equal(t, []string{"59"}, person.filed())
	})
}

func TestAViewKeepsTheDeferredVersionThatItSees(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t)
		a.put("k", "seen", later)
		a.ok(a.reader().View(background, func(tx *persist.Tx) error {
			a.put("k", "later", later)
			a.gc()
			o, err := tx.Get(background, "a", "k")
			require.Equal(t, "seen", o.String())
			return err
		}))
	})
}

func TestAnotherWriterMakesTheDeferredFilesOfADeadOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t)
		survivor := launch(t, a.disk, persist.Options{NoGC: true})
		a.put("k", "value", later)
		a.proc.Kill()
		idle(time.Second)
		require.Equal(t, []string{"value"}, survivor.filed())
	})
}

func TestRecoveryMakesNoFileOfDeferredGarbage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t)
		for i := range 10 {
			a.put("k", fmt.Sprint(i), later)
		}
		next := attach(t, a.disk.Cut(0))
		named := next.countNamed()
		next.DB = openAt(t, next.dir, persist.Options{NoGC: true})
		require.Equal(t, []string{"9"}, next.filed())
		require.EqualValues(t, 1, named.Load())
	})
}

func TestAnEditOfAFileThatADeferredWriteHasReplacedGoesAside(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t)
		old := a.put("k", "old")
		idle(3 * time.Second)
		a.put("k", "skipped", later)
		idle(100 * time.Millisecond)
		a.ok(writeByHand(a.Path(old), "edit"))
		idle(100 * time.Millisecond)
		a.put("k", "new", later)
		a.gc()
		require.Equal(t, []string{"new"}, a.filed())
		all, err := readTree(a.dir + "/" + metaFolder + "/aside")
		a.ok(err)
		require.Len(t, all.holding("edit"), 1)
	})
}

func TestAFullDiskRefusesADeferredWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t)
		a.put("k", "old", later)
		idle(time.Second)
		a.fill()
		err := a.storing("k", "new", later)()
		require.True(t, vfs.IsFull(err), "the write gave %v", err)
		require.NotErrorIs(t, err, persist.ErrUnknownOutcome)
		a.expect("k", "old")
	})
}

// The disk fills up between many deferred writes and their files.
func TestDeletesMakeRoomForDeferredFiles(t *testing.T) {
	value := strings.Repeat("v", 3000)
	for name, restart := range map[string]func(*app) *app{
		"open":   func(a *app) *app { return a },
		"closed": func(a *app) *app { require.True(a.t, vfs.IsFull(a.Close())); return a.another() },
		"killed": func(a *app) *app { a.proc.Kill(); return a.another() },
	} {
		for _, purge := range []bool{false, true} {
			timeless(t, fmt.Sprint(name, " purge ", purge), func(t *testing.T) {
				a := newApp(t)
				a.put("bulky", strings.Repeat("x", 2<<20))
				a.put("small", "x")
				var b persist.Batch
				for i := range 200 {
					b.Store("a", fmt.Sprint("d/", i), value, later)
				}
				_, err := a.Commit(background, &b)
				a.ok(err)
				early := a.reader()
				a.fill()
				idle(6 * time.Second)
				require.True(t, vfs.IsFull(a.storing("refused", value, later)()))

				a = restart(a)
				a.del("small")
				a = restart(a)
				for _, p := range []*app{a, early, a.reader()} {
					require.Len(t, p.keys(), 201)
					p.expect("d/199", value)
				}
				if purge {
					a.ok(a.Purge(background, "a", "bulky"))
				} else {
					a.delLater("bulky")
					a.gc()
				}
				require.Len(t, a.files().holding(value), 200)
				a.put("again", "x", later)
				early.expect("again", "x")
				a.ok(a.Close())
			})
		}
	}
}

func TestWritesMakeTheirOwnFilesWhileDeferredOnesAreLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t)
		paused := a.another()
		a.put("first", "1", later)
		finish := paused.stopIn(func() error { return paused.Checkpoint(background) }, on(simfs.Link, "/a/first."))
		time.Sleep(3 * time.Second)
		a.put("second", "2", later)
		require.Equal(t, []string{"2"}, a.filed())
		a.ok(finish())
	})
}

func TestATableCanDeferItsWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t)
		table, err := persist.NewTable(a.DB, &persist.TableOptions[string]{Class: "a", Deferred: true, Index: strings.ToUpper})
		a.ok(err)
		for _, key := range []string{"k", "gone"} {
			_, err = table.Store(background, key, key)
			a.ok(err)
		}
		_, err = table.Update(background, "k", func(old string, _ bool) (string, error) { return old + "2", nil })
		a.ok(err)
		_, err = table.Delete(background, "gone")
		a.ok(err)
		row, err := table.Lookup(background, "K2")
		a.ok(err)
		require.Equal(t, "k", row.Key)
		require.Empty(t, a.filed())
		a.ok(a.Close())
		require.Len(t, attach(t, a.disk).filed(), 1)
	})
}

// None of these writers lives long enough for its background work, and none is the last.
func TestDeferredFilesFollowWhileShortWritersOverlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := launch(t, simfs.New(ext4), persist.Options{NoGC: true})
		a.put("k", "value", later)
		for range 4 {
			idle(300 * time.Millisecond)
			next := launch(t, a.disk, persist.Options{NoGC: true})
			a.ok(a.Close())
			a = next
		}
		require.Equal(t, []string{"value"}, a.filed())
	})
}

func TestPathMakesTheDeferredFileThatItNames(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t)
		v := a.put("k", "value", later)
		require.Empty(t, a.filed())
		content, err := vfs.ReadFile(a.proc, a.Path(v))
		a.ok(err)
		require.Equal(t, "value", string(content))
	})
}
