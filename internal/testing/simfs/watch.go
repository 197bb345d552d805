package simfs

import (
	"errors"
	"io/fs"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// watcher queues events under the disk's lock and delivers them from a goroutine.
type watcher struct {
	*eventQueue
	proc *Process
	done chan struct{}
}

// NewWatcher implements [vfs.FS].
func (p *Process) NewWatcher(on func(vfs.Event)) (made vfs.Watcher, err error) {
	if p.disk.opts.NoWatcher {
		return nil, errors.ErrUnsupported
	}
	err = p.do(NewWatcher, p.root, func() error {
		w := &watcher{eventQueue: &eventQueue{dirs: map[string]*node{}}, proc: p, done: make(chan struct{})}
		w.wake.L = &p.disk.mu
		p.watchers[w.eventQueue] = struct{}{}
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
			n.watchers = map[*eventQueue]string{}
		}
		n.watchers[w.eventQueue], w.dirs[dir] = dir, n
		return nil
	})
}

func (w *watcher) Remove(dir string) error {
	w.wake.L.Lock()
	defer w.wake.L.Unlock()
	w.forget(dir)
	return nil
}

func (w *watcher) Close() error {
	w.wake.L.Lock()
	w.proc.stopWatcher(w.eventQueue)
	w.wake.L.Unlock()
	<-w.done
	return nil
}

// Overflow drops the events of all that happens during a function, and then
// tells every watcher that events were lost.
func (d *Disk) Overflow(during func()) {
	d.mu.Lock()
	d.dropEvents = true
	d.mu.Unlock()
	during()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.dropEvents = false
	d.root.walk(func(n *node) {
		for w := range n.watchers {
			d.send(w, vfs.Event{Op: vfs.Lost})
		}
	})
}
