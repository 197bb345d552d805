package catalog

import (
	"cmp"
	"slices"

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
	disk.Version
	Skipped bool // earlier changes to the key may have been left out
	created bool // the key had no version before those changes
}

// Gap returns the change without a key, which says that deleted keys of a class may have been left
// out.
func Gap(class string) Change {
	return Change{Version: disk.Version{Key: disk.Key{Class: class}}, Skipped: true}
}

// SortChanges puts changes in commit order.
func SortChanges(changes []Change) {
	slices.SortStableFunc(changes, func(a, b Change) int { return cmp.Compare(a.Time, b.Time) })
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
	dirty   map[disk.Key][]disk.Version // takes the place of the backlog during a snapshot
	lost    bool                        // the catalog has missed changes, and must find them by listing
}

func (s *subscription) wake() { signal(s.woken) }
