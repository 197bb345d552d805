package vfs

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"runtime"

	"github.com/fsnotify/fsnotify"
	"github.com/gofrs/flock"
)

// OS is the real file system.
var OS FS = osFS{}

type osFS struct{}

func pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}

func (osFS) Replace(from, to string) error {
	return retried(func() error { return os.Rename(from, to) })
}

func (osFS) NewLock(path string) Lock {
	return osLock{flock.New(path, flock.SetFlag(lockFlags))}
}

type osLock struct{ *flock.Flock }

func (l osLock) TryLock() (bool, error)  { return patiently(l.Flock.TryLock) }
func (l osLock) TryRLock() (bool, error) { return patiently(l.Flock.TryRLock) }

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

// Zero goes page by page. Linux caches a larger write as one unit, all of which
// every later write and flush would have to go through.
func (f *osFile) Zero(off int64, size int) (done int, err error) {
	page := make([]byte, os.Getpagesize())
	for n := 0; done < size && err == nil; done += n {
		n, err = f.WriteAt(page[:min(len(page), size-done)], off+int64(done))
	}
	return done, err
}

// fillWithNoise is Allocate for systems that have no call for it. Zeros would
// take no space where the file system compresses.
func (f *osFile) fillWithNoise(size int64) error {
	_, err := io.CopyN(io.NewOffsetWriter(f, 0), rand.Reader, size)
	return err
}

// renameIfFree is Rename for file systems that cannot refuse a taken name
// themselves. Our own processes exclude each other around it.
func renameIfFree(from, to string) error {
	if _, err := os.Lstat(to); err == nil {
		return pathError("rename", to, fs.ErrExist)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Rename(from, to)
}
