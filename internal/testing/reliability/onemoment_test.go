package reliability

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/persist"
)

func runSteps(tx *persist.Tx, steps ...step) (seen answers, err error) {
	for _, s := range steps {
		answer, err := s.perform(tx, seen)
		if err != nil {
			return nil, err
		}
		seen = append(seen, answer)
	}
	return seen, nil
}

var searchAll = step{Search: &persist.Query{Class: "a"}}

// The viewer has heard of none of GC's removals, and then finds only the tombstone gone.
func TestAViewDoesNotBringBackAValueWhoseTombstoneWasCollected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		writer := launch(t, simfs.New(ext4), persist.Options{NoGC: true})
		writer.put("old", "value")
		_, err := writer.Rename(background, "a", "old", "new")
		writer.ok(err)
		viewer := launch(t, writer.disk, persist.Options{ReadOnly: true})
		require.Equal(t, []string{"new"}, viewer.keys())
		writer.gc()
		require.Len(t, writer.files(), 2, "the settings and the new key")

		viewer.ok(viewer.View(background, func(tx *persist.Tx) error {
			writer.put("old", "later")
			seen, err := runSteps(tx, step{Get: "a/old"}, searchAll)
			require.Equal(t, answers{"", "[a/new]"}, seen)
			return err
		}))
	})
}

func TestAnAttemptSeesOneMomentWhereverAnotherProcessWrites(t *testing.T) {
	changes := map[string]func(*app){
		"a key appears": func(other *app) { other.put("d/e/new", "value") },
		"a key goes with its folder": func(other *app) {
			other.del("f/g/old")
			other.gc()
		},
	}
	steps := []step{searchAll, {Get: "a/d/e/new"}, {Get: "a/f/g/old"}, searchAll}
	for name, change := range changes {
		t.Run(name, func(t *testing.T) {
			atEveryCall(t, func(t *testing.T, nth func(simfs.Call) bool) bool {
				other := launch(t, simfs.New(ext4), persist.Options{NoGC: true})
				other.put("f/g/old", "value")
				stopped := launch(t, other.disk, persist.Options{NoGC: true})
				var attempts []answers
				reached, finish := stopped.trap(nth).Run(func() (err error) {
					attempts, err = program{Steps: steps}.perform(stopped.DB)
					return err
				})
				before, err := readState(other.DB, "a")
				other.ok(err)
				change(other)
				after, err := readState(other.DB, "a")
				other.ok(err)
				stopped.ok(finish())

				for _, seen := range attempts {
					_, early := program{Steps: steps[:len(seen)]}.apply(before)
					_, late := program{Steps: steps[:len(seen)]}.apply(after)
					require.Contains(t, []answers{early, late}, seen)
				}
				return reached
			})
		})
	}
}
