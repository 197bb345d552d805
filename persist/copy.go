package persist

import (
	"context"

	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/internal/transfer"
)

// Progress hears how many bytes of some long work are done. It may be nil.
type Progress func(done, total int64)

// Transfer is what [DB.Import] or [DB.Export] has done.
type Transfer struct {
	Written   int
	Unchanged int
	// Skipped has the reason for each file that was left out. The rest went on.
	Skipped []error
	// Renamed has the keys that an export gave another name, and the names they got.
	Renamed map[string]string
}

// Import stores each regular file below a folder, with its relative path as the
// key. A file that its key already holds adds no version, so it is safe to run
// again. Modes, times, links and empty folders are not kept. A file is skipped if
// its path cannot be a key as it is, as when it is not UTF-8.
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
