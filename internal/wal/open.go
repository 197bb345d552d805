package wal

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math/rand/v2"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/lockfile"
)

const (
	appendLockFile     = "append.lock"
	flushLockFile      = "flush.lock"
	applyLockFile      = "apply.lock"
	checkpointLockFile = "checkpoint.lock"
)

// Past is what a new log takes over from the store's history.
type Past struct {
	LastTime, GCHorizon int64 // as in the [disk.Page]
	Empty               bool  // the store has no keys
}

// inheritedKeys is the bit of a salt which says that the store may have had keys before its log.
const inheritedKeys = 1

// Create gives a store an empty log, unless it has one. The caller holds the
// gate, and flushes the folder.
func Create(d *disk.Dir, past Past) error {
	if _, err := d.FS.Lstat(d.Meta(headFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := createLogFiles(d); err != nil {
		return err
	}
	return vfs.ReplaceFile(d.FS, d.Meta(headFile), firstHead(past), d.Perm)
}

func firstHead(past Past) []byte {
	h := head{Seq: 1, Salt: rand.Uint64() | 2 | inheritedKeys, LastTime: past.LastTime, GCHorizon: past.GCHorizon}
	if past.Empty {
		h.Salt &^= inheritedKeys
	}
	return h.newFile()
}

// EmptyFiles returns the files that [Create] makes in the [disk.MetaFolder], by name.
func EmptyFiles(past Past) map[string][]byte {
	zeros := make([]byte, minLogSize)
	return map[string][]byte{headFile: firstHead(past), logFiles[0]: zeros, logFiles[1]: zeros}
}

// IsFile reports whether a name in the [disk.MetaFolder] is one of those.
func IsFile(name string) bool { return name == headFile || name == logFiles[0] || name == logFiles[1] }

func createLogFiles(d *disk.Dir) error {
	for _, name := range logFiles {
		if err := vfs.ReplaceWithZeros(d.FS, d.Meta(name), minLogSize, d.Perm); err != nil {
			return err
		}
	}
	// Otherwise a power cut could keep the head and lose the files that it stands for.
	return d.FS.SyncDir(d.MetaPath())
}

// Open opens the log for writing, and takes over d. The caller holds the gate.
// The first writer recovers the store, and sets up the shared page.
func Open(d *disk.Dir, logger *slog.Logger, now int64) (*Log, error) {
	l := &Log{
		dir: d, logger: logger, writable: true, own: map[Pos]*commit{},
		appendLock: lockfile.NewMutex(d.Meta(appendLockFile)), flushLock: lockfile.NewMutex(d.Meta(flushLockFile)),
		applyLock: lockfile.NewMutex(d.Meta(applyLockFile)), checkpointLock: lockfile.NewMutex(d.Meta(checkpointLockFile)),
	}
	if err := l.join(now); err != nil {
		return nil, errors.Join(err, l.release())
	}
	return l, nil
}

func (l *Log) join(now int64) error {
	if err := l.dir.OpenVolume(); err != nil {
		return err
	}
	others, dead, err := l.dir.Writers()
	if err != nil {
		return err
	}
	if len(dead) > 0 {
		l.dir.FlushClasses() // one may have died changing a class's settings, with nothing in the log to recover
	}
	if others == 0 {
		err = l.start(now)
	} else {
		err = l.attach()
	}
	if err != nil {
		return err
	}
	if err := l.Verify(); err != nil {
		return fmt.Errorf("a program that has the store open must first stop: %w", err)
	}
	// Only now, so that a live writer always stands for a finished recovery.
	if err := l.dir.Join(); err != nil {
		return err
	}
	l.recordJoin()
	l.dir.Page().Session.Store(rand.Uint64())
	// A record from here on is applied after that change, so its files are made after it too.
	l.joinedAt = l.tail()
	return l.dir.Err()
}

// attach opens the files that every writer uses.
func (l *Log) attach() error {
	if err := l.dir.MapPage(true); err != nil {
		return err
	}
	return missingIsDamage(errors.Join(l.openFiles(l.dir.FS.OpenRW), l.openHead()))
}

// start is the first writer's work.
func (l *Log) start(now int64) error {
	d := l.dir
	d.NameWriter()
	h, err := readHead(d)
	if err != nil {
		return err
	}
	// None of these needs to be durable: every first writer makes them.
	err = d.WithReserve(func() error {
		for _, name := range []string{appendLockFile, flushLockFile, applyLockFile, checkpointLockFile} {
			if err := vfs.Touch(d.FS, d.Meta(name), d.Perm); err != nil {
				return err
			}
		}
		return d.MakePage()
	})
	if err != nil {
		return err
	}
	if err := l.attach(); err != nil {
		return err
	}
	next := startOf(h.Begun + 1)
	if h.Begun != h.Retired {
		_ = d.RemoveListings() // in case only the disk lost its power; a restart of the machine ends them anyway
		if err := l.keepUnretiredChanges(h); err != nil {
			return err
		}
		if h, next, err = l.recover(h, now); err != nil {
			return err
		}
	}
	if _, err := d.RemoveDeadWriters(); err != nil {
		return err
	}
	if err := d.FillReserve(); err != nil {
		return err
	}
	return l.resetPage(h, next)
}

// resetPage has the log go on at next. If that follows unretired records, their missing files are pending.
func (l *Log) resetPage(h head, next Pos) error {
	p := l.dir.Page()
	for i, f := range l.files {
		info, err := f.Stat()
		if err != nil {
			return err
		}
		p.LogSizes[i].Store(info.Size)
	}
	p.Appending.Store(false)
	p.Flushing.Store(false)
	p.FlushingFiles.Store(false)
	p.ApplyFailed.Store(false)
	p.Suspect.Store(0)
	p.Salt.Store(h.Salt)
	p.HeadSeq.Store(h.Seq)
	p.Begun.Store(h.Begun)
	p.Retired.Store(h.Retired)
	p.LastTime.Store(h.LastTime)
	p.SealedTime.Store(h.LastTime)
	p.RetiredTime.Store(h.LastTime)
	p.GCHorizon.Store(h.GCHorizon)
	p.Settings.Add(1)
	p.MakingFailed.Store(false)
	p.Recovered.Store(uint64(next))
	p.Making.Store(uint64(next))
	p.Made.Store(uint64(startOf(h.Retired + 1)))
	p.LastDeferred.Store(uint64(next))
	p.Tail.Store(uint64(next))
	p.Flushed.Store(uint64(next))
	p.Applied.Store(uint64(next))
	return nil
}
