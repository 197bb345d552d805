package wal

import (
	"cmp"
	"context"
	"errors"
	"io/fs"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/lockfile"
)

// Backlog returns the size of the current generation, and whether a checkpoint
// has anything to do.
func (l *Log) Backlog() (size int64, due bool) {
	p, tail := l.dir.Page(), l.tail()
	return tail.offset(), tail.offset() > 0 || p.Retired.Load()+1 < tail.gen() ||
		p.Appending.Load() || p.FlushingFiles.Load() || p.Suspect.Load() >= tail.gen()
}

// Checkpoint makes the files of all that was logged before the call durable,
// and retires its records.
func (l *Log) Checkpoint(ctx context.Context) error {
	return l.lockAndCheckpoint(untilCanceled(ctx), false)
}

// TryCheckpoint is Checkpoint that fails with [ErrTryLater] rather than wait for long.
func (l *Log) TryCheckpoint(ctx context.Context) error {
	return l.lockAndCheckpoint(briefly(ctx), false)
}

func (l *Log) lockAndCheckpoint(w waiter, final bool) error {
	return l.withCheckpointLock(w, func() error { return l.checkpoint(w, final) })
}

func (l *Log) withCheckpointLock(w waiter, work func() error) error {
	if err := w.wait(l.checkpointLock.Lock); err != nil {
		return err
	}
	defer l.checkpointLock.Unlock()
	if err := l.Verify(); err != nil {
		return err
	}
	// A flush reports a failure once, and it may have been any file's.
	if p := l.dir.Page(); p.FlushingFiles.Load() {
		p.Suspect.Store(l.tail().gen())
		p.FlushingFiles.Store(false)
	}
	return cmp.Or(work(), l.dir.Err())
}

// checkpoint needs the checkpoint lock. The final one announces no new
// generation, which tells the next opener that there is nothing to recover.
func (l *Log) checkpoint(w waiter, final bool) error {
	p := l.dir.Page()
	if p.Retired.Load()+1 < l.tail().gen() { // the last one failed or died half way
		if err := l.retire(w, false); err != nil {
			return err
		}
	}
	if _, due := l.Backlog(); !due && (!final || p.Begun.Load() == p.Retired.Load()) {
		return nil
	}
	if err := l.rotate(w); err != nil {
		return err
	}
	return l.retire(w, final)
}

// rotate ends the current generation. Writers go on in the other file.
func (l *Log) rotate(w waiter) error {
	if err := w.wait(l.flushLock.Lock); err != nil {
		return err
	}
	defer l.flushLock.Unlock()
	if err := l.rewriteUnflushed(w); err != nil {
		return err
	}
	if err := l.lockAppend(w); err != nil {
		return err
	}
	defer l.appendLock.Unlock()

	// Otherwise a power cut could keep a record of the next generation and lose one
	// that its conditions relied on.
	if err := l.flushTail(); err != nil {
		return err
	}
	p, tail := l.dir.Page(), l.tail()
	p.SealedTime.Store(p.LastTime.Load())
	l.endSlot(tail.gen()).Store(uint64(tail))
	p.Tail.Store(uint64(startOf(tail.gen() + 1)))
	return nil
}

// retire makes the sealed generation's files durable, and then says so in the head.
func (l *Log) retire(w waiter, final bool) error {
	p := l.dir.Page()
	gen := p.Retired.Load() + 1
	end := l.endOf(gen)
	if err := l.flushAndApply(w, end); err != nil {
		return err
	}
	if l.made() < end {
		if err := l.makeFiles(w); err != nil {
			return errors.Join(err, l.releaseSpooled(startOf(gen)))
		}
	}
	p.Made.Raise(uint64(startOf(gen + 1)))
	var files fileSet
	var changes batches
	suspect := gen <= p.Suspect.Load()
	if suspect {
		// A head whose flush failed may still have retired this generation. Nothing would then
		// restore the files that are about to be replaced.
		if err := l.repeatHead(w); err != nil {
			return err
		}
	}
	all := func(each func(Record) error) error { return l.Read(startOf(gen), end, each) }
	err := all(func(r Record) error {
		files.add(r)
		changes.add(r)
		if suspect {
			return l.rewriteFiles(w, r)
		}
		return nil
	})
	if err != nil {
		return err
	}
	err = l.flushFiles(func() error { return l.flushRecords(&files.FlushSet, all) })
	if errors.Is(err, errWriteLost) && !suspect {
		return l.retire(w, final) // which now writes the files again
	} else if err != nil {
		return err
	}
	if err := files.dropSpooled(l.dir); err != nil {
		return err
	}

	// The flush passes over missing files, and all are missing if the store has moved.
	if err := l.Verify(); err != nil {
		return err
	}
	if err := l.keepChanges(p.Salt.Load(), gen, changes); err != nil {
		return err
	}
	if err := l.recordRetired(w, gen, final); err != nil {
		return err
	}
	p.RetiredTime.Store(p.SealedTime.Load())

	// The records stay for followers, and the space for the next turn.
	return errors.Join(l.shrink(gen, max(minLogSize, 2*end.offset())), l.dir.FillReserve())
}

