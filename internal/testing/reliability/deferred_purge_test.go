package reliability

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
)

func (a *app) move(from, to string, opts ...persist.WriteOption) {
	a.t.Helper()
	_, err := a.Rename(background, "a", from, to, opts...)
	a.ok(err)
}

// The tombstones that lead to the first name are garbage, but so is the file there, which goes later.
func TestAPurgeFollowsRenamesThatAreGarbage(t *testing.T) {
	for name, rename := range map[string]func(*app, ...persist.WriteOption){
		"twice": func(a *app, how ...persist.WriteOption) {
			a.move("first", "second", how...)
			a.move("second", "last", how...)
		},
		"reused": func(a *app, how ...persist.WriteOption) {
			a.move("first", "last", how...)
			a.put("first", "other", how...)
		},
	} {
		for _, how := range [][]persist.WriteOption{nil, {later}} {
			for _, wait := range []time.Duration{0, 2 * time.Second} {
				timeless(t, fmt.Sprint(name, " deferred ", how != nil, " after ", wait), func(t *testing.T) {
					a := newApp(t)
					a.put("first", "secret")
					a.ok(a.Checkpoint(background))
					idle(1100 * time.Millisecond)
					rename(a, how...)
					idle(wait)
					a.ok(a.Purge(background, "a", "last"))
					require.Empty(t, a.files().holding("secret"))
				})
			}
		}
	}
}

func TestAPurgeFollowsARenameThatHasNoRoomForItsFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t)
		a.put("bulky", strings.Repeat("x", 2<<20))
		a.put("first", "secret")
		var b persist.Batch
		for i := range 200 {
			b.Store("a", fmt.Sprint("d/", i), strings.Repeat("v", 3000), later)
		}
		b.Rename("a", "first", "last", later)
		_, err := a.Commit(background, &b)
		a.ok(err)
		a.fill()
		a.ok(a.Purge(background, "a", "bulky", "last"))
		require.Empty(t, a.files().holding("secret"))
	})
}

func TestALongerExpiryBringsBackNoKeyThatHasNoRoomForItsFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t)
		a.ok(a.SetRetention(background, "a", persist.Retention{Expire: time.Minute}))
		var b persist.Batch
		for i := range 200 {
			b.Store("a", fmt.Sprint("d/", i), strings.Repeat("v", 3000), later)
		}
		_, err := a.Commit(background, &b)
		a.ok(err)
		idle(time.Millisecond)
		a.put("d/last", "value", later)
		a.fill()
		idle(61 * time.Second)
		require.Empty(t, a.keys())
		a.ok(a.SetRetention(background, "a", persist.Retention{}))
		require.Empty(t, a.keys())
	})
}

func TestALongerExpiryBringsBackNoKeyThatAnotherProcessHasCollected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newApp(t)
		a.ok(a.SetRetention(background, "a", persist.Retention{Expire: 100 * time.Millisecond}))
		a.put("k", "value")
		reader := a.reader()
		require.Len(t, reader.keys(), 1)
		idle(200 * time.Millisecond) // its listing is still fresh
		_, err := a.GC(background)
		a.ok(err)
		require.Empty(t, a.filed())
		a.ok(a.SetRetention(background, "a", persist.Retention{}))
		require.Empty(t, reader.keys())
	})
}
