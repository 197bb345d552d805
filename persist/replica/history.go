package replica

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/fsjournal/fsjournal/internal/changelog"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/internal/syncnames"
	"github.com/fsjournal/fsjournal/internal/wal"
)

// history is what the change log says has happened since the state's cursor.
type history struct {
	keys      map[disk.Key]*keyHistory
	renames   map[disk.Version]string // the new names, by the tombstones of the old ones
	batches   uint64
	discarded map[string]bool // the keys of conflict copies that a program has deleted

	conflictsErased  bool // a purge has erased changes to the conflict copies
	tooOld, diverged bool // the cursor was not valid, so there are changes missing
	needsFullScan    bool // there are changes that only the files can explain
}

// keyHistory is what has happened to one key.
type keyHistory struct {
	newest  disk.Version
	written disk.Version // by a program's last write, which may be a delete; no Ext for none
	expired bool
	bySync  bool // sync wrote the newest version
	listed  bool // the key has a file
	span         // of batches: from the first that also wrote other keys, to the last
}

// readHistory reads the log up to a position, and leaves r.reader there.
func (r *Replica) readHistory(ctx context.Context, to wal.Pos, classes *classes) (h *history, err error) {
	var tooOld, diverged bool
	if r.reader == nil && r.cursor != (wal.Cursor{}) {
		r.reader = r.store.Log.ChangesAfter(r.cursor)
	}
	for attempt := 1; ; attempt++ {
		if r.reader == nil {
			r.reader, err = r.store.Log.AllChanges()
			if err != nil {
				return nil, err
			}
		}
		h = &history{keys: map[disk.Key]*keyHistory{}, renames: map[disk.Version]string{}, discarded: map[string]bool{}, tooOld: tooOld, diverged: diverged, needsFullScan: attempt > 1}
		err = store.EachBatch(ctx, r.reader, to, func(changes []changelog.Change) error { return h.add(changes, classes) })
		tooOld, diverged = tooOld || errors.Is(err, changelog.ErrTooOld), diverged || errors.Is(err, changelog.ErrDiverged)
		if !errors.Is(err, changelog.ErrTooOld) && !errors.Is(err, changelog.ErrDiverged) {
			return h, err
		}
		r.reader = nil
		if attempt == 3 { // the change log is damaged, and the files must do
			r.reader, err = r.store.Log.AllChanges()
			return &history{tooOld: true, diverged: diverged, needsFullScan: true}, err
		}
	}
}

func (h *history) add(changes []changelog.Change, classes *classes) error {
	h.batches++
	bySync := slices.ContainsFunc(changes, func(c changelog.Change) bool {
		return c.Class == syncnames.StateClass && c.Kind == changelog.Written && c.Live() && strings.HasPrefix(c.Name, segmentFolder)
	})
	h.addRenames(changes)
	var together []*keyHistory
	for _, c := range changes {
		kind, err := classes.kindOf(c.Class)
		switch {
		case err != nil:
			return err
		case kind == ownClass:
			h.needsFullScan = h.needsFullScan || !bySync
			if c.Kind == changelog.Purged {
				h.conflictsErased = h.conflictsErased || c.Class == syncnames.ConflictClass
			} else if c.Kind == changelog.Written && !c.Live() && !bySync {
				h.discarded[c.Name] = true
			}
		case kind != plainClass:
		case c.Kind == changelog.Purged, c.Kind == changelog.Noted && !c.Expired:
			h.needsFullScan = true
		case bySync:
			h.keys[c.Key] = &keyHistory{newest: c.Version, bySync: true}
		default:
			k := h.keys[c.Key]
			if k == nil {
				k = new(keyHistory)
				h.keys[c.Key] = k
			}
			k.newest, k.expired, k.bySync = c.Version, c.Expired, false
			if !c.Expired {
				k.written, k.last, together = c.Version, h.batches, append(together, k)
			}
		}
	}
	if len(together) > 1 {
		for _, k := range together {
			k.first = cmp.Or(k.first, h.batches)
		}
	}
	return nil
}

// groups numbers the keys that programs have written, from 1 and in the order of their writes.
// Keys get the same number if a peer that had only some of them would see part of a batch.
func (h *history) groups() (numbers map[disk.Key]uint64, count uint64) {
	type written struct {
		disk.Key
		span
	}
	var all []written
	for key, k := range h.keys {
		if k.last > 0 {
			all = append(all, written{key, span{cmp.Or(k.first, k.last), k.last}})
		}
	}
	numbers = make(map[disk.Key]uint64, len(all))
	for _, run := range runs(all, func(w written) span { return w.span }) {
		count++
		for _, w := range run {
			numbers[w.Key] = count
		}
	}
	return numbers, count
}
