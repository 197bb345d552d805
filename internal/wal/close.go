package wal

import (
	"context"
	"errors"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// closeWait bounds how long Close waits for another process, which may be
// paused. What it then leaves undone falls to that process, or to recovery.
const closeWait = 10 * time.Second

// Close ends the use of the log. The last writer makes all files durable, and
// the others leave that to it: a checkpoint at every Close would soon move the
// log on past those who follow it.
func (l *Log) Close() error {
	if !l.writable {
		return l.release()
	}
	if err := l.Verify(); errors.Is(err, disk.ErrMustReopen) {
		return errors.Join(err, l.release())
	}
	return errors.Join(vfs.Ignore(l.leave(), context.DeadlineExceeded), l.release())
}

// leave takes the gate for each decision, or two writers could each leave the work
// to the other. The first checkpoint runs without the gate, so that a long one keeps
// nobody from opening the store. The second covers what a process wrote that came
// and went meanwhile, and writes again what the first failed to flush.
func (l *Log) leave() error {
	checkpoint := func() error { return l.lockAndCheckpoint(untilCanceled(context.Background()), true) }
	last := false
	gateErr := l.atGate(func(isLast bool) error {
		last = isLast
		if last {
			return nil
		}
		return l.dir.Leave()
	})
	if !last {
		return gateErr
	}
	if err := checkpoint(); err != nil {
		l.logger.Error("checkpoint failed", "store", l.dir.Root, "error", err)
	}
	return l.atGate(func(isLast bool) (err error) {
		if isLast {
			err = checkpoint()
		}
		return errors.Join(err, l.dir.Leave())
	})
}

// atGate calls work under the gate, and tells it whether no other writer is live.
func (l *Log) atGate(work func(last bool) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), closeWait)
	defer cancel()
	return l.dir.WithGate(ctx, func() error {
		others, _, err := l.dir.Writers()
		if err != nil {
			return err
		}
		return work(others == 0)
	})
}
