package wal

import (
	"cmp"
	"context"
	"io/fs"
	"slices"
	"sync"
	"syscall"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/parallel"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/keys"
)

// Round is the applied records whose deferred files are about to be made.
type Round struct {
	From, To Pos
	Ops      []*Op // in log order; only those that have no file count as Deferred
}

// Filter decides which of a round's deferred files are needed, and calls makeFiles once with those.
// If that succeeds, the others will never exist. It runs under the checkpoint lock.
type Filter func(ctx context.Context, r Round, makeFiles func(needed []*Op) error) error

// FilterWith sets the filter. Call it before any other method. Without one, every file is made.
func (l *Log) FilterWith(f Filter) { l.filter = f }

func (l *Log) made() Pos { return Pos(l.dir.Page().Made.Load()) }

// Made returns the position up to which no deferred file is pending, and whether any is after it.
func (l *Log) Made() (upTo Pos, pending bool) {
	if static := l.static.Load(); static != nil {
		return static.end, false
	}
	upTo = l.made()
	return upTo, Pos(l.dir.Page().LastDeferred.Load()) > upTo
}

// MakingFailed reports whether the last attempt to make the deferred files has failed.
func (l *Log) MakingFailed() bool { return l.dir.Page().MakingFailed.Load() }

// Unrecovered reports whether a recovery has left files pending, and no checkpoint has retired their records yet.
func (l *Log) Unrecovered() bool { return startOf(l.Retired()+1) < Pos(l.dir.Page().Recovered.Load()) }

// LacksRoom reports whether an error only says that the deferred files must wait for room on the disk.
func (l *Log) LacksRoom(err error) bool { return vfs.IsFull(err) && l.MakingFailed() }

// MakeFiles makes the deferred files of all writes that have returned, other than those that
// are garbage already. It flushes nothing.
func (l *Log) MakeFiles(ctx context.Context) error { return l.lockAndMakeFiles(untilCanceled(ctx)) }

// TryMakeFiles is MakeFiles that fails with [ErrTryLater] rather than wait for long.
func (l *Log) TryMakeFiles(ctx context.Context) error { return l.lockAndMakeFiles(briefly(ctx)) }

func (l *Log) lockAndMakeFiles(w waiter) error {
	if _, pending := l.Made(); !pending {
		return nil
	}
	return l.withCheckpointLock(w, func() error { return l.makeFiles(w) })
}

// makeFiles needs the checkpoint lock. A round that fails, or whose process dies, is done again as a whole.
func (l *Log) makeFiles(w waiter) error {
	p, to := l.dir.Page(), l.applied()
	from, pending := l.Made()
	if !pending || to <= from {
		return nil
	}
	round, err := l.readRound(from, to)
	makeFiles := func(needed []*Op) error {
		p.Making.Raise(uint64(to))
		if err := l.placeAll(w.ctx, needed); err != nil {
			return err
		}
		p.MakingFailed.Store(false)
		p.Made.Store(uint64(to))
		return nil
	}
	if err == nil && l.filter != nil {
		err = l.filter(w.ctx, round, makeFiles)
	} else if err == nil {
		err = makeFiles(slices.DeleteFunc(round.Ops, func(op *Op) bool { return !op.Deferred }))
	}
	if l.made() < to && w.ctx.Err() == nil {
		p.MakingFailed.Store(true)
	}
	return err
}

func (l *Log) readRound(from, to Pos) (Round, error) {
	round := Round{From: from, To: to}
	err := l.Read(from, to, func(r Record) error {
		for i := range r.Ops {
			op := &r.Ops[i]
			if l.isDeferred(*op, r) {
				exists, err := l.madeEarly(op.Version, r.End)
				if err != nil {
					return &ApplyError{l.dir.Path(op.Version), err}
				}
				op.recovered, op.Deferred = !op.Deferred, !exists
			}
			if !op.Deferred {
				op.Data = nil
			}
			round.Ops = append(round.Ops, op)
		}
		return nil
	})
	return round, err
}

// isDeferred reports whether a round must see to a file. Recovery leaves it those that it had no room for.
func (l *Log) isDeferred(op Op, r Record) bool {
	return op.Deferred || op.Temp == "" && r.End <= Pos(l.dir.Page().Recovered.Load())
}

// madeEarly reports whether a round that is not complete has made a pending version's file.
func (l *Log) madeEarly(v disk.Version, end Pos) (bool, error) {
	if end > Pos(l.dir.Page().Making.Load()) {
		return false, nil
	}
	_, err := l.dir.FS.Lstat(l.dir.Path(v))
	return err == nil, vfs.Ignore(vfs.Ignore(err, fs.ErrNotExist), syscall.ENOTDIR)
}

// placeAll goes on past a failure. On a full disk, each tombstone that it makes lets GC free some room.
func (l *Log) placeAll(ctx context.Context, ops []*Op) error {
	var mu sync.Mutex
	var first error
	withShare := func(share disk.ReserveShare) func(Op) error {
		keep := sync.OnceValue(func() error { return l.dir.KeepReserve(share) })
		return func(op Op) error {
			if err := keep(); err != nil {
				return err
			}
			return l.dir.PlaceWithShare(share, op.Version, op.Data)
		}
	}
	placeDeferred, placeRecovered := withShare(disk.DeferredShare), withShare(disk.RecoveredShare)
	err := parallel.For(len(ops), parallel.Cores(), func(i int) error {
		place := placeDeferred
		if ops[i].Ext == keys.Deleted {
			place = l.applyOp
		} else if ops[i].recovered {
			place = placeRecovered
		}
		if err := place(*ops[i]); err != nil {
			mu.Lock()
			defer mu.Unlock()
			first = cmp.Or(first, error(&ApplyError{l.dir.Path(ops[i].Version), err}))
		}
		return ctx.Err()
	})
	return cmp.Or(err, first)
}

// releaseSpooled does the one part of a checkpoint that deletes cannot do without: a large value
// keeps its space for as long as it has its temporary name.
func (l *Log) releaseSpooled(from Pos) error {
	var files fileSet
	err := l.Read(from, l.applied(), func(r Record) error {
		for _, op := range r.Ops {
			if op.Temp == "" {
				continue
			}
			if _, err := l.dir.FS.Lstat(l.dir.In(op.Folder(), op.Temp)); err == nil {
				files.add(Record{Ops: []Op{op}})
			} else if vfs.Ignore(err, fs.ErrNotExist) != nil {
				return err
			}
		}
		return nil
	})
	if err != nil || files.Empty() {
		return err
	}
	if err := l.flushFiles(func() error { return l.dir.Flush(&files.FlushSet) }); err != nil {
		return err
	}
	return files.dropSpooled(l.dir)
}
