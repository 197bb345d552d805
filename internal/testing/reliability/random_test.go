package reliability

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
)

var randomKeys = []string{"k", "K", "k.1", "k:", "d", "d/k", "d/e/k", "d/e/j", "d//k", "e/k"}

// randomStore is two processes on a store, and what it must hold.
type randomStore struct {
	t      *rapid.T
	disk   *simfs.Disk
	procs  [2]*simfs.Process
	dbs    [2]*persist.DB
	offset time.Duration // of the clock
	// repeated has the times of past values that the clock has gone back over.
	repeated map[time.Time]bool
	keeps    persist.Retention
	values   int

	state   state
	past    []persist.Object // of every value that was seen
	renamed []id             // keys and trees
}

func (r *randomStore) open(i int) {
	var err error
	offset := r.offset
	for _, o := range r.past {
		r.repeated[o.Time] = r.repeated[o.Time] || o.Time.After(time.Now().Add(offset+time.Minute))
	}
	r.procs[i] = r.disk.Start(nil)
	r.dbs[i], err = persist.Open(r.procs[i].Path(crashtest.StoreDir), &persist.Options{
		Logger: quiet, Retention: map[string]persist.Retention{"a": r.keeps}, CacheSize: int64(i-1) * 4096,
		Clock: func() time.Time { return time.Now().Add(offset) },
	})
	require.NoError(r.t, err)
}

func (r *randomStore) kill(i int) {
	r.procs[i].Kill()
	_ = r.dbs[i].Close() // only to end its goroutines
	r.procs[i].Exit()
}

func (r *randomStore) process() int { return rapid.IntRange(0, 1).Draw(r.t, "process") }

func (r *randomStore) key() id { return id("a/" + rapid.SampledFrom(randomKeys).Draw(r.t, "key")) }

func (r *randomStore) change(verbs ...verb) change {
	r.values++
	size := rapid.SampledFrom([]int{small, small, small, medium, large}).Draw(r.t, "size")
	c := by(rapid.SampledFrom(verbs).Draw(r.t, "verb"), r.key(), fmt.Sprint("v", r.values), size)
	switch c.Verb {
	case rename:
		c.To = r.key()
	case moveTree:
		c.To = id(fmt.Sprint("a/new", r.values))
	default:
	}
	return c
}

func (r *randomStore) write(w write) {
	got, err := resultOf(w.perform(background, r.dbs[r.process()]))
	require.NoError(r.t, err)
	var want result
	r.state, want = w.apply(r.state)
	require.Equal(r.t, want, got, "%v", w)
	for _, c := range w {
		if c.Verb == rename || c.Verb == moveTree {
			r.renamed = append(r.renamed, c.ID)
		}
	}
	if w[0].Verb == purge { // which follows renames back
		r.past = slices.DeleteFunc(r.past, func(o persist.Object) bool {
			key := idOf(o.Version)
			return key == w[0].ID || slices.ContainsFunc(r.renamed, func(from id) bool { return key == from || strings.HasPrefix(string(key), string(from)+"/") })
		})
	}
}

func (r *randomStore) check() {
	db, probe := r.dbs[r.process()], r.key()
	class, key := probe.split()
	one, err := db.Get(background, class, key)
	require.NoError(r.t, vfs.Ignore(err, persist.ErrNotFound))
	require.Equal(r.t, r.state[probe], labelIn(one))

	objects, err := db.FetchPrefix(background, "a", "")
	require.NoError(r.t, err)
	require.Equal(r.t, r.state, stateOf(objects))
	r.past = append(r.past, objects...)

	query := persist.Query{Class: "a", Prefix: rapid.SampledFrom([]string{"", "d", "d/", "k"}).Draw(r.t, "prefix")}
	var found, want []id
	for v, err := range db.Search(background, query) {
		require.NoError(r.t, err)
		found = append(found, idOf(v))
	}
	for _, key := range slices.Sorted(maps.Keys(r.state)) {
		if strings.HasPrefix(string(key), "a/"+query.Prefix) {
			want = append(want, key)
		}
	}
	require.Equal(r.t, want, found)
}

// lookBack asks for an old version, which may be gone but never another.
func (r *randomStore) lookBack() {
	if len(r.past) == 0 {
		r.t.Skip()
	}
	then := r.past[rapid.IntRange(0, len(r.past)-1).Draw(r.t, "version")]
	db := r.dbs[r.process()]
	err := stillHas(then.Version, labelIn(then))(db)
	if err != nil && r.repeated[then.Time] { // the second time, the key may have held what it holds now
		o, getErr := db.GetAt(background, then.Class, then.Key, then.Time)
		if vfs.Ignore(getErr, persist.ErrNotFound) == nil && labelIn(o) == r.state[idOf(then.Version)] && !r.keeps.All {
			return
		}
	}
	if r.keeps.All || !errors.Is(err, persist.ErrCollected) {
		require.NoError(r.t, err)
	}
}

func (r *randomStore) actions() map[string]func() {
	return map[string]func(){
		"":          r.check,
		"look back": r.lookBack,
		"store":     func() { r.write(write{r.change(store, stream, create, update)}) },
		"remove":    func() { r.write(write{r.change(remove, rename, purge)}) },
		"tree":      func() { r.write(write{r.change(storeTree, moveTree, removeTree)}) },
		"batch": func() {
			r.write(write{r.change(store, remove), r.change(store, create, remove, rename), r.change(store, rename)})
		},
		"gc": func() {
			_, err := r.dbs[r.process()].GC(background)
			require.NoError(r.t, err)
		},
		"restart": func() {
			i := r.process()
			if rapid.Bool().Draw(r.t, "cleanly") {
				require.NoError(r.t, r.dbs[i].Close())
			}
			r.kill(i)
			r.offset = time.Duration(rapid.IntRange(-2, 2).Draw(r.t, "hours")) * time.Hour
			r.open(i)
		},
		"cut the power": func() {
			r.disk = r.disk.Cut(rapid.Uint64Range(0, 50).Draw(r.t, "seed"))
			for i := range r.dbs {
				r.kill(i)
				r.open(i)
			}
		},
	}
}

func TestRandomOperations(t *testing.T) {
	crashtest.Property(t, int(100*share(1)), 2000, func(t *rapid.T) {
		r := &randomStore{
			t: t, disk: simfs.New(rapid.SampledFrom([]simfs.Options{ext4, {NoLinks: true, NoNameless: true}}).Draw(t, "disk")), state: state{}, repeated: map[time.Time]bool{},
			keeps: rapid.SampledFrom([]persist.Retention{{}, {Versions: 2}, {For: time.Hour}, {All: true}}).Draw(t, "retention"),
		}
		for i := range r.dbs {
			r.open(i)
			defer r.kill(i)
		}
		actions := map[string]func(*rapid.T){}
		for name, act := range r.actions() {
			actions[name] = func(*rapid.T) { act() }
		}
		t.Repeat(actions)
	})
}
