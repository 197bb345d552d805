package reliability

import (
	"errors"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
)

func init() { scripts["mend"] = mending }

// mending reverts a folder, all of it or none, and adopts a file, whose content must always be somewhere.
func mending(w *workload) {
	m, c := w.lane("kept"), w.start(persist.Options{})
	then := write{put("kept/d/k", "k1", small)}
	var at time.Time
	if c.retain("kept", persist.Retention{All: true}) && c.write(m, then...) && c.step("get", func(db *persist.DB) error {
		o, err := db.Get(background, "kept", "d/k")
		at = o.Time
		return err
	}) && c.write(m, del("kept/d/k"), put("kept/d/new", "n1", small)) {
		c.step("revert", func(db *persist.DB) error {
			failure, wrong := m.write(append(then, del("kept/d/new")), func() error {
				_, err := db.RevertTree(background, "kept", "d", at, &persist.RevertOptions{Delete: true})
				return err
			})
			w.must("revert", wrong)
			return failure
		})
	}
	if c.plant(sized("other", small)) != "" {
		dropped := sized("dropped", small)
		w.editDurably("/hand/note.txt", dropped)
		w.byHand(func(dir string) error {
			return vfs.At(dir).SetModTime(dir+"/hand/note.txt", time.Now().Add(-time.Hour))
		})
		w.promise(promise{ofStore: func(db *persist.DB) error { return adopted(db, dropped) }})
		c.step("adopt", func(db *persist.DB) error {
			done, err := db.Adopt(background, "hand", nil)
			for _, file := range done {
				err = errors.Join(err, file.Err)
			}
			return err
		})
	}
	finish(c, m)
}

// adopted checks that a file's content is a key's value, or else is still waiting to be adopted.
func adopted(db *persist.DB, want label) error {
	o, err := db.Get(background, "hand", "note.txt")
	if errors.Is(err, persist.ErrNotFound) {
		waiting, err := db.Adopt(background, "hand", &persist.AdoptOptions{DryRun: true})
		if err == nil && len(waiting) == 0 {
			err = errors.New("the file is gone, and is no key")
		}
		return err
	}
	if err == nil && labelIn(o) != want {
		err = errors.New("the adopted key has another value")
	}
	return err
}
