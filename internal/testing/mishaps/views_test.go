package mishaps

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"github.com/fsjournal/fsjournal/internal/shm"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
)

// view is a call of View that stays open across steps. The methods that change it accept nil.
type view struct {
	*paused
	tx *persist.Tx
	// sees has the version that it must give for each key, by class: nil for an absent key, and no entry
	// where the model cannot tell. These are the model's own versions, so an edit by hand shows.
	sees    map[string]map[string]*version
	hasRead bool
	// unguarded means that no writer had opened the store, which then has no file to lock or to know it by.
	unguarded bool
}

// show notes a file that was added by hand.
func (v *view) show(c *class, key string, added *version) {
	if c.retention.Expire > 0 { // The view judges its age by an earlier reading of the clock.
		v.forget(c, key)
	} else if v != nil && v.sees[c.name] != nil {
		v.sees[c.name][key] = added
	}
}

// forget notes that files have been removed or renamed by hand.
func (v *view) forget(c *class, keys ...string) {
	if v != nil {
		for _, key := range keys {
			delete(v.sees[c.name], key)
		}
	}
}

// retentionChanged notes that keys may expire by another rule, in a class that the view has not read yet.
func (v *view) retentionChanged(c *class) {
	if v != nil && !v.hasRead {
		v.forget(c, keyNames...)
	}
}

func (w *world) useView() {
	switch {
	case w.view == nil:
		w.beginView()
	case w.oneIn(4) || !w.isRunning(w.view.process):
		w.endView()
	default:
		if w.oneIn(2) {
			w.collect()
		}
		w.verifyView()
	}
}

func (w *world) beginView() {
	p, v := w.anyProcess(), &view{sees: map[string]map[string]*version{}}
	// Another process tells what has expired, so that this one may have listed nothing yet.
	witness := w.anyProcess()
	w.atOneMoment(func() {
		for _, c := range w.classes {
			v.sees[c.name] = w.currentVersions(witness, c)
		}
	})
	page, err := w.shell.Stat(w.shell.Path(storeDir + "/.fsjournal/page"))
	v.unguarded = errors.Is(err, fs.ErrNotExist) || page.Size < shm.Size // a power cut has shortened it
	w.logf("%v: View begins", p)
	var open bool
	v.paused, open = pauseIn(p, func(ctx context.Context, pause func()) error {
		return p.View(ctx, func(tx *persist.Tx) error {
			v.tx = tx
			pause()
			return nil
		})
	})
	w.require(open, "View: %v", v.err)
	w.view = v
	if w.oneIn(3) {
		w.verifyView()
	}
}

// verifyView requires the view's moment, or an error that says that its store is closed.
func (w *world) verifyView() {
	w.logf("%v: the view reads", w.view.process)
	err := w.compareView()
	if w.view.unguarded && errors.Is(err, persist.ErrCollected) {
		w.logf("  %v", err)
	} else if w.isRunning(w.view.process) {
		w.must(err)
	} else {
		w.require(errors.Is(err, persist.ErrClosed), "a view of a closed store gave %v", err)
	}
}

// compareView reads every key through the view, and returns the first error that rot does not explain.
func (w *world) compareView() error {
	v := w.view
	v.hasRead = true
	for _, name := range slices.Sorted(maps.Keys(v.sees)) {
		found, err := keysOf(v.tx.Search(w.ctx, persist.Query{Class: name, Reverse: w.oneIn(2)}))
		if err != nil {
			return err
		}
		if w.oneIn(2) {
			answer, err := w.anyIndexQuery().ask(w.ctx, w.indexOf(v.process, name).In(v.tx))
			if err != nil {
				return err
			}
			w.verifyAnswer(answer, v.sees[name])
		}
		for _, key := range keyNames {
			want, known := v.sees[name][key]
			if !known {
				continue
			}
			w.require(slices.Contains(found, key) == (want != nil), "the view finds %v in %s, and should see %v under %s", found, name, want, key)
			o, err := v.tx.Get(w.ctx, name, key)
			if err != nil && !errors.Is(err, persist.ErrNotFound) && !errors.Is(err, persist.ErrDamaged) {
				return err
			}
			w.verifyObject(o, err, want)
		}
	}
	return nil
}

func (w *world) endView() {
	if v := w.view; v != nil {
		w.verifyView()
		w.logf("%v: the view ends", v.process)
		w.view = nil
		if err := v.finish(); w.isRunning(v.process) || !errors.Is(err, persist.ErrClosed) {
			w.must(err)
		}
	}
}

func (w *world) abandonView() {
	if v := w.view; v != nil {
		w.view = nil
		_ = v.finish() // Its reads have been checked.
	}
}

// verifyViewOfReplacedStore requires that a reader's view fails once another store has taken the place of its own.
func (w *world) verifyViewOfReplacedStore() {
	v := w.view
	if v == nil || !w.isRunning(v.process) {
		return
	}
	if v.unguarded {
		w.abandonView()
		_ = w.stop(2, false) // It may or may not have noticed.
		return
	}
	if w.oneIn(2) {
		w.sleep(noticeTime)
		err := w.compareView()
		w.require(errors.Is(err, persist.ErrMustReopen), "a read of a replaced store gave %v", err)
	}
	w.logf("%v: the view ends", v.process)
	w.view = nil
	err := v.finish()
	w.require(errors.Is(err, persist.ErrMustReopen), "a view of a replaced store gave %v", err)
	w.must(vfs.Ignore(w.stop(2, false), persist.ErrMustReopen))
}
