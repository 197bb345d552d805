package replica_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/replica"
)

// The model knows nothing of version vectors. Every value is unique. One may vanish only if someone
// replaced it who had it before their eyes, or if it was only in a store that was destroyed. One that was
// replaced must vanish, unless a mishap has given sync reason for doubt about its key.
type model struct {
	t      *testing.T
	random *rand.Rand
	stores [4]*modelStore
	backup *modelBackup

	serial    int
	keyOf     map[string]string // of every value
	replaced  map[string]bool
	destroyed map[string]bool
	doubted   map[string]bool     // keys and the folders of batches; "" for all
	states    map[string][]string // that each folder of batches has had
	// remade means that a recovery has made a class's folder again. The next scan takes that for one
	// that was moved there, passes on no removal by hand, and may keep the values that were replaced.
	remade bool
}

type modelStore struct {
	*box
	folder   string          // of its batches, which no other store writes
	unsynced map[string]bool // what it has written since all stores last met
}

type modelBackup struct {
	disk     *simfs.Disk
	unsynced map[string]bool
}

var (
	modelKeys   = []string{"a/k", "a/l", "a/in/k", "a/in/l"}
	modelScopes = []string{"a", "a/in/", "a/k", "a/in/l", "batch"}
	modelSkews  = []time.Duration{0, 0, -time.Hour, -200 * 24 * time.Hour, -40 * 365 * 24 * time.Hour, 10 * 365 * 24 * time.Hour}
)

func pick[T any](m *model, from []T) T { return from[m.random.IntN(len(from))] }

func TestFourStoresConvergeAndLoseNothing(t *testing.T) {
	// Parallel subtests would keep their disks in memory until all had ended.
	var started atomic.Uint64
	var workers sync.WaitGroup
	for range 8 {
		workers.Go(func() {
			for n := started.Add(1); n <= uint64(crashtest.Scale(25, 10_000)); n = started.Add(1) {
				t.Run(fmt.Sprint(n), func(t *testing.T) { newModel(t, n).run() })
			}
		})
	}
	workers.Wait()
}

func newModel(t *testing.T, n uint64) *model {
	return &model{
		t: t, random: rand.New(rand.NewPCG(crashtest.Seed(), n)), keyOf: map[string]string{},
		replaced: map[string]bool{}, destroyed: map[string]bool{}, doubted: map[string]bool{}, states: map[string][]string{},
	}
}

func (m *model) run() {
	for i := range m.stores {
		m.stores[i] = &modelStore{simulatedBox(m.t, simfs.New(simfs.Options{NoAttrs: i == 3, NoWatcher: i > 1})), m.newFolder(), map[string]bool{}}
	}
	// Enough keys stay that removing the others by hand never empties the class.
	m.stores[0].putAll("fixed", "a/1", "a/2", "a/3", "a/4")
	met := m.random.IntN(3) > 0
	if met {
		m.meet()
	}
	for range 10 + m.random.IntN(25) {
		m.step(pick(m, m.stores[:]), met)
	}
	m.meet()
	m.checkOutcome()
}

func (m *model) newFolder() string {
	m.serial++
	folder := fmt.Sprintf("batch/%d/", m.serial)
	m.states[folder] = []string{"  "}
	return folder
}

func (m *model) newValue(key string) string {
	m.serial++
	value := fmt.Sprint("v", m.serial)
	m.keyOf[value] = key
	return value
}

func (m *model) mayDefer() []persist.WriteOption {
	if m.random.IntN(2) == 0 {
		return nil
	}
	m.t.Log("with its file deferred")
	return []persist.WriteOption{persist.Deferred()}
}

