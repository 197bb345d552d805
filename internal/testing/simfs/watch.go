package simfs

import (
	"errors"
	"io/fs"
	"path/filepath"
	"sync"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// watcher queues events under the disk's lock and delivers them from a goroutine.
type watcher struct {
	proc    *Process
	dirs    map[string]*node
	queue   []vfs.Event
	wake    sync.Cond
	stopped bool
	done    chan struct{}
}

// NewWatcher implements [vfs.FS].
func (p *Process) NewWatcher(on func(vfs.Event)) (made vfs.Watcher, err error) {
	if p.disk.opts.NoWatcher {
		return nil, errors.ErrUnsupported
	}
	err = p.do(NewWatcher, p.root, func() error {
		w := &watcher{proc: p, dirs: map[string]*node{}, done: make(chan struct{})}
		w.wake.L = &p.disk.mu
		p.watchers[w] = struct{}{}
		made = w
		go w.deliver(on)
		return nil
	})
	return made, err
}

func (w *watcher) deliver(on func(vfs.Event)) {
	defer close(w.done)
	for events := w.next(); events != nil; events = w.next() {
		for _, e := range events {
			on(e)
		}
	}
}

// next waits for events, and returns none once the watcher has stopped.
func (w *watcher) next() (events []vfs.Event) {
	w.wake.L.Lock()
	defer w.wake.L.Unlock()
	for len(w.queue) == 0 && !w.stopped {
		w.wake.Wait()
	}
	events, w.queue = w.queue, nil
	return events
}

func (w *watcher) send(e vfs.Event) {
	if !w.proc.disk.deaf {
		w.queue = append(w.queue, e)
		w.wake.Signal()
	}
}

func (w *watcher) Add(dir string) error {
	return w.proc.do(Watch, dir, func() error {
		if w.stopped {
			return fs.ErrClosed
		}
		n, _, err := w.proc.findKind(dir, vfs.Dir)
		if err != nil {
			return err
		}
		if n.watchers == nil {
			n.watchers = map[*watcher]string{}
		}
		n.watchers[w], w.dirs[dir] = dir, n
		return nil
	})
}

func (w *watcher) Remove(dir string) error {
	w.wake.L.Lock()
	defer w.wake.L.Unlock()
	w.forget(dir)
	return nil
}

func (w *watcher) forget(dir string) {
	if n := w.dirs[dir]; n != nil {
		delete(n.watchers, w)
		delete(w.dirs, dir)
	}
}

func (w *watcher) Close() error {
	w.wake.L.Lock()
	w.stop()
	w.wake.L.Unlock()
	<-w.done
	return nil
}

func (w *watcher) stop() {
	for dir := range w.dirs {
		w.forget(dir)
	}
	w.stopped, w.queue = true, nil
	delete(w.proc.watchers, w)
	w.wake.Signal()
}

func (d *Disk) notify(at place, op vfs.Op) {
	for w, dir := range at.dir.watchers {
		w.send(vfs.Event{Path: filepath.Join(dir, at.name), Op: op})
	}
}

func (d *Disk) notifyChanged(n *node) {
	for _, at := range n.names {
		d.notify(at, vfs.Changed)
	}
}

// unwatch ends the watches on a folder that has lost its name.
func (d *Disk) unwatch(n *node) {
	for w, dir := range n.watchers {
		w.send(vfs.Event{Path: dir, Op: vfs.Removed})
		w.forget(dir)
	}
}

// Overflow drops the events of all that happens during a function, and then
// tells every watcher that events were lost.
func (d *Disk) Overflow(during func()) {
	d.mu.Lock()
	d.deaf = true
	d.mu.Unlock()
	during()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.deaf = false
	d.root.walk(func(n *node) {
		for w := range n.watchers {
			w.send(vfs.Event{Op: vfs.Lost})
		}
	})
}
