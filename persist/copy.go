package persist

import (
	"cmp"
	"context"
	"errors"

	"github.com/fsjournal/fsjournal/internal/backup"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/internal/transfer"
)

// Progress hears how many bytes of some long work are done. It may be nil.
type Progress func(done, total int64)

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
}

// Backup copies the store as it is at one moment, history and retention
// included, into a folder that is new or empty. The copy is a store, and is
// durable when Backup returns. Writers go on meanwhile, and GC pauses.
//
// Foreign files and symbolic links under the classes are copied too. Anything
// there that cannot be copied fails the backup, and so does a damaged file.
func (db *DB) Backup(ctx context.Context, folder string, opts *BackupOptions) (Copied, error) {
	opts = cmp.Or(opts, new(BackupOptions))
	copied, err := backup.Run(ctx, db.store, folder, backup.Options{Link: opts.Link, Progress: opts.Progress})
	return Copied(copied), err
}

// Restore copies a backup into a directory that is new or empty. If a file of the
// backup is missing or has changed, it fails with a [DamageError] and copies nothing.
func Restore(ctx context.Context, from, dir string, progress Progress) (Copied, error) {
	if err := store.RequireStore(from); err != nil {
		return Copied{}, err
	}
	source, err := Open(from, &Options{ReadOnly: true})
	if err != nil {
		return Copied{}, err
	}
	copied, err := backup.Run(ctx, source.store, dir, backup.Options{Restore: true, Progress: progress})
	return Copied(copied), errors.Join(err, source.Close())
}

// Transfer is what [DB.Import] or [DB.Export] has done.
type Transfer struct {
	Written   int
	Unchanged int
	// Skipped has the reason for each file that was left out. The rest went on.
	Skipped []error
	// Renamed has the files that needed another name, and the names they got.
	Renamed map[string]string
}

// Import stores each regular file below a folder, with its relative path as the
// key. A file that its key already holds adds no version, so it is safe to run
// again. Modes, times, links and empty folders are not kept.
//
// A version gets its file's extension where it can, and otherwise "bin".
func (db *DB) Import(ctx context.Context, class, folder string, progress Progress) (Transfer, error) {
	done, err := transfer.Import(ctx, db.store, class, folder, progress)
	return Transfer(done), err
}

// Export writes the keys of one class that a query matches into a folder, as
// ordinary files named by the keys. It overwrites nothing, and writes nothing
// outside the folder. For a copy of one moment, set [Query.At] or use [DB.Backup].
//
// A segment that no path can hold, such as "..", is escaped as in the store. A
// key that is also a folder becomes the [OwnValueFile] in it. A damaged value is
// skipped, and gives a [DamageError] once the rest is written.
func (db *DB) Export(ctx context.Context, q Query, folder string, progress Progress) (Transfer, error) {
	done, err := transfer.Export(ctx, db.store, store.Query(q), folder, progress)
	return Transfer(done), err
}
