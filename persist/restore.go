package persist

import (
	"context"
	"io"
	"log/slog"
	"time"

	"github.com/fsjournal/fsjournal/internal/backup"
	"github.com/fsjournal/fsjournal/internal/store"
)

// BackupSource names a backup to restore from, by a Path or a Stream.
type BackupSource struct {
	// Path is a folder from [DB.Backup] or [DB.FollowBackup], or a file from [DB.BackupTo].
	Path string
	// Stream gives an archive from [DB.BackupTo]. It is read to its end, on another goroutine.
	Stream io.Reader
	// At chooses the last state of a continuous backup that was archived by that time.
	// Zero means the latest.
	At time.Time
}

// Restore is [RestoreFrom] for the latest state of the backup at a path.
func Restore(ctx context.Context, from, dir string, progress Progress) (Copied, error) {
	return RestoreFrom(ctx, BackupSource{Path: from}, dir, progress)
}

// RestoreFrom copies a backup into a directory that is new or empty. If a file or an
// archive of the backup is missing, cut off or changed, it fails with a [DamageError]
// that names it, and copies nothing. An archive of a later release gives [ErrFormat].
// For a stream, progress hears a total of -1.
//
// If a continuous backup can give the same state without a base that is damaged, it does, and
// logs a warning. If ctx ends while a stream is blocked, that Read is left running.
func RestoreFrom(ctx context.Context, from BackupSource, dir string, progress Progress) (Copied, error) {
	opts := store.Options{ReadOnly: true, Now: func() int64 { return time.Now().UnixNano() }, Logger: slog.Default()}
	copied, err := backup.Restore(ctx, backup.Source(from), dir, opts, progress)
	return Copied(copied), err
}
