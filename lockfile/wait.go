package lockfile

import (
	"context"
	"errors"
	"io/fs"
	"sync"
	"time"

	"github.com/fsjournal/fsjournal/internal/retry"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// maxSleepers bounds the files that a process waits for in the kernel, since each takes a thread.
const maxSleepers = 64

// reopenEvery is how often a waiter looks at its path again. Nothing wakes it if the file is moved or
// removed while it stays locked, as by [Lock.Move].
const reopenEvery = 100 * time.Millisecond

var errTooManySleepers = errors.New("too many threads are waiting for locks")

// sleepFor waits in the kernel for a path's exclusive lock. The caller has that path's turn.
func sleepFor(ctx context.Context, path string) (*Lock, error) {
	defer retry.ReportIfLong(busyError(path)).Stop()
	for {
		brief, cancel := context.WithTimeout(ctx, reopenEvery)
		l, err := sleepOnFile(brief, path)
		cancel()
		if errors.Is(err, context.DeadlineExceeded) {
			if err = ctx.Err(); err == nil {
				continue // a sleeper on the same file keeps its place in the kernel
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			l, err = Try(path, Exclusive)
		}
		if !errors.Is(err, ErrBusy) {
			return l, err
		}
	}
}

// sleepOnFile fails with [fs.ErrNotExist] if the file is not at its path, or is no longer once it is free.
func sleepOnFile(ctx context.Context, path string) (*Lock, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	fsys := vfs.At(path)
	file, err := fsys.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	s, done := sleepers.use(sleeperKey{path, info.ID})
	if s == nil {
		return nil, errors.Join(errTooManySleepers, file.Close())
	}
	if file, err = s.lock(ctx, file, done); err != nil {
		return nil, err
	}
	l := &Lock{fsys: fsys, path: path, held: lockedFile{file}, leave: func() {}}
	if stale, err := l.releaseIfStale(); err != nil {
		return nil, err
	} else if stale {
		return nil, fs.ErrNotExist
	}
	return l, nil
}

// lockedFile is a handle that is open only to hold a lock.
type lockedFile struct{ vfs.File }

// Unlock comes before Close, since a child between fork and exec shares the descriptor.
func (f lockedFile) Unlock() error { return errors.Join(f.File.Unlock(), f.Close()) }

type sleeperKey struct {
	path string
	id   vfs.ID
}

type usedSleeper struct {
	sleeper
	users int
}

// sleeperSet has a sleeper for each file that some goroutine is waiting on.
type sleeperSet struct {
	mu     sync.Mutex
	byFile map[sleeperKey]*usedSleeper
}

var sleepers = sleeperSet{byFile: map[sleeperKey]*usedSleeper{}}

// use returns nil if there are too many.
func (set *sleeperSet) use(key sleeperKey) (_ *sleeper, done func()) {
	set.mu.Lock()
	defer set.mu.Unlock()
	s := set.byFile[key]
	if s == nil && len(set.byFile) >= maxSleepers {
		return nil, nil
	} else if s == nil {
		s = new(usedSleeper)
		set.byFile[key] = s
	}
	s.users++
	return &s.sleeper, func() {
		set.mu.Lock()
		defer set.mu.Unlock()
		if s.users--; s.users == 0 {
			delete(set.byFile, key)
		}
	}
}
