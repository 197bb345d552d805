package wal

import (
	"errors"
	"io/fs"
	"log/slog"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// Replace moves a damaged log aside and starts a new one. It first restores the
// files of the records that can still be read. The caller holds the gate, and no
// writer is live.
func Replace(d *disk.Dir, now int64) error {
	past := Past{LastTime: now - 1, Collected: now, Forgotten: now}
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
	d.Name()
	l := &Log{dir: d, logger: slog.New(slog.DiscardHandler)} // the check reports what is aside
	var files fileSet
	if err = missingIsDamage(l.openFiles(d.FS.Open)); err == nil {
		past.LastTime, err = l.restoreAll(h, past.LastTime, &files)
	}
	return errors.Join(vfs.Ignore(err, disk.ErrDamaged), d.Flush(&files.FlushSet), l.release())
}
