package reliability

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/persist"
)

var (
	background = context.Background()
	quiet      = slog.New(slog.DiscardHandler)
)

// promise is something that must hold after any crash from now on, beyond what
// the models say.
type promise struct {
	ofFiles func(tree) error           // as the crash left them
	ofStore func(*persist.DB) error    // after recovery and GC
	ofDisk  func(*simfs.Process) error // before the store is opened
}

// workload runs a script against models. It runs on a clock of its own, so the
// store's background work happens when the script idles, and only then.
type workload struct {
	t       *testing.T
	script  func(*workload)
	machine *crashtest.Machine
	clients []*client

	mu       sync.Mutex
	models   map[string]*model // by name
	promises []promise
	clean    bool // the last writer has closed, and none has opened since
	err      error
}

func planOf(t *testing.T, script func(*workload)) crashtest.Plan {
	return func() crashtest.Workload { return &workload{t: t, script: script, models: map[string]*model{}} }
}

func (w *workload) Run(m *crashtest.Machine) error {
	w.machine = m
	synctest.Test(w.t, func(*testing.T) {
		w.script(w)
		for _, c := range w.clients {
			c.close()
		}
	})
	return w.err
}

func (w *workload) Expect() crashtest.Plan {
	frozen := w.clone()
	return func() crashtest.Workload { return frozen.clone() }
}

func (w *workload) clone() *workload {
	w.mu.Lock()
	defer w.mu.Unlock()
	next := &workload{t: w.t, script: recovery, models: maps.Clone(w.models), promises: slices.Clip(w.promises), clean: w.clean}
	for name, m := range next.models {
		next.models[name] = m.clone()
	}
	return next
}

func (w *workload) locked(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

// lane returns the model of some classes, which one goroutine at a time may write.
func (w *workload) lane(classes ...string) (m *model) {
	name := strings.Join(classes, " ")
	w.locked(func() {
		if w.models[name] == nil {
			w.models[name] = newModel(classes...)
		}
		m = w.models[name]
	})
	return m
}

func (w *workload) lanes() (all []*model) {
	w.locked(func() {
		for _, name := range slices.Sorted(maps.Keys(w.models)) {
			all = append(all, w.models[name])
		}
	})
	return all
}

func (w *workload) promise(p promise) { w.locked(func() { w.promises = append(w.promises, p) }) }

// must reports whether err is nil, and otherwise fails the run.
func (w *workload) must(what string, err error) bool {
	w.locked(func() {
		if err != nil && w.err == nil {
			w.err = fmt.Errorf("%s: %w", what, err)
		}
	})
	return err == nil
}

// may is must for a step that a fault can excuse.
func (w *workload) may(what string, err error) bool {
	if w.machine.Faulty() || errors.Is(err, simfs.ErrKilled) {
		return err == nil
	}
	return w.must(what, err)
}

// idle lets the background work of so much time happen.
func idle(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// byHand acts on the store's directory, from a process that no fault hits.
func (w *workload) byHand(act func(dir string) error) {
	p := w.machine.Disk.Start(nil)
	defer p.Exit()
	w.must("by hand", act(p.Path(crashtest.StoreDir)))
}

func (w *workload) files(except ...string) (t tree) {
	w.byHand(func(dir string) (err error) {
		t, err = readTree(dir, except...)
		return err
	})
	return t
}

// checkFiles compares the bare files with the models.
func (w *workload) checkFiles(when string) {
	files := w.files(metaFolder)
	for _, m := range w.lanes() {
		s, err := files.state(m.classes)
		if err == nil {
			err = m.clone().saw(s, false)
		}
		w.must("the bare files "+when, err)
	}
}

// client is a process of a workload.
type client struct {
	*workload
	proc *simfs.Process
	opts persist.Options
	db   *persist.DB // nil while it is not open
}

func (w *workload) start(opts persist.Options, hooks ...simfs.Hook) *client {
	opts.Logger = quiet
	c := &client{workload: w, proc: w.machine.StartProcess(hooks...), opts: opts}
	w.clients = append(w.clients, c)
	return c
}

// open reports whether the store is open. Each step calls it, so that a failed
// attempt is followed by another.
func (c *client) open() bool {
	if c.db == nil {
		c.locked(func() { c.clean = c.clean && c.opts.ReadOnly })
		var err error
		c.db, err = persist.Open(c.proc.Path(crashtest.StoreDir), &c.opts)
		c.may("open", err)
	}
	return c.db != nil
}

func (c *client) close() {
	if c.db == nil {
		return
	}
	db := c.db
	c.db = nil
	last := !c.opts.ReadOnly && !slices.ContainsFunc(c.clients, func(o *client) bool { return o.db != nil && !o.opts.ReadOnly })
	if err := db.Close(); c.may("close", err) && last {
		c.locked(func() { c.clean = true })
		c.checkFiles("after Close")
	}
}

// kill ends the process between two operations.
func (c *client) kill() {
	c.proc.Kill()
	if c.db != nil {
		_ = c.db.Close() // only to end its goroutines
		c.db = nil
	}
}

// step reports whether an operation succeeded.
func (c *client) step(what string, op func(*persist.DB) error) bool {
	return c.open() && c.may(what, op(c.db))
}

func (c *client) gc() bool {
	return c.step("gc", func(db *persist.DB) error {
		_, err := db.GC(background)
		if errors.Is(err, syscall.EIO) && c.machine.Fault.Err != nil && !c.machine.Faulty() {
			_, err = db.GC(background) // syncfs tells once of a failure that has passed
		}
		return err
	})
}

func (c *client) checkpoint() bool {
	return c.step("checkpoint", func(db *persist.DB) error { return db.Checkpoint(background) })
}

// write reports whether the store gave an answer, which may be a refusal.
func (c *client) write(m *model, w ...change) bool {
	return c.step(fmt.Sprint(w), func(db *persist.DB) error {
		for i := range w {
			if w[i].Verb == swap {
				class, key := w[i].ID.split()
				old, err := db.FetchLatest(background, class, key)
				if err != nil {
					return err
				}
				w[i].Old, w[i].version = labelIn(old[0]), old[0].Version
			}
		}
		failure, wrong := m.write(w, func() error { return write(w).perform(background, db) })
		c.must("write", wrong)
		return failure
	})
}

func (c *client) read(m *model, settled bool) {
	c.step("read", func(db *persist.DB) error {
		if c.machine.Disk.Options().LargeFolders {
			// Only then does the read below take its names from the stored listings.
			if _, err := searchKeys(db, ""); err != nil {
				return err
			}
		}
		s, err := readState(db, m.classes...)
		if err == nil {
			c.must(fmt.Sprintf("read-only %t", c.opts.ReadOnly), m.saw(s, settled))
		}
		return err
	})
}

func (c *client) readAll(settled bool) {
	for _, m := range c.lanes() {
		c.read(m, settled)
	}
}

func readState(db *persist.DB, classes ...string) (state, error) {
	s := state{}
	for _, class := range classes {
		objects, err := db.FetchPrefix(background, class, "")
		if err != nil {
			return nil, err
		}
		maps.Copy(s, stateOf(objects))
	}
	return s, nil
}

func stateOf(objects []persist.Object) state {
	s := state{}
	for _, o := range objects {
		if o.Exists() {
			s[idOf(o.Version)] = labelIn(o)
		}
	}
	return s
}
