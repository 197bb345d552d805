package wal

import (
	"cmp"
	"errors"
	"io/fs"
	"math"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// OpenReadOnly opens the log without writing anything, and takes over d. With
// formatted false, the directory need not have a log.
func OpenReadOnly(d *disk.Dir, formatted bool) (*Log, error) {
	system, err := d.FS.Describe(d.Root)
	if err != nil {
		return nil, err
	}
	l := &Log{dir: d, layered: system.Layered}
	if err := l.attachReadOnly(formatted); err != nil {
		return nil, errors.Join(err, l.release())
	}
	return l, nil
}

func (l *Log) attachReadOnly(formatted bool) error {
	for {
		if err := l.mapIfThere(); err != nil {
			return err
		}
		// A writer announces itself before it changes the session, so one that
		// the count misses is seen below.
		static := &staticState{session: l.dir.Page().Session.Load(), end: startOf(1)}
		joins := l.dir.Page().Joins.Load()
		writers, _, err := l.dir.Writers()
		if err != nil {
			return err
		}
		if writers > 0 {
			return l.followWriters()
		}
		// The format's name is not flushed, so a log with records may outlive it.
		if _, headErr := l.dir.FS.Lstat(l.dir.Meta(headFile)); formatted || !errors.Is(headErr, fs.ErrNotExist) {
			err = l.readStatic(static)
		}
		if err := l.mapIfThere(); err != nil {
			return err
		}
		if l.dir.Page().Session.Load() == static.session {
			l.static.Store(static)
			l.seenJoin.start(l.dir, joins, static.end)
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

func (l *Log) followWriters() error {
	if err := l.mapIfThere(); err != nil {
		return err
	}
	return l.openFiles(l.dir.FS.Open)
}

func (l *Log) readStatic(static *staticState) (err error) {
	static.head, err = readHead(l.dir)
	static.end = startOf(static.head.Begun + 1)
	if err != nil || static.head.Begun == static.head.Retired {
		return err
	}
	if err := l.openFiles(l.dir.FS.Open); err != nil {
		return missingIsDamage(err)
	}
	static.head.GCHorizon = math.MaxInt64
	static.unretired = map[disk.Version]Op{}
	ends, err := l.readUnretired(static.head, func(r Record, _ []byte) error {
		static.head.LastTime = max(static.head.LastTime, r.Time)
		for _, op := range r.Ops {
			static.unretired[op.Version] = op
		}
		return nil
	})
	static.end = resumeAt(static.head, ends)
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
	static, err := l.staticView()
	if static != nil {
		l.seenApplied.raise(uint64(static.end))
		return static.end, err
	}
	applied, rose := l.loadRising(l.dir.Page().Applied.Load, &l.seenApplied)
	if rose {
		l.checkJoins()
	}
	return Pos(applied), cmp.Or(err, l.dir.Err())
}

// Flushed returns the position up to which writes may have files.
func (l *Log) Flushed() (Pos, error) {
	static, err := l.staticView()
	if static != nil {
		return static.end, err
	}
	flushed := l.flushed()
	return flushed, cmp.Or(err, l.dir.Err())
}

func (l *Log) staticView() (*staticState, error) {
	static := l.static.Load()
	if static == nil {
		return nil, nil
	}
	l.refreshing.Lock()
	defer l.refreshing.Unlock()
	if err := l.mapIfThere(); err != nil || l.dir.Page().Session.Load() == static.session {
		return static, cmp.Or(l.dir.Err(), err)
	}
	if err := cmp.Or(l.dir.Err(), l.followWriters()); err != nil {
		return static, err
	}
	l.static.Store(nil)
	return nil, nil
}
