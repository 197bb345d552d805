package gc

import (
	"cmp"
	"maps"
	"sync"

	"github.com/tidwall/btree"

	"github.com/fsjournal/fsjournal/internal/disk"
)

// These bound the keys remembered between passes. Past them, a scan finds the keys.
const (
	maxChanged     = 1 << 18
	maxChangedIdle = 1 << 12 // where no pass may ever come
)

// agenda is the keys that may have garbage, so that a pass need look at no others.
type agenda struct {
	settings *Settings

	// The catalog takes this under its own lock, so nothing holds it for long.
	mu       sync.Mutex
	changed  map[disk.Key]struct{}
	gone     map[disk.Key]struct{} // keys whose appointments are needless
	running  bool                  // passes come by themselves
	scanOwed bool
	missed   bool // some changes are not in changed

	dueMu   sync.Mutex
	dueAt   map[disk.Key]int64
	byTime  *btree.BTreeG[appointment]
	removed int   // from dueAt, which never shrinks by itself
	takenAt int64 // the time of the last pass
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
		settings: s, scanOwed: true, changed: map[disk.Key]struct{}{}, gone: map[disk.Key]struct{}{}, dueAt: map[disk.Key]int64{},
		byTime: btree.NewBTreeGOptions(func(a, b appointment) bool {
			return a.due < b.due || a.due == b.due && compareKeys(a.key, b.key) < 0
		}, btree.Options{NoLocks: true}),
	}
}

// Note, Gone and Lost are how the catalog reports changes.
func (a *agenda) Note(k disk.Key, sole bool) {
	if p := a.settings.loaded.Load().classes[k.Class]; p.Expire == 0 && (sole || p.All) {
		return // should the settings change, a scan follows
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.gone, k)
	if len(a.changed) < maxChangedIdle || a.running && len(a.changed) < maxChanged {
		a.changed[k] = struct{}{}
	} else {
		a.scanOwed, a.missed = true, true
	}
}

func (a *agenda) Gone(k disk.Key) {
	if p := a.settings.loaded.Load().classes[k.Class]; p.Expire == 0 && p.For == 0 {
		return // any appointment is soon due
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.gone) <= sweepSize {
		a.gone[k] = struct{}{}
	} else {
		a.scanOwed, a.missed = true, true
	}
}

// cancelGone ends the appointments of keys that no longer exist.
func (a *agenda) cancelGone() {
	// Held first, so that a key which comes back meanwhile keeps its new appointment.
	a.dueMu.Lock()
	defer a.dueMu.Unlock()
	a.mu.Lock()
	gone := a.gone
	a.gone = map[disk.Key]struct{}{}
	a.mu.Unlock()
	for k := range gone {
		a.remove(k)
	}
}

func (a *agenda) Lost() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.scanOwed, a.missed = true, true
}

func (a *agenda) setRunning() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.running = true
}

func (a *agenda) Rescan() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.scanOwed = true
}

// takeScan reports whether a scan is owed, which the caller must then make.
func (a *agenda) takeScan() (owed bool) {
	a.mu.Lock()
	owed, missed := a.scanOwed, a.missed
	a.scanOwed, a.missed = false, false
	a.mu.Unlock()
	if missed {
		a.cancelFuture()
	}
	return owed
}

// cancelFuture drops the appointments that are not due yet, as any may be for a key
// that has gone unnoticed. A scan finds the others again.
func (a *agenda) cancelFuture() {
	a.dueMu.Lock()
	defer a.dueMu.Unlock()
	for last, ok := a.byTime.Max(); ok && last.due > a.takenAt; last, ok = a.byTime.Max() {
		a.remove(last.key)
	}
}

// postpone has a key looked at by the first full pass at or after due.
func (a *agenda) postpone(k disk.Key, due int64) {
	a.dueMu.Lock()
	defer a.dueMu.Unlock()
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
	keys := a.changed
	a.changed = map[disk.Key]struct{}{}
	a.mu.Unlock()

	a.dueMu.Lock()
	defer a.dueMu.Unlock()
	a.takenAt = now
	for next, ok := a.byTime.Min(); full && ok && next.due <= now; next, ok = a.byTime.Min() {
		a.remove(next.key)
		keys[next.key] = struct{}{}
	}
	return keys
}

// cancel ends the appointments of keys that are about to be swept, which may have gone
// from folders that the catalog was not following. The sweep makes new ones.
func (a *agenda) cancel(keys []disk.Key) {
	a.dueMu.Lock()
	defer a.dueMu.Unlock()
	for _, k := range keys {
		a.remove(k)
	}
}

func (a *agenda) remove(k disk.Key) {
	due, ok := a.dueAt[k]
	if !ok {
		return
	}
	a.byTime.Delete(appointment{due, k})
	delete(a.dueAt, k)
	a.removed++
	if a.removed > 2*len(a.dueAt) {
		a.dueAt, a.removed = maps.Collect(maps.All(a.dueAt)), 0
	}
}
