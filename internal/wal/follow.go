package wal

import (
	"cmp"
	"errors"
	"io/fs"
	"math"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// coldState is what a read-only opener knows of a store with no live writer. It
// holds until the page shows that a writer has opened the store.
type coldState struct {
	session   uint64
	head      head
	unretired map[disk.Version]Op
}

// OpenReadOnly opens the log without writing anything, and takes over d. With
// formatted false, the directory need not have a log.
func OpenReadOnly(d *disk.Dir, formatted bool) (*Log, error) {
	system, err := d.FS.Describe(d.Root)
	if err != nil {
		return nil, err
	}
	l := &Log{dir: d, layered: system.Layered}
	if err := l.observe(formatted); err != nil {
		return nil, errors.Join(err, l.release())
	}
	return l, nil
}

func (l *Log) observe(formatted bool) error {
	for {
		if err := l.mapIfThere(); err != nil {
			return err
		}
		// A writer announces itself before it changes the session, so one that
		// the count misses is seen below.
		cold := &coldState{session: l.dir.Page().Session.Load()}
		writers, _, err := l.dir.Writers()
		if err != nil {
			return err
		}
		if writers > 0 {
			return l.warm()
		}
		// The format's name is not flushed, so a log with records may outlive it.
		if _, headErr := l.dir.FS.Lstat(l.dir.Meta(headFile)); formatted || !errors.Is(headErr, fs.ErrNotExist) {
			err = l.readCold(cold)
		}
		if err := l.mapIfThere(); err != nil {
			return err
		}
		if l.dir.Page().Session.Load() == cold.session {
			l.cold.Store(cold)
			return err
		}
		formatted = true
	}
}

func (l *Log) mapIfThere() error {
	if l.dir.Mapped() && l.layered {
		return l.dir.RemapPage()
	} else if l.dir.Mapped() {
		return nil
	}
	return vfs.Ignore(l.dir.MapPage(false), fs.ErrNotExist)
}

func (l *Log) warm() error {
	if err := l.mapIfThere(); err != nil {
		return err
	}
	return l.openFiles(l.dir.FS.Open)
}

func (l *Log) readCold(cold *coldState) (err error) {
	cold.head, err = readHead(l.dir)
	if err != nil || cold.head.Begun == cold.head.Retired {
		return err
	}
	if err := l.openFiles(l.dir.FS.Open); err != nil {
		return missingIsDamage(err)
	}
	cold.head.GCHorizon, cold.head.DeleteHorizon = math.MaxInt64, math.MaxInt64
	cold.unretired = map[disk.Version]Op{}
	ends, err := l.readUnretired(cold.head, func(r Record, _ []byte) error {
		for _, op := range r.Ops {
			cold.unretired[op.Version] = op
		}
		return nil
	})
	for _, end := range ends {
		// A killed writer's record must not be shown while a power cut could take
		// it back. Read-only media refuse this, and have nothing unflushed.
		syncErr := l.file(end).SyncData()
		if errors.Is(syncErr, fs.ErrPermission) {
			syncErr = l.dir.FS.SyncFile(l.path(end)) // Windows flushes only through a writable handle
		}
		if !vfs.IsRefusal(syncErr) {
			err = errors.Join(err, syncErr)
		}
	}
	return err
}

// Applied returns the position up to which every write is visible. It makes no
// system call, unless no writer has ever opened the directory.
func (l *Log) Applied() (Pos, error) {
	cold, err := l.stillCold()
	if cold != nil {
		return startOf(cold.head.Begun + 1), err
	}
	applied := l.applied()
	return applied, cmp.Or(err, l.dir.Err())
}

// Flushed returns the position up to which writes may have files.
func (l *Log) Flushed() (Pos, error) {
	cold, err := l.stillCold()
	if cold != nil {
		return startOf(cold.head.Begun + 1), err
	}
	flushed := l.flushed()
	return flushed, cmp.Or(err, l.dir.Err())
}

func (l *Log) stillCold() (*coldState, error) {
	cold := l.cold.Load()
	if cold == nil {
		return nil, nil
	}
	l.thawing.Lock()
	defer l.thawing.Unlock()
	if err := l.mapIfThere(); err != nil || l.dir.Page().Session.Load() == cold.session {
		return cold, cmp.Or(l.dir.Err(), err)
	}
	if err := cmp.Or(l.dir.Err(), l.warm()); err != nil {
		return cold, err
	}
	l.cold.Store(nil)
	return nil, nil
}

// Unretired returns the writes that a read-only opener must take from the log,
// as no writer has restored their files since a crash. It must not be changed.
func (l *Log) Unretired() map[disk.Version]Op {
	if cold := l.cold.Load(); cold != nil {
		return cold.unretired
	}
	return nil
}

// InFlight reports whether a write has reached the log but is not yet visible.
func (l *Log) InFlight() bool {
	tail := l.tail()
	return l.cold.Load() == nil && (l.dir.Page().Appending.Load() || tail.offset() > 0 && l.applied() < tail)
}

// LastTime returns a time that the store's clock is known to have passed.
func (l *Log) LastTime() int64 {
	if cold := l.cold.Load(); cold != nil {
		return cold.head.LastTime
	}
	return l.dir.Page().LastTime.Load()
}

// Horizons returns GCHorizon and DeleteHorizon of the [disk.Page].
func (l *Log) Horizons() (collected, forgotten int64) {
	if cold := l.cold.Load(); cold != nil {
		return cold.head.GCHorizon, cold.head.DeleteHorizon
	}
	return l.dir.Page().GCHorizon.Load(), l.dir.Page().DeleteHorizon.Load()
}

// LostRecords changes whenever records that were never flushed have been given up.
func (l *Log) LostRecords() uint64 { return l.dir.Page().LostRecords.Load() }

// TombstoneRemovals changes before any process's GC removes a tombstone.
func (l *Log) TombstoneRemovals() uint64 { return l.dir.Page().TombstoneRemovals.Load() }
