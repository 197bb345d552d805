package listing

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
)

var class = disk.Folder{Class: "c"}

// store is a directory with one class, as one process sees it.
type store struct {
	*disk.Dir
	t    *testing.T
	proc *simfs.Process // nil on the host
}

func storeAt(t *testing.T, root string, proc *simfs.Process) store {
	s := store{disk.At(root), t, proc}
	require.NoError(t, errors.Join(vfs.MkdirAll(s.FS, s.MetaPath(), s.Perm), vfs.MkdirAll(s.FS, s.FolderPath(class), s.Perm)))
	return s
}

func onDisk(t *testing.T, d *simfs.Disk) store {
	proc := d.Start(nil)
	t.Cleanup(proc.Exit)
	return storeAt(t, proc.Path("store"), proc)
}

func largeFolders() *simfs.Disk { return simfs.New(simfs.Options{LargeFolders: true}) }

func onHost(t *testing.T) store {
	s := storeAt(t, t.TempDir(), nil)
	tracker, err := s.FS.Track(s.Root)
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skip("this file system has no stored listings")
	}
	require.NoError(t, err)
	tracker.Close()
	return s
}

func (s store) path(leaf string, at int) string {
	return s.Path(disk.Version{Key: class.Key(leaf), Time: int64(at), Ext: "txt", TTL: time.Duration(at%3) * time.Hour})
}

func (s store) add(leaf string, at int) {
	require.NoError(s.t, vfs.Touch(s.FS, s.path(leaf, at), s.Perm))
}

// stat describes the class's folder as if it were large.
func (s store) stat() vfs.Info {
	info, err := s.StatFolder(class)
	require.NoError(s.t, err)
	info.Size = 4 * largeSize
	return info
}

type contents map[string][]Version

func (s store) listed() contents {
	all := contents{}
	require.NoError(s.t, s.List(class, func(e disk.Entry) {
		if e.Role == disk.Subfolder {
			all[e.Segment+"/"] = nil
		}
		if e.Role == disk.VersionFile {
			all[e.Segment] = append(all[e.Segment], Version{e.Time, e.Ext, e.TTL})
		}
	}))
	for _, versions := range all {
		slices.SortFunc(versions, func(a, b Version) int { return int(a.Time - b.Time) })
	}
	return all
}

func contentsOf(l *Listing) contents {
	all := contents{}
	l.Each("", false, func(name string, versions []Version) bool {
		all[name] = append([]Version(nil), versions...)
		return true
	})
	return all
}

// stored returns nil unless a reader would use the stored listing, and could read all of it.
func (s store) stored() contents {
	file, err := s.FS.Open(string(s.Listing(class)))
	if err != nil {
		return nil
	}
	l, err := read(s.Dir, file, class, s.stat())
	if err != nil {
		return nil
	}
	defer l.Close()
	if all := contentsOf(l); !l.Damaged() {
		return all
	}
	return nil
}

func (s store) keep() *Set {
	set := NewSet(s.Dir, true)
	l := set.Open(class, s.stat())
	require.NotNil(s.t, l)
	l.Close()
	return set
}

func TestAListingFollowsItsFolder(t *testing.T) {
	for name, open := range map[string]func(*testing.T) store{"host": onHost, "simulated": func(t *testing.T) store { return onDisk(t, largeFolders()) }} {
		t.Run(name, func(t *testing.T) {
			s, rng := open(t), rand.New(rand.NewPCG(crashtest.Seed(), 0))
			leaf := func() string {
				return strings.Repeat("k", 1+rng.IntN(3)*50) + []string{"", "!", ".", "0", "é"}[rng.IntN(5)]
			}
			change := func() {
				switch path := s.path(leaf(), rng.IntN(80)-40); rng.IntN(8) { // a key's versions fill several blocks
				case 0, 1:
					_ = s.FS.Remove(path)
				case 2:
					_ = s.FS.Rename(path, s.path(leaf(), rng.IntN(40)))
				case 3:
					if folder := s.In(class, keys.FolderName(leaf())); s.FS.Mkdir(folder, s.Perm) != nil {
						require.NoError(t, s.FS.RemoveDir(folder))
					}
				default:
					require.NoError(t, vfs.Touch(s.FS, path, s.Perm))
				}
			}
			for range 1000 {
				change()
			}
			set := s.keep()
			old, before := set.Open(class, s.stat()), s.listed()
			for round := range 30 {
				for range rng.IntN(100) {
					change()
				}
				if round%10 == 9 {
					require.NoError(t, s.RemoveListings()) // which leads to a new table
					set.Close()
					require.Equal(t, s.listed(), s.stored())
					set = s.keep()
				}
				l, want := set.Open(class, s.stat()), s.listed()
				require.Equal(t, want, contentsOf(l))
				checkOrder(t, l, want, leaf())
				require.Equal(t, differences(before, want), slices.Compact(slices.Sorted(Differences(old, l))))
				old.Close()
				old, before = l, want
			}
			old.Close()
			set.Close()
			if s.proc != nil {
				require.Zero(t, s.proc.Handles())
			}
		})
	}
}

