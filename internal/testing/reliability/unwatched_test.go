package reliability

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
)

func TestAWatchReportsAnEditThatNoEventTellsOf(t *testing.T) {
	for _, name := range []string{"in a folder that was listed earlier", "in a new folder", "whose event is lost"} {
		timeless(t, name, func(t *testing.T) {
			a := newApp(t)
			v := a.put("old/k", "1")
			ctx, cancel := context.WithTimeout(background, 3*time.Second)
			defer cancel()
			watcher := a
			if name == "in a new folder" {
				watcher = launch(t, a.disk, persist.Options{ReadOnly: true})
			}
			changes := watcher.Watch(ctx, "a", "", persist.Version{})
			if name == "in a new folder" {
				v = a.put("new/k", "1")
				idle(1100 * time.Millisecond) // the watcher follows the log, and lists nothing while it is not read
			}
			edit := func() { a.ok(writeByHand(a.Path(v), "by hand")) }
			idle(time.Millisecond)
			if name == "whose event is lost" {
				a.disk.Overflow(edit)
			} else {
				edit()
			}
			synctest.Wait()
			for change, err := range changes {
				require.NoError(t, err)
				if change.Key == v.Key && !change.Edited.IsZero() {
					return
				}
			}
		})
	}
}
