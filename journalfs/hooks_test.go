package journalfs

import "context"

// PackNow packs and merges what it can, however little that is, so that tests
// reach every layout with a few entries.
func (j *Journal) PackNow(ctx context.Context, merge bool) error {
	lock, err := j.db.Lock(ctx, j.class, maintenanceKey)
	if err != nil {
		return err
	}
	defer j.unlock(lock)
	v, err := j.current(ctx)
	if err == nil && len(v.recent) > 1 {
		err = j.packSealed(ctx, v)
		if err == nil {
			v, err = j.current(ctx)
		}
	}
	if err == nil && merge && len(v.packs) > 1 {
		err = j.mergePacks(ctx, v, 0, len(v.packs))
	}
	return err
}

// ProbesPerLoad is how many searches of packs bring one pack's keys into memory.
const ProbesPerLoad = probesPerLoad
