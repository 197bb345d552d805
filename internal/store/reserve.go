package store

import (
	"context"
	"errors"
	"slices"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
)

// CommitWithRoom is [Store.Commit], and makes room on a full disk for operations that only delete, or
// that may use the reserve. It reads each [Rewindable] from its start.
func (s *Store) CommitWithRoom(ctx context.Context, ops []Op, by Writer) (versions []disk.Version, err error) {
	write := func(ops []Op) error {
		for i := range ops {
			if err := ops[i].rewind(); err != nil {
				return err
			}
		}
		versions, err = s.Commit(ctx, ops, by)
		return err
	}
	onlyDeletes := !slices.ContainsFunc(ops, Op.addsValue)
	if onlyDeletes || slices.ContainsFunc(ops, func(op Op) bool { return op.UseReserve }) {
		err = s.WithRoom(ctx, onlyDeletes, func() error { return write(slices.Clone(ops)) })
	} else {
		err = write(ops)
	}
	return versions, err
}

// WithRoom calls work again for as long as it finds the disk full and some room
// can be made. Only deletes may take the last of the reserve.
func (s *Store) WithRoom(ctx context.Context, onlyDeletes bool, work func() error) error {
	for collected := false; ; {
		err := work()
		if !vfs.IsFull(err) || errors.Is(err, wal.ErrUnknownOutcome) {
			return err
		}
		made := false
		// The caller reports the full disk, which is the cause of any failure here.
		_ = s.WhileOpenWritable(ctx, func(ctx context.Context) error {
			// Garbage is collected before the reserve runs out, since naming a committed file may need the rest.
			if !collected && s.Dir.ReserveIsLow() {
				collected, made = true, true
				_, err := s.Collector.Pass(ctx, "")
				return errors.Join(err, s.Dir.FillReserve())
			}
			made = s.Dir.SpendReserve(onlyDeletes)
			return nil
		})
		if !made {
			return err
		}
	}
}
