package wal

import (
	"github.com/fsjournal/fsjournal/internal/disk"
)

// Unretired returns the writes that a read-only opener must take from the log,
// as no writer has restored their files since a crash. It must not be changed.
func (l *Log) Unretired() map[disk.Version]Op {
	if static := l.static.Load(); static != nil {
		return static.unretired
	}
	return nil
}

// InFlight reports whether a write has reached the log but is not yet visible.
func (l *Log) InFlight() bool {
	tail := l.tail()
	return l.static.Load() == nil && (l.dir.Page().Appending.Load() || tail.offset() > 0 && l.applied() < tail)
}

// FollowInFlight is [Log.Follow] for the records that are not visible yet. They may never become durable.
func (l *Log) FollowInFlight(each func(Record) error) error {
	if l.static.Load() != nil {
		return nil
	}
	return l.Follow(l.applied(), l.tail(), each)
}

// LastTime returns a time that the store's clock is known to have passed.
func (l *Log) LastTime() int64 {
	if static := l.static.Load(); static != nil {
		return static.head.LastTime
	}
	return l.dir.Page().LastTime.Load()
}

// GCHorizon returns a time from which GC has removed no version that was current.
func (l *Log) GCHorizon() int64 {
	if static := l.static.Load(); static != nil {
		return static.head.GCHorizon
	}
	return l.dir.GCHorizon()
}

// LostRecords changes whenever records that were never flushed have been given up.
func (l *Log) LostRecords() uint64 { return l.dir.Page().LostRecords.Load() }

// TombstoneRemovals changes before any process's GC removes a tombstone.
func (l *Log) TombstoneRemovals() uint64 { return l.dir.Page().TombstoneRemovals.Load() }

// NoteTombstoneRemoval changes [Log.TombstoneRemovals].
func (l *Log) NoteTombstoneRemoval() { l.dir.Page().TombstoneRemovals.Add(1) }

// RaiseGCHorizon records that GC is about to remove a version that was current until some time.
func (l *Log) RaiseGCHorizon(until int64) { l.dir.Page().GCHorizon.Raise(until) }

// Retired returns the newest generation whose files are all durable.
func (l *Log) Retired() uint32 { return l.dir.Page().Retired.Load() }

// RetiredTime returns the store's last time at the end of that generation.
func (l *Log) RetiredTime() int64 { return l.dir.Page().RetiredTime.Load() }

// FlushHasFailed reports whether a flush of files has failed since the first writer opened the store.
func (l *Log) FlushHasFailed() bool { return l.dir.Page().Suspect.Load() != 0 }
