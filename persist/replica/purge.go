package replica

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/fsjournal/fsjournal/internal/changelog"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/syncnames"
)

// finishPurges removes the earlier versions of the keys that peers have purged, and returns what it could not do.
func (r *Replica) finishPurges(ctx context.Context) (problems []error) {
	due := map[syncnames.ID][]dot{} // with their purges
	err := r.inMemory(ctx, func() error {
		for id, rec := range r.records {
			if rec.unpurged {
				due[id] = rec.purges
			}
		}
		return nil
	})
	if err == nil && len(due) == 0 {
		return nil
	}
	var named map[string]map[disk.Key]bool
	if err == nil {
		err = r.discardRemoved(ctx, due)
	}
	if err == nil {
		named, err = r.findNames(ctx, due)
	}
	if err != nil {
		return []error{err}
	}
	for class, keys := range named {
		if err := r.store.PurgeEarlier(ctx, class, slices.Collect(maps.Keys(keys))); err != nil {
			problems = append(problems, fmt.Errorf("a purge in class %q: %w", class, err))
			maps.DeleteFunc(due, func(id syncnames.ID, _ []dot) bool { return id.Class() == class })
		}
	}
	err = r.locked(ctx, func() error {
		if err := r.load(ctx); err != nil {
			return err
		}
		u := r.newUpdate()
		for id, purges := range due {
			if rec := r.recordOf(id); sameDots(rec.purges, purges) {
				rec.unpurged = false
				u.put(rec)
			}
		}
		return u.commit(ctx)
	})
	if err != nil {
		problems = append(problems, err)
	}
	return problems
}

// findNames finds the keys that have some IDs, among the files and in the change log. It has
// an entry for each of their classes.
func (r *Replica) findNames(ctx context.Context, ids map[syncnames.ID][]dot) (named map[string]map[disk.Key]bool, err error) {
	named = map[string]map[disk.Key]bool{}
	for id := range ids {
		named[id.Class()] = map[disk.Key]bool{}
	}
	consider := func(k disk.Key) {
		if named[k.Class] != nil && len(ids[syncnames.Of(k.Class, k.Name)]) > 0 {
			named[k.Class][k] = true
		}
	}
	return named, r.store.WhileOpenCancelable(ctx, func(ctx context.Context) error {
		newest, pos, err := r.newestVersions(ctx)
		if err != nil {
			return err
		}
		for _, v := range newest {
			consider(v.Key)
		}
		// A purge that has found copies may have left no other trace of a name.
		for class := range named {
			if err := r.store.Collector.KeysOfCopies(class, consider); err != nil {
				return err
			}
		}
		reader, err := r.store.Log.AllChanges()
		if err != nil {
			return err
		}
		return eachBatch(ctx, reader, pos, func(changes []changelog.Change) error {
			for _, c := range changes {
				consider(c.Key)
			}
			return nil
		})
	})
}