func (m *model) step(s *modelStore, met bool) {
	key := pick(m, modelKeys)
	old := s.get(key)
	replace := func(how string) {
		m.t.Log(s.folder, how, key, old)
		m.replaced[old], s.unsynced[key] = true, true
	}
	switch n := m.random.IntN(100); {
	case n < 22, n < 38 && old == "":
		replace("writes")
		s.put(key, m.newValue(key), m.mayDefer()...)
	case n < 30:
		replace("deletes")
		s.del(key, m.mayDefer()...)
	case n < 33:
		replace("edits")
		s.edit(key, m.newValue(key))
	case n < 36:
		replace("removes")
		for s.get(key) != "" { // each file that goes may uncover an earlier one
			path := s.path(key)
			s.offline(func() { s.ok(errors.Join(s.fs.Remove(path), s.fs.SyncDir(filepath.Dir(path)))) })
		}
		m.doubted[""] = m.doubted[""] || !met
		m.doubted[key] = m.doubted[key] || m.remade
	case n < 38:
		m.purge(s, key)
	case n < 45:
		m.writeBatch(s)
	case n < 49:
		m.resolve(s)
	case n < 53:
		s.gc()
	case n < 56:
		s.skew.Store(int64(pick(m, modelSkews)))
		m.t.Log(s.folder, "has its clock off by", time.Duration(s.skew.Load()))
	case n < 58:
		m.t.Log(s.folder, "loses power")
		m.restart(s, s.disk.Cut(m.random.Uint64()))
	case n < 66:
		m.mishap(s)
	default:
		m.sync(s)
	}
}

func (m *model) purge(s *modelStore, key string) {
	m.t.Log(s.folder, "purges", key)
	m.replaced[s.get(key)], s.unsynced[key] = true, true
	for _, c := range s.conflicts() {
		m.replaced[s.loser(c)] = m.replaced[s.loser(c)] || c.Class+"/"+c.Key == key
	}
	class, name := split(key)
	s.ok(s.Purge(m.t.Context(), class, name))
}

func (m *model) resolve(s *modelStore) {
	all := s.conflicts()
	if len(all) == 0 {
		return
	}
	c := pick(m, all)
	key := c.Class + "/" + c.Key
	m.t.Log(s.folder, "resolves", key, s.loser(c))
	m.replaced[s.loser(c)], s.unsynced[key] = true, true
	if c.Class == "batch" || m.random.IntN(2) == 0 {
		s.ok(s.Discard(m.t.Context(), c))
		return
	}
	m.replaced[s.get(key)] = true
	s.ok(s.Resolve(m.t.Context(), c, m.newValue(key)))
}

func batchState(values map[string]string, folder string) string {
	return values[folder+"0"] + " " + values[folder+"1"] + " " + values[folder+"2"]
}

// writeBatch writes two of a folder's three keys. Any two such batches overlap, so every
// store must hold a state that the folder has had.
func (m *model) writeBatch(s *modelStore) {
	m.t.Log(s.folder, "writes a batch")
	var batch persist.Batch
	for _, i := range m.random.Perm(3)[:2] {
		name := fmt.Sprint(s.folder, i)
		class, key := split(name)
		m.replaced[s.get(name)], s.unsynced[name], s.unsynced[s.folder] = true, true, true
		batch.Store(class, key, m.newValue(name), m.mayDefer()...)
	}
	_, err := s.Commit(m.t.Context(), &batch)
	s.ok(err)
	m.states[s.folder] = append(m.states[s.folder], batchState(s.values(), s.folder))
}

func (m *model) restart(s *modelStore, disk *simfs.Disk) {
	s.proc.Kill()
	s.close()
	s.disk = disk
	before := disk.Start(nil)
	_, missing := before.Stat(before.Path("store/a"))
	before.Exit()
	s.open()
	_, err := s.fs.Stat(filepath.Join(s.dir, "a"))
	if missing != nil && err == nil {
		m.remade = true
		maps.Copy(m.doubted, s.unsynced)
	}
}

func (m *model) held(s *modelStore) []string {
	values := slices.Collect(maps.Values(s.values()))
	for _, c := range s.conflicts() {
		values = append(values, s.loser(c))
	}
	return values
}