func checkOrder(t *testing.T, l *Listing, want contents, from string) {
	for _, reverse := range []bool{false, true} {
		names := slices.DeleteFunc(slices.Sorted(maps.Keys(want)), func(name string) bool { return name != from && name < from != reverse })
		if reverse {
			slices.Reverse(names)
		}
		l.Each(from, reverse, func(name string, versions []Version) bool {
			require.Equal(t, names[0], name)
			require.True(t, slices.Equal(want[name], versions))
			names = names[1:]
			return true
		})
		require.Empty(t, names)
	}
}

func differences(a, b contents) (names []string) {
	all := maps.Clone(a)
	maps.Copy(all, b)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		_, inA := a[name]
		if _, inB := b[name]; inA != inB || !slices.Equal(a[name], b[name]) {
			names = append(names, name)
		}
	}
	return names
}

// A person adds a file before each call that a writer makes as it starts, saves and closes.
func TestNoChangeByHandIsHidden(t *testing.T) {
	for _, takeOver := range []bool{false, true} {
		for at, reached := int64(0), true; reached; at++ {
			synctest.Test(t, func(t *testing.T) {
				d := largeFolders()
				writer, person := onDisk(t, d), onDisk(t, d)
				if takeOver {
					person.keep().Close()
				}
				var calls atomic.Int64
				writer.proc.SetHook(func(simfs.Call) error {
					if calls.Add(1) == at+1 {
						person.add("by hand", 1)
					}
					return nil
				})
				set := writer.keep()
				synctest.Wait()
				person.add("written", 1)
				synctest.Wait()
				set.Close()
				stored := person.stored()
				if reached = calls.Load() > at; stored != nil || !reached {
					require.Equal(t, person.listed(), stored, "call %d", at)
				}
			})
		}
	}
}

func TestChangesThatRaceWithASaveAreNotHidden(t *testing.T) {
	s, used := onHost(t), 0
	for round := range 100 {
		set := s.keep()
		var person sync.WaitGroup
		person.Go(func() {
			for i := range 5 {
				vfs.Pause(time.Duration(round%10) * 100 * time.Microsecond)
				_ = os.WriteFile(s.path(fmt.Sprint("by hand ", round), i), nil, 0o600) // the listing must agree either way
			}
		})
		s.add("written", round)
		if round%10 == 0 {
			person.Wait()
		}
		set.Close()
		person.Wait()
		if stored := s.stored(); stored != nil {
			used++
			require.Equal(t, s.listed(), stored)
		}
	}
	require.Positive(t, used)
}

func TestLinksAndFoldersAreNoVersions(t *testing.T) {
	s := onHost(t)
	s.add("replaced", 1)
	set := s.keep()
	link := filepath.Join(s.Root, "link")
	require.NoError(t, errors.Join(os.Symlink("x", link), os.Rename(link, s.path("replaced", 1)), os.Mkdir(s.path("folder", 3), 0o700)))
	set.Close()
	require.Equal(t, contents{}, s.stored())
}

func TestALiveWriterStoresItsChangesAndOthersWriteNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := largeFolders()
		writer, reader := onDisk(t, d), onDisk(t, d)
		lists := 0
		reader.proc.SetHook(func(c simfs.Call) error {
			require.False(t, c.Op.Changes(), c)
			if c.Op == simfs.List {
				lists++
			}
			return nil
		})
		read := func() {
			l := NewSet(reader.Dir, false).Open(class, reader.stat())
			defer l.Close()
			require.Equal(t, writer.listed(), contentsOf(l))
		}
		writer.add("first", 1)
		read()
		require.Equal(t, 1, lists)
		defer writer.keep().Close()
		writer.add("second", 1)
		read()
		require.Equal(t, 1, lists)
	})
}

func TestALargeDeltaBecomesATable(t *testing.T) {
	s := onDisk(t, largeFolders())
	set := s.keep()
	for i := range maxDelta + 1 {
		s.add(fmt.Sprint(i), 1)
	}
	set.Close()
	l := NewSet(s.Dir, false).Open(class, s.stat())
	defer l.Close()
	require.LessOrEqual(t, len(l.delta), maxDelta)
	require.Len(t, s.stored(), maxDelta+1)
}

