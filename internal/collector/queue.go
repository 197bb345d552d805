package collector

import (
	"cmp"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/tidwall/btree"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/retention"
)

// sweepSize is how many keys share their flushes.
const sweepSize = 1 << 15

// These bound the keys remembered between passes. Past them, a scan finds the keys.
const (
	maxChanged     = 1 << 18
	maxChangedIdle = 1 << 12 // where no pass may ever come
)

// workQueue is the keys that may have garbage, so that a pass need look at no others.
type workQueue struct {
	settings *retention.Settings

	// The catalog takes this under its own lock, so nothing holds it for long.
	mu      sync.Mutex
	changed map[disk.Key]struct{}
	gone    map[disk.Key]struct{} // keys that no longer exist
	running bool                  // background passes are running
	scanDue bool
	missed  bool // some changes are not in changed

	anyDue  atomic.Bool // dueAt is not empty
	dueMu   sync.Mutex
	dueAt   map[disk.Key]int64
	byTime  *btree.BTreeG[dueKey]
	removed int   // keys deleted from dueAt, since a map never shrinks by itself
	takenAt int64 // the time of the last pass
}

type dueKey struct {
	due int64
	key disk.Key
}

func compareKeys(a, b disk.Key) int {
	return cmp.Or(cmp.Compare(a.Class, b.Class), cmp.Compare(a.Name, b.Name))
}

func newWorkQueue(s *retention.Settings) *workQueue {
	return &workQueue{
		settings: s, scanDue: true, changed: map[disk.Key]struct{}{}, gone: map[disk.Key]struct{}{}, dueAt: map[disk.Key]int64{},
		byTime: btree.NewBTreeGOptions(func(a, b dueKey) bool {
			return a.due < b.due || a.due == b.due && compareKeys(a.key, b.key) < 0
		}, btree.Options{NoLocks: true}),
	}
}

// Note, Gone and Lost are how the catalog reports changes.
func (q *workQueue) Note(k disk.Key, sole bool) {
	if p, known := q.settings.Cached(k.Class); known && sole && !p.Expires() {
		return // should the settings change, a scan follows
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.gone, k)
	if len(q.changed) < maxChangedIdle || q.running && len(q.changed) < maxChanged {
		q.changed[k] = struct{}{}
	} else {
		q.scanDue, q.missed = true, true
	}
}

func (q *workQueue) Gone(k disk.Key) {
	if !q.anyDue.Load() {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.gone) <= sweepSize {
		q.gone[k] = struct{}{}
	} else {
		q.scanDue, q.missed = true, true
	}
}

// cancelGone ends the due times of keys that no longer exist.
func (q *workQueue) cancelGone() {
	// Held first, so that a key which comes back meanwhile keeps its new due time.
	q.dueMu.Lock()
	defer q.dueMu.Unlock()
	q.mu.Lock()
	gone := q.gone
	q.gone = map[disk.Key]struct{}{}
	q.mu.Unlock()
	for k := range gone {
		q.remove(k)
	}
}

func (q *workQueue) Lost() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.scanDue, q.missed = true, true
}

func (q *workQueue) setRunning() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.running = true
}

func (q *workQueue) Rescan() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.scanDue = true
}

// takeScan reports whether a scan is due, which the caller must then make.
func (q *workQueue) takeScan() (due bool) {
	q.mu.Lock()
	due, missed := q.scanDue, q.missed
	q.scanDue, q.missed = false, false
	q.mu.Unlock()
	if missed {
		q.cancelFuture()
	}
	return due
}

// cancelFuture drops the due times that lie ahead, as any may be for a key
// that has gone unnoticed. A scan finds the others again.
func (q *workQueue) cancelFuture() {
	q.dueMu.Lock()
	defer q.dueMu.Unlock()
	for last, ok := q.byTime.Max(); ok && last.due > q.takenAt; last, ok = q.byTime.Max() {
		q.remove(last.key)
	}
}

// postpone has a key looked at by the first full pass at or after due.
func (q *workQueue) postpone(k disk.Key, due int64) {
	q.dueMu.Lock()
	defer q.dueMu.Unlock()
	if earlier, ok := q.dueAt[k]; ok {
		if earlier <= due {
			return
		}
		q.byTime.Delete(dueKey{earlier, k})
	}
	q.dueAt[k] = due
	q.anyDue.Store(true)
	q.byTime.Set(dueKey{due, k})
}

// take removes and returns the keys that have changed, and for a full pass also
// those that are due.
func (q *workQueue) take(full bool, now int64) map[disk.Key]struct{} {
	q.mu.Lock()
	keys := q.changed
	q.changed = map[disk.Key]struct{}{}
	q.mu.Unlock()

	q.dueMu.Lock()
	defer q.dueMu.Unlock()
	q.takenAt = now
	for next, ok := q.byTime.Min(); full && ok && next.due <= now; next, ok = q.byTime.Min() {
		q.remove(next.key)
		keys[next.key] = struct{}{}
	}
	return keys
}

// cancel ends the due times of keys that are about to be swept, which may have gone
// from folders that the catalog was not following. The sweep makes new ones.
func (q *workQueue) cancel(keys []disk.Key) {
	q.dueMu.Lock()
	defer q.dueMu.Unlock()
	for _, k := range keys {
		q.remove(k)
	}
}

func (q *workQueue) remove(k disk.Key) {
	due, ok := q.dueAt[k]
	if !ok {
		return
	}
	q.byTime.Delete(dueKey{due, k})
	delete(q.dueAt, k)
	q.removed++
	q.anyDue.Store(len(q.dueAt) > 0)
	if q.removed > 2*len(q.dueAt) {
		q.dueAt, q.removed = maps.Collect(maps.All(q.dueAt)), 0
	}
}
