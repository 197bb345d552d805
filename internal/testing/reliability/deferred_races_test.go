package reliability

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/persist"
)

// churned is what a store holds before and after each [app.churn], and in between.
var churned = []string{"d/new", "kept"}

// churn defers writes that a round treats in every way. No reader can see a key come or go.
func (a *app) churn() {
	a.t.Helper()
	for range 2 {
		a.put("d/new", "value", later)
		a.put("kept", "value", later)
	}
}

// withPendingFiles returns a writer whose next round skips some versions, and makes others.
func withPendingFiles(t *testing.T) (writer, early *app) {
	a := launch(t, simfs.New(ext4), persist.Options{NoGC: true})
	a.put("kept", "old")
	a.put("gone", "old")
	a.ok(a.Checkpoint(background))
	early = a.reader()
	require.Len(t, early.keys(), 2)
	for _, key := range []string{"gone", "brief", "e/brief"} {
		a.put(key, "deleted", later)
		a.delLater(key)
	}
	a.churn()
	return a, early
}

func filesIn(fsys fs.FS) (names []string, err error) {
	err = fs.WalkDir(fsys, ".", func(name string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			names = append(names, name)
		}
		return err
	})
	return names, err
}

// surveys are ways to find the keys of a store.
var surveys = map[string]func(*app) ([]string, error){
	"fetch": func(a *app) (keys []string, err error) {
		all, err := a.FetchPrefix(background, "a", "")
		for _, o := range all {
			if o.String() != "value" {
				return nil, fmt.Errorf("%s holds %q", o.Key, o.String())
			}
			keys = append(keys, o.Key)
		}
		return keys, err
	},
	"stats": func(a *app) ([]string, error) {
		stats, err := a.Stats(background)
		if err == nil && (len(stats) != 1 || stats[0].Keys != len(churned)) {
			err = fmt.Errorf("the counts are %v", stats)
		}
		return churned, err
	},
	"export": func(a *app) ([]string, error) {
		folder := a.t.TempDir()
		if _, err := a.Export(background, persist.Query{Class: "a"}, folder, nil); err != nil {
			return nil, err
		}
		return filesIn(os.DirFS(folder))
	},
	"backup": func(a *app) ([]string, error) {
		var stream bytes.Buffer
		if _, err := a.BackupTo(background, &stream, nil); err != nil {
			return nil, err
		}
		restored := attach(a.t, simfs.New(ext4))
		if _, err := persist.RestoreFrom(background, persist.BackupSource{Stream: &stream}, restored.dir, nil); err != nil {
			return nil, err
		}
		restored.DB = openAt(a.t, restored.dir, persist.Options{ReadOnly: true})
		return restored.keys(), nil
	},
	"changes": func(a *app) (keys []string, err error) {
		live := map[string]bool{}
		for set, err := range a.Changes(background, persist.Cursor{}, persist.ChangeQuery{Class: "a"}) {
			if err != nil {
				return nil, err
			}
			for _, c := range set.Changes {
				live[c.Key] = !c.Deleted()
			}
			if set.CaughtUp {
				break
			}
		}
		for key := range live {
			if live[key] {
				keys = append(keys, key)
			}
		}
		return keys, nil
	},
}

func TestARoundAtAnyMomentOfASurveyChangesNoAnswer(t *testing.T) {
	for name, survey := range surveys {
		for rounds := 1; rounds <= 3; rounds += 2 { // which reuse the log's files
			t.Run(fmt.Sprint(name, rounds), func(t *testing.T) {
				atEveryCall(t, func(t *testing.T, nth func(simfs.Call) bool) bool {
					a, _ := withPendingFiles(t)
					reader := a.reader()
					var keys []string
					reached, finish := reader.trap(nth).Run(func() (err error) {
						keys, err = survey(reader)
						return err
					})
					for range rounds {
						a.churn()
						a.gc()
					}
					a.churn()
					a.ok(finish())
					require.ElementsMatch(t, churned, keys)
					require.Equal(t, churned, reader.keys())
					return reached
				})
			})
		}
	}
}

func TestEverySurveyIsRightAtAnyMomentOfARound(t *testing.T) {
	atEveryCall(t, func(t *testing.T, nth func(simfs.Call) bool) bool {
		a, early := withPendingFiles(t)
		reached, finish := a.trap(nth).Run(func() error { return a.Checkpoint(background) })
		stopped := true
		check := func(readers ...*app) {
			for name, survey := range surveys {
				if stopped && name == "backup" {
					continue // it waits while the round looks for backups
				}
				for _, reader := range readers {
					keys, err := survey(reader)
					require.NoError(t, err, name)
					require.ElementsMatch(t, churned, keys, name)
				}
			}
		}
		check(early, a.reader())
		a.proc.Kill()
		_, stopped = finish(), false // its process is dead
		static := a.reader()
		check(early, static)
		next := a.another()
		check(early, static, next)
		a.ok(next.Close())
		require.Equal(t, churned, next.withoutLog().keys())
		return reached
	})
}