func TestMissedEventsAndFullDisksLeaveNoListing(t *testing.T) {
	for name, mishap := range map[string]func(*simfs.Disk, func()){
		"missed": (*simfs.Disk).Overflow,
		"full": func(d *simfs.Disk, change func()) {
			change()
			d.SetCapacity(d.Used())
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			d := largeFolders()
			s := onDisk(t, d)
			set := s.keep()
			defer set.Close()
			s.proc.SetHook(func(c simfs.Call) error {
				if c.Op == simfs.Read {
					time.Sleep(time.Millisecond) // until the mishap is complete
				}
				return nil
			})
			mishap(d, func() { s.add("k", 1) })
			time.Sleep(time.Second)
			require.Nil(t, s.stored(), name)
			l := set.Open(class, s.stat())
			defer l.Close()
			require.Equal(t, s.listed(), contentsOf(l), name)
		})
	}
}

// A purge comes before each call of a writer that is making a listing or saving it.
func TestAPurgeLeavesNoName(t *testing.T) {
	for at, reached := int64(0), true; reached; at++ {
		synctest.Test(t, func(t *testing.T) {
			d := largeFolders()
			writer, purger := onDisk(t, d), onDisk(t, d)
			purger.add("secret", 1)
			var calls atomic.Int64
			writer.proc.SetHook(func(simfs.Call) error {
				if calls.Add(1) == at+1 {
					require.NoError(t, errors.Join(purger.FS.Remove(purger.path("secret", 1)), purger.PurgeListings()))
				}
				return nil
			})
			set := writer.keep()
			synctest.Wait()
			require.NoError(t, purger.RemoveListings())
			purger.add("other", 1)
			synctest.Wait()
			set.Close()
			reached = calls.Load() > at
			data, _ := vfs.ReadFile(purger.FS, string(purger.Listing(class)))
			require.Equal(t, !reached, strings.Contains(string(data), "secret"), "call %d", at)
		})
	}
}

func TestAPurgeLeavesNoNameFromAFolderThatWasMovedAway(t *testing.T) {
	s := onDisk(t, largeFolders())
	s.add("secret", 1)
	set := s.keep()
	require.NoError(t, errors.Join(s.FS.Rename(s.FolderPath(class), s.proc.Path("elsewhere")), s.PurgeListings()))
	set.Close()
	data, _ := vfs.ReadFile(s.FS, string(s.Listing(class)))
	require.False(t, strings.Contains(string(data), "secret"))
}

func TestAKeeperWhoseLockFileIsRemovedGivesWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := largeFolders()
		first, second := onDisk(t, d), onDisk(t, d)
		defer first.keep().Close()
		require.NoError(t, vfs.RemoveTree(second.FS, second.Meta(disk.ListingsFolder)))
		defer second.keep().Close()
		first.proc.SetHook(func(c simfs.Call) error {
			assert.False(t, c.Op.Changes(), c)
			return nil
		})
		second.add("k", 1)
		synctest.Wait()
		require.Equal(t, second.listed(), second.stored())
	})
}

// sample returns a store whose listing has a table and a delta, and that listing's bytes.
func sample(t *testing.T) (store, []byte) {
	s := onDisk(t, largeFolders())
	s.add("old", 1)
	s.add("removed", 2)
	set := s.keep()
	s.add("new", 3)
	require.NoError(t, s.FS.Remove(s.path("removed", 2)))
	set.Close()
	data, err := vfs.ReadFile(s.FS, string(s.Listing(class)))
	require.NoError(t, err)
	return s, data
}

func TestDamageIsNoticed(t *testing.T) {
	s, data := sample(t)
	want := s.listed()
	require.Equal(t, want, s.stored())
	for at := range data {
		rotten := slices.Clone(data)
		rotten[at] ^= 1 << (at % 8)
		for _, damaged := range [][]byte{rotten, data[:at]} {
			require.NoError(t, vfs.ReplaceFile(s.FS, string(s.Listing(class)), damaged, s.Perm))
			if got := s.stored(); got != nil {
				require.Equal(t, want, got, "byte %d", at)
			}
		}
	}
}

func TestNoListingOutlivesAPowerCut(t *testing.T) {
	d := largeFolders()
	s := onDisk(t, d)
	s.keep().Close()
	require.NoError(t, s.proc.SyncAll(s.Root))
	require.NotNil(t, onDisk(t, d.Snapshot(nil)).stored())
	require.Nil(t, onDisk(t, d.Cut(0)).stored())
}

// FuzzParsers passes the checksums, which chance never would.
func FuzzParsers(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x00\x01\x00\x0b\x00a/\x00"), "\x03\x00b/\x00", "a")
	f.Fuzz(func(_ *testing.T, data []byte, text, from string) {
		l := &Listing{table: newTable(nil, 0, 1)}
		b := block(append(data, make([]byte, blockSize)...)[:blockSize])
		if !b.wellFormed() {
			return
		}
		l.table.recent[0].Store(&numberedBlock{b, 0})
		l.delta, _ = decodeDelta(text)
		for _, reverse := range []bool{false, true} {
			l.Each(from, reverse, func(string, []Version) bool { return true })
		}
	})
}
