package journalfs

import (
	"context"

	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
)

// PackNow packs and merges what it can, however little that is, so that tests
// reach every layout with a few entries.
func (j *Journal) PackNow(ctx context.Context, merge bool) error {
	lock, err := j.store.DB.Lock(ctx, j.store.Class, segment.MaintenanceKey)
	if err != nil {
		return err
	}
	defer j.store.Unlock(lock)
	v, err := j.store.Current(ctx)
	if err == nil && len(v.Recent) > 1 {
		err = j.writer.Repack(ctx, v, len(v.Packs), len(v.Packs), len(v.Recent)-1)
		if err == nil {
			v, err = j.store.Current(ctx)
		}
	}
	if err == nil && merge && len(v.Packs) > 1 {
		err = j.writer.Repack(ctx, v, 0, len(v.Packs), 0)
	}
	return err
}

// ProbesPerLoad is how many searches of packs bring one pack's keys into memory.
const ProbesPerLoad = segment.ProbesPerLoad
