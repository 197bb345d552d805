package wal

import (
	"errors"
	"io/fs"
	"log/slog"
	"slices"
	"syscall"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// Replace moves aside a log that cannot be recovered, and starts a new one. It first
// restores the files that can still be read and made. The caller holds the gate, and
// no writer is live.
func Replace(d *disk.Dir, now int64) error {
	past := Past{LastTime: now - 1, GCHorizon: now}
	if err := salvage(d, &past); vfs.Ignore(err, disk.ErrDamaged) != nil {
		return err
	}
	// Without a head the store stays closed, should this be cut off.
	for _, name := range []string{headFile, logFiles[0], logFiles[1]} {
		if _, err := d.MoveAside(d.Meta(name)); vfs.Ignore(err, fs.ErrNotExist) != nil {
			return err
		}
	}
	if err := Create(d, past); err != nil {
		return err
	}
	return d.FS.SyncDir(d.MetaPath())
}

func salvage(d *disk.Dir, past *Past) error {
	h, err := readHead(d)
	if err != nil {
		return err
	}
	past.LastTime = max(past.LastTime, h.LastTime)
	d.NameWriter()
	l := &Log{dir: d, logger: slog.New(slog.DiscardHandler)} // the check reports what is aside
	if err := missingIsDamage(l.openFiles(d.FS.Open)); err != nil {
		return errors.Join(vfs.Ignore(err, disk.ErrDamaged), l.release())
	}
	if err = l.openHead(); err == nil {
		err = l.confirmHead(&h)
	}
	if err != nil && !vfs.IsRefusal(err) { // a head that cannot be written is among the things to replace
		return errors.Join(err, l.release())
	}
	var files disk.FlushSet
	restored := map[disk.Version]bool{}
	readable := func(each func(Record) error) error { return vfs.Ignore(l.unretired(h)(each), disk.ErrDamaged) }
	err = readable(func(r Record) error {
		past.LastTime = max(past.LastTime, r.Time)
		return l.salvage(r, func(v disk.Version) {
			files.AddFile(v)
			restored[v] = true
		})
	})
	// The files are read back too, since the log is about to go.
	flushErr := l.flushRecords(&files, func(each func(Record) error) error {
		return readable(func(r Record) error {
			r.Ops = slices.DeleteFunc(r.Ops, func(op Op) bool { return !restored[op.Version] })
			return each(r)
		})
	})
	return errors.Join(err, flushErr, l.release())
}

// impossible lists the errors that say that a file cannot have its name or size here.
var impossible = []error{
	disk.ErrTaken, syscall.ENAMETOOLONG, syscall.ENOTDIR, syscall.EISDIR, syscall.ELOOP,
	syscall.EINVAL, syscall.EILSEQ, syscall.EMLINK, syscall.EFBIG, errors.ErrUnsupported,
}

// salvage restores those of a record's files that can be made. The content of any
// other stays in the old log or, if it is large, is moved aside with it.
func (l *Log) salvage(r Record, restored func(disk.Version)) error {
	for _, op := range r.Ops {
		err := l.restore(op)
		switch {
		case err == nil:
			restored(op.Version)
		case !slices.ContainsFunc(impossible, func(cause error) bool { return errors.Is(err, cause) }):
			return err // making room, mounting the disk or granting access loses nothing
		case op.Temp != "":
			if _, err := l.dir.MoveAside(l.dir.In(op.Folder(), op.Temp)); vfs.Ignore(err, fs.ErrNotExist) != nil {
				return err
			}
		}
	}
	return nil
}

func (l *Log) restore(op Op) error {
	if op.Temp == "" {
		state, err := l.compare(op, false)
		if err != nil {
			return err
		}
		if absent, err := l.restoreExisting(op, state); !absent {
			return err
		}
	}
	return l.applyOp(op)
}
