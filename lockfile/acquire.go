package lockfile

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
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
		// Goroutines take turns, so that only one of them polls.
		if leave, err = queues.wait(ctx, path); err != nil {
			return nil, err
		}
	}
	var l *Lock
	began := time.Now()
	err = Poll(ctx, func() (err error) {
		l, err = tryFairly(path, mode, time.Since(began))
		if errors.Is(err, ErrBusy) {
			return busyError(path)
		}
		return err
	})
	if err != nil {
		leave()
		return nil, err
	}
	l.leave = leave
	return l, nil
}

// busyError names the lock in the report of a long wait.
func busyError(path string) error { return &fs.PathError{Op: "lock", Path: path, Err: ErrBusy} }

// Poll calls try until it returns anything but [ErrBusy], or ctx ends. A wait
// in the kernel could not be cancelled, and would pin a thread.
func Poll(ctx context.Context, try func() error) error {
	return retry.While(ctx, func(err error) bool { return errors.Is(err, ErrBusy) }, try)
}

// A process that takes a lock again as soon as it has released it would keep
// those who poll out for ever. So one who has waited long dates the lock file past
// its next try, and whoever has not waited as long stands back meanwhile.
const (
	starving   = 100 * time.Millisecond
	claimSlack = 10 * time.Millisecond
)

func tryFairly(path string, mode Mode, waited time.Duration) (*Lock, error) {
	starved := waited > starving
	l, err := Try(path, mode)
	if starved && errors.Is(err, ErrBusy) {
		setAhead(path, retry.LongestPause(waited)+claimSlack)
	}
	if err != nil {
		return nil, err
	}
	if ahead := time.Until(time.Unix(0, l.info.ModTime)); ahead <= 0 || ahead > retry.MaxPause+claimSlack {
		return l, nil
	} else if starved {
		setAhead(path, 0)
		return l, nil
	}
	return nil, cmp.Or(l.Release(), ErrBusy)
}

// setAhead may fail, as on another user's file. The lock is then only less fair.
func setAhead(path string, ahead time.Duration) {
	_ = vfs.At(path).SetModTime(path, time.Now().Add(ahead))
}
