package persist

import (
	"context"
	"errors"
	"slices"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// UseReserve lets a write, and the rest of its batch, use the space that the store
// keeps in reserve for a full disk. It is for steps towards freeing space, such as
// taking a job or replacing a value with a smaller one. Deletes do not need it.
// A reader that is stored in this way must be able to seek.
func UseReserve() WriteOption { return func(o *writeOptions) { o.useReserve = true } }

// Reserve makes the store keep at least size more bytes in reserve than deletes
// need, as far as there is room; see [UseReserve]. The space stays taken after Close.
func (db *DB) Reserve(size int64) error {
	return db.changing(context.Background(), func(context.Context) error { return db.dir.GrowReserve(size) })
}

// freesSpace reports whether a batch may use the reserve.
func (b *Batch) freesSpace() bool {
	return slices.ContainsFunc(b.requests, func(r request) bool { return r.useReserve }) ||
		!slices.ContainsFunc(b.requests, func(r request) bool { return r.kind == opStore || r.kind == opRename })
}

// makingRoom calls work again for as long as it finds the disk full and some room
// can be made.
func (db *DB) makingRoom(ctx context.Context, work func() error) error {
	for collected := false; ; {
		err := work()
		if !vfs.IsFull(err) || errors.Is(err, ErrUnknownOutcome) {
			return err
		}
		made := false
		// The caller reports the full disk, which is the cause of any failure here.
		_ = db.changing(ctx, func(ctx context.Context) error {
			// Garbage goes before the reserve runs out: naming a committed file may need the rest.
			if !collected && db.dir.ReserveIsLow() {
				collected, made = true, true
				_, err := db.collector.Pass(ctx, "")
				return errors.Join(err, db.dir.FillReserve())
			}
			made = db.dir.SpendReserve()
			return nil
		})
		if !made {
			return err
		}
	}
}
