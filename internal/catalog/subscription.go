package catalog

import (
	"slices"

	"github.com/fsjournal/fsjournal/internal/changelog"
	"github.com/fsjournal/fsjournal/internal/disk"
)

const (
	feedBacklog = 4096    // changes that a feed keeps before it drops superseded ones
	feedKeys    = 1 << 16 // keys that it keeps before it drops those created and deleted since
)

// backlog holds the changes that a feed's reader has yet to take. Its memory is bounded by the number
// of keys that exist now or existed at the last read.
type backlog struct {
	changes []Change
	kept    int  // changes left by the last compaction
	dropped bool // whole keys have been left out
}

func (b *backlog) add(change Change) {
	b.changes = append(b.changes, change)
	if len(b.changes) <= max(feedBacklog, 2*b.kept) {
		return
	}
	b.changes = latestOnly(b.changes)
	if all := len(b.changes); all > feedKeys {
		b.changes = slices.DeleteFunc(b.changes, func(c Change) bool { return c.created && c.Tombstone() })
		b.dropped = b.dropped || len(b.changes) < all
	}
	b.kept = len(b.changes)
}

func (b *backlog) empty() bool { return len(b.changes) == 0 && !b.dropped }

func latestOnly(changes []Change) []Change {
	last := make(map[disk.Key]int, len(changes))
	for i, change := range changes {
		if earlier, again := last[change.Key]; again {
			changes[i].Skipped, changes[i].created = true, changes[earlier].created
		}
		last[change.Key] = i
	}
	kept := changes[:0]
	for i, change := range changes {
		if last[change.Key] == i {
			kept = append(kept, change)
		}
	}
	clear(changes[len(kept):])
	return kept
}

// Change is a key's new newest version.
type Change struct {
	changelog.Change
	Skipped bool // earlier changes to the key may have been left out

	// These are for a change that did not come through the log.
	Unlogged bool
	Queued   bool         // it will be logged from [Catalog.TakeByHand], unless the log has it
	Unsure   bool         // the log may have it after all, in records that the catalog did not apply
	Before   disk.Version // the key's newest version until then
	Revived  bool         // the version had expired, by a clock that was ahead

	Provisional bool // see persist.Version; a watcher sets it

	created bool // the key had no version before those changes
}

// Gap returns the change without a key, which says that deleted keys of a class may have been left
// out.
func Gap(class string) Change {
	return Change{Change: changelog.Change{Version: disk.Version{Key: disk.Key{Class: class}}}, Skipped: true}
}

// repeats holds each key's last change, if that was no plain write. Such a change may come
// twice: from the files, and from the log once a writer has noted it.
type repeats map[disk.Key]Change

// has reports whether a change repeats the last one, and otherwise remembers it.
func (r *repeats) has(change Change) bool {
	last, known := (*r)[change.Key]
	switch {
	case change.Kind == changelog.Written && !change.Expired:
		delete(*r, change.Key)
		return false
	case !known || !last.SameState(change.Change):
	case change.Tombstone():
		return true
	case !last.Unlogged || !change.Unlogged: // two edits in one tick of the clock look the same
		last.Unlogged = false
		(*r)[change.Key] = last
		return true
	}
	if *r == nil || len(*r) >= feedKeys {
		*r = repeats{}
	}
	(*r)[change.Key] = change
	return false
}

func signal(ch chan struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// subscription is the part of a [Feed] that the catalog writes to.
type subscription struct {
	keys  Range
	woken chan struct{}

	// The catalog's lock guards these.
	started bool
	backlog backlog
	repeats repeats
	dirty   map[disk.Key][]disk.Version // takes the place of the backlog during a snapshot
	lost    bool                        // the catalog has missed changes, and must find them by listing
}

func (s *subscription) wake() { signal(s.woken) }

func (s *subscription) wants(k disk.Key) bool { return s.started && s.keys.contains(k) }

func (s *subscription) deliver(change Change) {
	switch {
	case !s.wants(change.Key):
	case s.dirty != nil:
		s.dirty[change.Key] = nil
	case !s.repeats.has(change):
		s.backlog.add(change)
		s.wake()
	}
}
