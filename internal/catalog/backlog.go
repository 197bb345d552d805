package catalog

import (
	"slices"

	"github.com/fsjournal/fsjournal/internal/disk"
)

const (
	feedBacklog = 4096    // changes that a feed keeps before it drops superseded ones
	feedKeys    = 1 << 16 // keys that it keeps before it drops those that have come and gone
)

// backlog is the changes that a feed's reader has yet to take. Its memory is bounded
// by the number of keys that exist, and that existed when the reader last looked.
type backlog struct {
	changes []Change
	kept    int  // by the last compaction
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
