package replica

import (
	"context"
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	"github.com/fsjournal/fsjournal/internal/changelog"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/internal/syncnames"
	"github.com/fsjournal/fsjournal/persist"
)

// readPurges reads the notes that purges have left.
func (s *scan) readPurges() error {
	s.purged = map[syncnames.ID]bool{}
	for key, v := range s.own {
		if key.Class != syncnames.StateClass || !strings.HasPrefix(key.Name, syncnames.PurgeFolder) {
			continue
		}
		note, err := s.db.Get(s.ctx, key.Class, key.Name)
		if err != nil {
			return err
		}
		for _, line := range strings.Fields(note.String()) {
			id, err := hex.DecodeString(line)
			if err != nil {
				return &persist.DamageError{Path: s.store.Dir.Path(v), Err: err}
			}
			s.purged[syncnames.ID(id)] = true
		}
		s.notes = append(s.notes, key)
	}
	return nil
}

// takePurges marks the keys that the notes name, and their old names, and deletes the notes.
func (s *scan) takePurges(u *update) {
	for _, note := range s.notes {
		u.batch.Delete(note.Class, note.Name)
	}
	named := maps.Clone(s.purged)
	maps.DeleteFunc(named, func(id syncnames.ID, _ bool) bool { return !id.Valid() })
	if len(named) == 0 {
		return
	}
	scanned := make(map[syncnames.ID]*scannedKey, len(s.keys))
	for _, k := range s.keys {
		scanned[k.id] = k
	}
	for _, id := range slices.Sorted(slices.Values(slices.AppendSeq(s.oldNames(named), maps.Keys(named)))) {
		k := scanned[id]
		switch {
		case s.records[id] == nil: // no peer has had it from here
			continue
		case k == nil:
			k = &scannedKey{record: s.recordOf(id)}
			s.keys = append(s.keys, k)
		case k.live && !named[id]: // an old name that is in use again holds other data
			continue
		}
		k.purged, k.deadline, k.movedTo, k.verdict = true, 0, "", deleted
		k.unpurged = k.unpurged || !named[id] // the purge itself has not found this name
		if k.live {
			k.verdict = written
		}
	}
}

// finishPurges removes the earlier versions of the keys that peers have purged. It returns the
// failures by class.
func (r *Replica) finishPurges(ctx context.Context) (failed map[string]error, err error) {
	due := map[syncnames.ID][]dot{} // with their purges
	err = r.inMemory(ctx, func() error {
		for id := range r.unpurged {
			due[id] = r.recordOf(id).purges
		}
		return nil
	})
	if err != nil || len(due) == 0 {
		return nil, err
	}
	if err := r.discardRemoved(ctx, due); err != nil {
		return nil, err
	}
	named, err := r.findNames(ctx, due)
	if err != nil {
		return nil, err
	}
	failed = map[string]error{}
	for class, keys := range named {
		if err := r.store.PurgeEarlier(ctx, class, slices.Collect(maps.Keys(keys))); err != nil {
			failed[class] = err
		}
	}
	return failed, r.locked(ctx, func() error {
		if err := r.load(ctx); err != nil {
			return err
		}
		u := r.newUpdate()
		for id, purges := range due {
			if rec := r.recordOf(id); sameDots(rec.purges, purges) && failed[id.Class()] == nil {
				rec.unpurged = false
				u.put(rec)
			}
		}
		return u.commit(ctx)
	})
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
		newest, pos, err := r.newestVersions(ctx, 0)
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
		return store.EachBatch(ctx, reader, pos, func(changes []changelog.Change) error {
			for _, c := range changes {
				consider(c.Key)
			}
			return nil
		})
	})
}
