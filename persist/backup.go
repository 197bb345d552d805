package persist

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/fsjournal/fsjournal/internal/backup"
)

// BackupOptions configures [DB.Backup].
type BackupOptions struct {
	// Link is an earlier backup on the same file system. Files that have not
	// changed since are shared with it, as hard links.
	Link     string
	Progress Progress
}

// Copied counts what a backup or a restore has written.
type Copied struct {
	Files  int
	Bytes  int64
	Linked int // files that are shared with an earlier backup
	// Time is the moment that a restore from an archive has brought back.
	Time time.Time
}

// Backup copies the store as it is at one moment, history and retention
// included, into a folder that is new or empty. The copy is a store, and is
// durable when Backup returns. Writers go on meanwhile, and GC pauses.
//
// Foreign files and symbolic links under the classes are copied too. Anything
// there that cannot be copied fails the backup, and so does a damaged file.
func (db *DB) Backup(ctx context.Context, folder string, opts *BackupOptions) (Copied, error) {
	opts = cmp.Or(opts, new(BackupOptions))
	copied, err := backup.ToFolder(ctx, db.store, folder, backup.Options{Link: opts.Link, Progress: opts.Progress})
	return Copied(copied), err
}

// BackupTo is [DB.Backup] that writes a tar archive. [RestoreFrom] reads it, and so
// does tar. Whatever part of it was written before a failure restores nothing.
func (db *DB) BackupTo(ctx context.Context, w io.Writer, progress Progress) (Copied, error) {
	copied, err := backup.ToStream(ctx, db.store, w, progress)
	return Copied(copied), err
}

// FollowOptions configures [DB.FollowBackup].
type FollowOptions struct {
	// Interval is the pause between increments. Zero means a second.
	Interval time.Duration
	// Keep is how far back a restore can go, at least. Zero means a day. It counts
	// only the time for which backups have run, so no wrong clock shortens it.
	Keep time.Duration
	// Report, if it is not nil, is called after each attempt to catch up, with its error.
	// The backup holds every commit from before upTo, which is zero until the first success.
	Report func(upTo time.Time, err error)
}

// FollowBackup keeps a continuous backup in a folder: an archive of the whole store,
// and then archives of what has changed. It goes on from whatever the folder holds,
// and refuses the folder of another store, or one that another call is writing to.
//
// It runs until ctx ends. It then archives the last changes, and returns nil if that
// succeeds. A failure that may pass, such as a full disk, is logged and retried.
// It fails with [ErrClosed] or [ErrMustReopen] if the handle does.
func (db *DB) FollowBackup(ctx context.Context, folder string, opts *FollowOptions) error {
	return backup.Follow(ctx, db.store, folder, backup.FollowOptions(*cmp.Or(opts, new(FollowOptions))))
}
