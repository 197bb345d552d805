package replica_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/replica"
)

// remove takes away a key's newest file between two runs of a program.
func (b *box) remove(name string) {
	b.t.Helper()
	path := b.path(name)
	b.offline(func() { b.ok(errors.Join(b.fs.Remove(path), b.fs.SyncDir(filepath.Dir(path)))) })
}

func (b *box) allConflicts() []replica.Conflict {
	b.t.Helper()
	all, err := b.Conflicts(b.t.Context())
	b.ok(err)
	return all
}

var fiveKeys = []string{"c/1", "c/2", "c/3", "c/4", "c/5"}

func TestAClassThatIsEmptiedAcrossRunsDeletesNothingInTheEnd(t *testing.T) {
	a, b, c := simBox(t), simBox(t), simBox(t)
	a.putAll("v", fiveKeys...)
	a.put("c/1", "brief", persist.TTL(100*time.Hour))
	a.gc()
	meet(b, a, c)
	want := b.values()
	for i, name := range fiveKeys {
		a.remove(name)
		a.skew.Add(int64(time.Hour))
		meet(b, a, c)
		if i < 2 {
			assert.Len(t, c.values(), 4-i, "a few removals are deletes")
		}
	}
	for _, store := range []*box{a, b, c} {
		assert.Equal(t, want, store.values())
		assert.Empty(t, store.allConflicts())
		assert.Positive(t, store.object("c/1").TTL)
	}
}

func TestDeferredFilesAreNotTakenForARestore(t *testing.T) {
	a, b := simBox(t), simBox(t)
	for _, name := range fiveKeys {
		a.put(name, "v", persist.Deferred())
	}
	a.sync(b)
	a.remove("c/1")
	a.sync(b)
	assert.Len(t, a.values(), 4)
	assert.Equal(t, a.values(), b.values())
}

func TestRemovalsWithAPauseBetweenThemAreJudgedApart(t *testing.T) {
	for _, syncsInThePause := range []bool{false, true} {
		a, b := simBox(t), simBox(t)
		a.putAll("v", fiveKeys...)
		a.sync(b)
		for _, name := range fiveKeys[:3] {
			a.remove(name)
			a.sync(b)
			if syncsInThePause {
				a.skew.Add(int64(11 * time.Minute))
				a.sync(b)
			} else {
				a.skew.Add(int64(25 * time.Hour))
			}
		}
		assert.Equal(t, values{"c/4": "v", "c/5": "v"}, b.values())
		assert.Len(t, b.allConflicts(), 3)
	}
}

func TestAValueThatIsBroughtBackLeavesNoCopyInOtherStores(t *testing.T) {
	a, b, c := simBox(t), simBox(t), simBox(t)
	a.putAll("v", fiveKeys...)
	meet(b, a, c)
	a.remove("c/1")
	meet(b, a, c)
	kept := b.allConflicts()[0]
	b.ok(b.Resolve(t.Context(), kept, b.loser(kept)))
	c.sync(b)
	assert.Equal(t, "v", c.get("c/1"))
	assert.Empty(t, c.allConflicts())
}

func TestAClassThatIsMovedBackUndoesNothing(t *testing.T) {
	for _, received := range []bool{false, true} {
		a, b := newBox(t), newBox(t)
		writer := map[bool]*box{false: a, true: b}[received]
		writer.putAll("v", fiveKeys...)
		a.sync(b)
		class, backup := filepath.Join(a.dir, "c"), filepath.Join(t.TempDir(), "backup")
		a.offline(func() { copyTree(t, class, backup) })
		writer.put("c/1", "newer")
		writer.put("c/6", "v")
		a.sync(b)
		want := b.values()

		a.offline(func() { require.NoError(t, errors.Join(os.Rename(class, backup+".bad"), os.Rename(backup, class))) })
		a.sync(b)
		assert.Equal(t, want, b.values())
		assert.Equal(t, want, a.values())

		a.remove("c/2")
		a.sync(b)
		assert.Empty(t, b.get("c/2"), "the folder counts as the class's from then on")
	}
}

func TestAPurgeOfOneKeyDoesNotExplainTheRemovalOfOthers(t *testing.T) {
	for _, removed := range []int{1, 3, 4} {
		for _, byPeer := range []bool{false, true} {
			t.Run(fmt.Sprint(removed, byPeer), func(t *testing.T) {
				a, b := simBox(t), simBox(t)
				a.putAll("v", fiveKeys...)
				a.sync(b)
				if byPeer {
					b.ok(b.Purge(t.Context(), "c", "5"))
					b.syncWith(a, push("c"))
				} else {
					a.ok(a.Purge(t.Context(), "c", "5"))
				}
				for _, name := range fiveKeys[:removed] {
					a.remove(name)
				}
				a.sync(b)
				assert.Equal(t, 4, len(b.values())+len(b.allConflicts()))
			})
		}
	}
}
