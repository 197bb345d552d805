package reliability

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
)

// eitherSurvives promises that some file holds one of the values, whole.
func eitherSurvives(values ...label) promise {
	return promise{ofFiles: func(files tree) error {
		for content := range maps.Values(files) {
			if slices.Contains(values, labelOf([]byte(content))) {
				return nil
			}
		}
		return fmt.Errorf("no file holds any of %v: %v", values, files.names())
	}}
}

// plant stores a value in a class that no model follows.
func (c *client) plant(value label) (path string) {
	c.step("plant", func(db *persist.DB) error {
		v, err := db.Store(background, "hand", "k", value.value())
		if err == nil {
			path = strings.TrimPrefix(db.Path(v), c.proc.Path(crashtest.StoreDir))
		}
		return err
	})
	return path
}

// copiedByHand has GC remove a version whose successor nobody has flushed.
func copiedByHand(w *workload) {
	c, old, copied := w.start(persist.Options{}), sized("old", small), sized("copied", medium)
	if c.plant(old) != "" && c.checkpoint() {
		// If the system fails to write the copy and drops it, nobody has it to restore.
		if !w.machine.Fault.Evict {
			w.promise(eitherSurvives(old, copied))
		}
		w.byHand(func(dir string) error {
			return writeByHand(versionPath(dir, "hand/k", time.Now().Add(time.Second)), copied.value())
		})
		idle(70 * time.Second)
		c.step("read", func(db *persist.DB) error { // an unwatched folder is listed again only when used
			_, err := db.Get(background, "hand", "k")
			return err
		})
		if c.gc() && !w.machine.Faulty() && len(w.files(metaFolder).holding(string(old))) > 0 {
			w.must("gc", errors.New("the old version is still there"))
		}
	}
	finish(c, w.lane("a"))
}

// editedAfterCrash has recovery keep a person's edit.
func editedAfterCrash(w *workload) {
	c, committed, edit := w.start(persist.Options{}), sized("committed", small), sized("edit", small)
	path := c.plant(committed)
	c.kill()
	if path != "" {
		w.editDurably(path, edit)
		w.promise(eitherSurvives(edit))
		w.promiseEdit(edit)
	}
	c = w.start(persist.Options{})
	if c.open() && !w.machine.Faulty() {
		w.promise(eitherSurvives(committed))
	}
	finish(c, w.lane("a"))
}

// editedInACopy has the power fail just after an edit, in a store that has come here as a copy.
func editedInACopy(w *workload) {
	c := w.start(persist.Options{})
	c.write(w.lane("a"), put("a/k", "k1", small))
	c.close()
	w.removeDurably("/" + metaFolder + "/copied") // a copy of a backup has none
	c.open()
	idle(time.Second)
	path := c.plant(sized("committed", small))
	c.kill()
	idle(time.Second)
	if path != "" {
		w.promise(promise{ofDisk: func(*simfs.Process) error {
			idle(time.Minute) // each recovery's clock starts where the script's did
			return nil
		}})
		w.editForGood(path)
	}
}

// removedAfter has a person remove a file once retire has retired its record, which
// must then not be replayed.
func removedAfter(retire func(*client)) func(*workload) {
	return func(w *workload) {
		c := w.start(persist.Options{})
		path := c.plant(sized("committed", small))
		retire(c)
		if w.machine.Faulty() {
			return // the record may not have been retired
		}
		w.removeDurably(path)
		w.promise(promise{ofStore: func(db *persist.DB) error { return hasKeys(db, "hand") }})
	}
}

func killAndRecover(c *client) {
	c.kill()
	next := c.start(persist.Options{})
	next.open()
	next.kill()
}

func (w *workload) removeDurably(path string) {
	w.byHand(func(dir string) error {
		fsys := vfs.At(dir)
		if err := fsys.Remove(dir + path); err != nil {
			return vfs.Ignore(err, fs.ErrNotExist)
		}
		return fsys.SyncDir(filepath.Dir(dir + path))
	})
}

func editedAfterClose(w *workload) {
	c := w.start(persist.Options{})
	path := c.plant(sized("committed", small))
	c.close()
	w.editForGood(path)
	finish(c, w.lane("a"))
}

// editForGood edits a planted value, whose record must not be replayed over the edit.
func (w *workload) editForGood(path string) {
	if w.machine.Faulty() {
		return // the value may not have been planted
	}
	edit := sized("final edit", small)
	w.editDurably(path, edit)
	w.promiseEdit(edit)
}

// promiseEdit promises that the planted key holds an edit.
func (w *workload) promiseEdit(edit label) {
	if w.machine.Faulty() {
		return // the store may not have been able to tell its own files from a person's
	}
	w.promise(promise{ofStore: func(db *persist.DB) error {
		o, err := db.Get(background, "hand", "k")
		if err == nil && labelIn(o) != edit {
			err = fmt.Errorf("the edit gave way to %s", labelIn(o))
		}
		return err
	}})
}

func (w *workload) editDurably(path string, value label) {
	w.byHand(func(dir string) error {
		if err := writeByHand(dir+path, value.value()); err != nil {
			return err
		}
		fsys := vfs.At(dir)
		return errors.Join(fsys.SyncFile(dir+path), fsys.SyncDir(filepath.Dir(dir+path)), fsys.SyncDir(dir))
	})
}
