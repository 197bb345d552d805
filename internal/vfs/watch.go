package vfs

import (
	"errors"
	"runtime"

	"github.com/fsnotify/fsnotify"
)

func (osFS) NewWatcher(on func(Event)) (Watcher, error) {
	if runtime.GOOS != "linux" {
		// macOS spends a descriptor on every watched file and drops events
		// silently. Windows pins watched folders against removal.
		return nil, errors.ErrUnsupported
	}
	w, err := fsnotify.NewBufferedWatcher(256)
	if err != nil {
		return nil, err
	}
	watcher := &osWatcher{Watcher: w, done: make(chan struct{})}
	go watcher.deliver(on)
	return watcher, nil
}

type osWatcher struct {
	*fsnotify.Watcher
	done chan struct{}
}

func (w *osWatcher) deliver(on func(Event)) {
	defer close(w.done)
	for {
		select {
		case e, ok := <-w.Events:
			switch {
			case !ok:
				return
			case e.Has(fsnotify.Create):
				on(Event{e.Name, Created})
			case e.Has(fsnotify.Remove | fsnotify.Rename):
				on(Event{e.Name, Removed})
			default:
				on(Event{e.Name, Changed})
			}
		case _, ok := <-w.Errors:
			if !ok {
				return
			}
			on(Event{Op: Lost})
		}
	}
}

func (w *osWatcher) Close() error {
	err := w.Watcher.Close()
	<-w.done
	return err
}