func (l *Log) repeatHead(w waiter) error {
	if err := l.lockAppend(w); err != nil {
		return err
	}
	defer l.appendLock.Unlock()
	return l.writeHead(l.dir.Page().Retired.Load(), l.dir.Page().Begun.Load())
}

func (l *Log) recordRetired(w waiter, gen uint32, final bool) error {
	if err := l.lockAppend(w); err != nil {
		return err
	}
	defer l.appendLock.Unlock()
	if !final || l.dir.Page().Begun.Load() > gen {
		return l.writeHead(gen, gen+1)
	}
	if err := l.writeHead(gen, gen); err != nil {
		return err
	}
	return errors.Join(l.shrink(gen, minLogSize), l.shrink(gen-1, minLogSize))
}

// shrink cuts the file of a retired generation down to size.
func (l *Log) shrink(gen uint32, size int64) error {
	if have := l.dir.Page().LogSizes[gen%2]; have.Load() > size {
		have.Store(size)
		return l.files[gen%2].Truncate(size)
	}
	return nil
}

// rewriteFiles has a record's files written again after a failed flush. In a live
// store, one that is missing or edited was meant to be.
func (l *Log) rewriteFiles(w waiter, r Record) error {
	for _, op := range r.Ops {
		if op.Temp != "" {
			continue // flushed before it was logged
		}
		state, err := l.compare(op, false)
		if err == nil && (state == edited || state == garbled || state == emptied) {
			err = l.dir.Redirty(op.Version)
		} else if err == nil && state != missing {
			err = w.wait(func(ctx context.Context) error {
				return lockfile.Poll(ctx, func() error { return l.dir.Rewrite(op.Version, op.Data) })
			})
		}
		if vfs.Ignore(err, fs.ErrNotExist) != nil {
			return err
		}
	}
	return nil
}

// flushFiles runs a flush, and records its failure for every process.
func (l *Log) flushFiles(flush func() error) error {
	p := l.dir.Page()
	p.FlushingFiles.Store(true)
	err := flush()
	if err != nil {
		p.Suspect.Store(l.tail().gen()) // at once, for readers
	}
	p.FlushingFiles.Store(err != nil)
	return err
}

// FlushFiles makes files durable for GC, in such a way that no checkpoint misses
// a failure. It fails with [ErrTryLater] while one is running or owed.
func (l *Log) FlushFiles(ctx context.Context, set *disk.FlushSet) error {
	return l.withCheckpointLock(briefly(ctx), func() error {
		if p := l.dir.Page(); p.Suspect.Load() > p.Retired.Load() {
			return ErrTryLater
		}
		return l.flushFiles(func() error { return l.dir.Flush(set) })
	})
}

// Scrub erases from the log's files all that was logged before the call, and from the
// change log the keys that are purged.
func (l *Log) Scrub(ctx context.Context, purged func(disk.Key) bool) error {
	w := untilCanceled(ctx)
	return l.withCheckpointLock(w, func() error {
		if err := l.checkpoint(w, false); err != nil {
			return err
		}
		// One file is always in use, so they take turns.
		for range l.files {
			if err := l.rotate(w); err != nil {
				return err
			}
			if err := l.retire(w, false); err != nil {
				return err
			}
			if err := l.wipe(startOf(l.dir.Page().Retired.Load())); err != nil {
				return err
			}
		}
		return l.retiredChanges(nil).Erase(purged)
	})
}

func (l *Log) wipe(of Pos) error {
	f := l.file(of)
	l.dir.Page().LogSizes[of.gen()%2].Store(minLogSize)
	if err := f.Truncate(minLogSize); err != nil {
		return err
	}
	if _, err := f.Zero(0, minLogSize); err != nil {
		return err
	}
	return f.Sync()
}