func (m *model) mishap(s *modelStore) {
	copyOf := func(source *modelStore) *modelBackup {
		return &modelBackup{source.disk.Cut(m.random.Uint64()), maps.Clone(source.unsynced)}
	}
	replaceBy := func(b *modelBackup) {
		maps.Copy(m.doubted, s.unsynced)
		maps.Copy(m.doubted, b.unsynced)
		m.restart(s, b.disk.Cut(0))
	}
	before := m.held(s)
	switch n := m.random.IntN(12); {
	case n < 3, n < 7 && m.backup == nil:
		m.t.Log(s.folder, "is backed up")
		m.backup = copyOf(s)
		return
	case n < 7:
		m.t.Log(s.folder, "is restored")
		replaceBy(m.backup)
	case n < 10:
		source := pick(m, m.stores[:])
		m.t.Log(s.folder, "becomes a clone of", source.folder)
		replaceBy(copyOf(source))
	default:
		lost := pick(m, []string{"", "a", "fsjournal.sync", "fsjournal.conflicts"})
		m.t.Logf("%s loses the folder %q", s.folder, lost)
		s.offline(func() { s.removeAll(filepath.Join(s.dir, lost)) })
		m.doubted[""] = true
	}
	s.folder = m.newFolder()
	var left []string
	for _, other := range m.stores {
		left = append(left, m.held(other)...)
	}
	for _, value := range before {
		m.destroyed[value] = m.destroyed[value] || !slices.Contains(left, value)
	}
}

func (m *model) sync(s *modelStore) {
	other := pick(m, slices.DeleteFunc(slices.Clone(m.stores[:]), func(o *modelStore) bool { return o == s }))
	scope, name := replica.All(), "all"
	if m.random.IntN(3) == 0 {
		name = pick(m, modelScopes)
		scope = replica.Only(name)
	}
	direction := m.random.IntN(4)
	plan := []*replica.Plan{{Push: scope}, {Pull: scope}, {Push: scope, Pull: scope}, {Push: scope, Pull: scope}}[direction]
	var l link
	if m.random.IntN(3) == 0 {
		l.limit = 1 + m.random.Int64N(1500)
	}
	m.t.Log(s.folder, []string{"pushes", "pulls", "syncs", "syncs"}[direction], name, "with", other.folder, "up to byte", l.limit)
	_, err := s.trySync(other.box, plan, everything, &l)
	if l.limit == 0 || l.moved.Load() < l.limit {
		require.NoError(m.t, err)
	}
	for _, store := range []*modelStore{s, other} {
		values := store.values()
		for folder, states := range m.states {
			if !m.doubted[""] && !m.doubted[folder] {
				require.Contains(m.t, states, batchState(values, folder), "part of a batch in %s", folder)
			}
		}
	}
}

// meet passes the changes along a chain of the stores and back, in a random order.
func (m *model) meet() {
	order := m.random.Perm(4)
	for _, i := range []int{0, 1, 2, 1, 0} {
		m.stores[order[i]].sync(m.stores[order[i+1]].box)
	}
	for _, s := range m.stores {
		clear(s.unsynced)
	}
}

func (m *model) checkOutcome() {
	first := m.stores[0]
	values, losers := first.values(), first.losers()
	for _, s := range m.stores[1:] {
		require.Equal(m.t, values, s.values())
		// A store that has lost its state keeps the copies of losers that the others have resolved.
		if !m.doubted[""] {
			require.Equal(m.t, losers, s.losers())
		}
	}
	var present []string
	for _, s := range m.stores {
		present = append(present, m.held(s)...)
	}
	for value, key := range m.keyOf {
		has := slices.Contains(present, value)
		require.True(m.t, has || m.replaced[value] || m.destroyed[value], "%s of %s is lost", value, key)
		require.False(m.t, has && m.replaced[value] && !m.doubted[key] && !m.doubted[""], "%s of %s is back", value, key)
	}
	for _, loser := range losers {
		key, value, _ := strings.Cut(loser, "=")
		require.True(m.t, value != values[key] || m.doubted[""], "%s is in conflict with itself", key)
	}
	again := first.sync(m.stores[3].box)
	require.Zero(m.t, again.Sent)
	require.Zero(m.t, again.Received)
}
