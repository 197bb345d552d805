package gc

import (
	"cmp"
	"sync"

	"github.com/tidwall/btree"

	"github.com/fsjournal/fsjournal/internal/disk"
)

// maxChanged bounds the keys remembered between passes. Past it, a scan finds them.
const maxChanged = 1 << 18

// agenda is the keys that may have garbage, so that a pass need look at no others.
type agenda struct {
	settings *Settings

	mu       sync.Mutex
	changed  map[disk.Key]struct{}
	dueAt    map[disk.Key]int64
	byTime   *btree.BTreeG[appointment]
	scanOwed bool
}

type appointment struct {
	due int64
	key disk.Key
}

func compareKeys(a, b disk.Key) int {
	return cmp.Or(cmp.Compare(a.Class, b.Class), cmp.Compare(a.Name, b.Name))
}

func newAgenda(s *Settings) *agenda {
	return &agenda{
		settings: s, scanOwed: true, changed: map[disk.Key]struct{}{}, dueAt: map[disk.Key]int64{},
		byTime: btree.NewBTreeGOptions(func(a, b appointment) bool {
			return a.due < b.due || a.due == b.due && compareKeys(a.key, b.key) < 0
		}, btree.Options{NoLocks: true}),
	}
}

// Note and Rescan are how the catalog reports changes.
func (a *agenda) Note(k disk.Key, sole bool) {
	if p := a.settings.loaded.Load().classes[k.Class]; p.Expire == 0 && (sole || p.All) {
		return // should the settings change, a scan follows
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.changed) < maxChanged {
		a.changed[k] = struct{}{}
	} else {
		a.scanOwed = true
	}
}

func (a *agenda) Rescan() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.scanOwed = true
}

func (a *agenda) takeScan() (owed bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	owed, a.scanOwed = a.scanOwed, false
	return owed
}

// postpone has a key looked at by the first full pass at or after due.
func (a *agenda) postpone(k disk.Key, due int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if earlier, ok := a.dueAt[k]; ok {
		if earlier <= due {
			return
		}
		a.byTime.Delete(appointment{earlier, k})
	}
	a.dueAt[k] = due
	a.byTime.Set(appointment{due, k})
}

// take removes and returns the keys that have changed, and for a full pass also
// those that are due.
func (a *agenda) take(full bool, now int64) map[disk.Key]struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	keys := a.changed
	a.changed = map[disk.Key]struct{}{}
	for next, ok := a.byTime.Min(); full && ok && next.due <= now; next, ok = a.byTime.Min() {
		a.byTime.Delete(next)
		delete(a.dueAt, next.key)
		keys[next.key] = struct{}{}
	}
	return keys
}
