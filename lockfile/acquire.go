package lockfile

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/fsjournal/fsjournal/internal/retry"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// Acquire waits for a lock until ctx ends. A missing lock file is made, with
// the mode of its folder and, when root makes it, the folder's owner.
func Acquire(ctx context.Context, path string, mode Mode) (*Lock, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	leave := func() {}
	if mode == Exclusive {
		// Goroutines take turns, so that only one of them waits on the file.
		if leave, err = queues.wait(ctx, path); err != nil {
			return nil, err
		}
	}
	l, err := acquire(ctx, path, mode)
	if err != nil {
		leave()
		return nil, err
	}
	l.leave = leave
	return l, nil
}

// busyError names the lock in the report of a long wait.
func busyError(path string) error { return &fs.PathError{Op: "lock", Path: path, Err: ErrBusy} }

// Poll calls try until it returns anything but [ErrBusy], or ctx ends.
func Poll(ctx context.Context, try func() error) error {
	return retry.While(ctx, func(err error) bool { return errors.Is(err, ErrBusy) }, try)
}

func acquire(ctx context.Context, path string, mode Mode) (l *Lock, err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if l, err = tryFairly(path, mode); !errors.Is(err, ErrBusy) {
		return l, err
	}
	defer time.AfterFunc(starving, func() { setModTime(path, contended) }).Stop()
	// On Windows, the lock of a [vfs.File] is on another byte than that of [Try], and would not exclude it.
	if mode == Exclusive && os.PathSeparator != '\\' {
		if l, err = sleepFor(ctx, path); !errors.Is(err, errTooManySleepers) {
			return l, err
		}
	}
	err = Poll(ctx, func() (err error) {
		if l, err = Try(path, mode); errors.Is(err, ErrBusy) {
			return busyError(path)
		}
		return err
	})
	return l, err
}

// A process that takes a lock again as soon as it has released it could be quicker each time than
// one that has to wake up. So a waiter that is starving gives the lock file a certain date, and
// newcomers that see this stand back for a moment. The first that then finds the lock free resets it.
const (
	starving  = 100 * time.Millisecond
	standBack = 2 * time.Millisecond
)

var contended = time.Date(2001, time.January, 1, 0, 0, 0, 0, time.UTC)

func tryFairly(path string, mode Mode) (*Lock, error) {
	l, err := Try(path, mode)
	if err != nil || l.info.ModTime != contended.UnixNano() {
		return l, err
	}
	if err := l.Release(); err != nil {
		return nil, err
	}
	time.Sleep(standBack)
	if l, err = Try(path, mode); err == nil {
		setModTime(path, time.Now())
	}
	return l, err
}

// setModTime may fail, as on another user's file. The lock is then only less fair.
func setModTime(path string, t time.Time) { _ = vfs.At(path).SetModTime(path, t) }
