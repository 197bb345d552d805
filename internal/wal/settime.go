package wal

import (
	"context"

	"github.com/fsjournal/fsjournal/internal/disk"
)

// SetTimeBack lowers the store's last time to t, so that later writes are dated by a
// clock that was ahead and has been corrected. Versions dated after t are then from the
// future. It fails with [ErrTryLater] if other writers keep adding records.
func (l *Log) SetTimeBack(ctx context.Context, t int64) error {
	w := briefly(ctx)
	return l.withCheckpointLock(w, func() error {
		if l.LastTime() <= t {
			return nil
		}
		// Otherwise a tombstone that GC has removed could return after a power cut, and
		// hide a write that is dated before it.
		var folders disk.FlushSet
		err := l.dir.Walk(disk.Folder{}, func(f disk.Folder, _ []disk.Entry) error {
			folders.AddFolder(f)
			return nil
		})
		if err == nil {
			err = l.flushFiles(func() error { return l.dir.Flush(&folders) })
		}
		for attempt := 0; attempt < 4 && err == nil; attempt++ {
			var done bool
			if done, err = l.setTimeIfIdle(w, t); done || err != nil {
				return err
			}
			err = l.checkpoint(w, false)
		}
		if err != nil {
			return err
		}
		return ErrTryLater
	})
}

// setTimeIfIdle does nothing while any record is unretired. Recovery would raise the
// time again, and GC tells logged versions from retired ones by their times.
func (l *Log) setTimeIfIdle(w waiter, t int64) (done bool, err error) {
	if err := l.lockAppend(w); err != nil {
		return false, err
	}
	defer l.appendLock.Unlock()
	p, tail := l.dir.Page(), l.tail()
	if tail != startOf(p.Retired.Load()+1) {
		return false, nil
	}
	before := p.LastTime.Load()
	p.GCHorizon.Store(disk.AfterSetBack(p.GCHorizon.Load(), t))
	p.RetiredTime.Store(t)
	p.LastTime.Store(t)
	if err := l.writeHead(p.Retired.Load(), tail.gen()); err != nil {
		p.LastTime.Store(before)
		return false, err
	}
	return true, nil
}
