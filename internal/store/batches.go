package store

import (
	"cmp"
	"context"

	"github.com/fsjournal/fsjournal/internal/changelog"
	"github.com/fsjournal/fsjournal/internal/wal"
)

// EachBatch calls use with the changes of each record that a reader has before a position.
func EachBatch(ctx context.Context, reader *wal.ChangeReader, to wal.Pos, use func([]changelog.Change) error) (err error) {
	for more := true; more && err == nil; err = cmp.Or(err, ctx.Err()) {
		var batches []changelog.Batch
		batches, more, err = reader.Next(to)
		for i := 0; i < len(batches) && err == nil; i++ {
			err = use(batches[i].Changes)
		}
	}
	return err
}
