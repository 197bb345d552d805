// Package listing stores the names in large folders, sorted, so that a process need neither list them
// nor keep them in memory.
//
// A stored listing is a table of the names at one time, the changes since, and the folder's stat. It counts
// only while the folder has that stat, and until the machine restarts, so it is never flushed. One writer at
// a time keeps it current, from a [vfs.Tracker] and not from its own writes.
//
// No failure here is an error to a user: the caller lists the folder instead.
package listing

import (
	"cmp"
	"iter"
	"slices"
)

// Listing is the versions and subfolders that a folder had at one moment. A subfolder's name ends in a
// slash. It is safe for concurrent use.
type Listing struct {
	table *table
	delta []change // sorted
}

// share returns the same listing, to be closed by itself.
func (l *Listing) share() *Listing {
	l.table.users.Add(1)
	return &Listing{l.table, l.delta}
}

// Close frees the listing.
func (l *Listing) Close() { l.table.release() }

// Damaged reports whether a part could not be read. If it is true after a call, that call's result means nothing.
func (l *Listing) Damaged() bool { return l.table.damaged.Load() }

// Each calls visit with the names from one on, forwards or backwards, until that returns false. A key's
// versions are oldest first, and valid only during the call. A subfolder has none.
func (l *Listing) Each(from string, reverse bool, visit func(name string, versions []Version) bool) {
	pivot, step := record(from), 1
	if reverse {
		pivot, step = pivot+"\x01", -1
	}
	c := l.seek(pivot, step)
	var versions []Version
	for r := c.next(); r != ""; {
		name := r.name()
		for versions = versions[:0]; ; {
			if v, ok := r.version(len(name)); ok {
				versions = append(versions, v)
			}
			if r = c.next(); !r.has(name) {
				break
			}
		}
		if reverse {
			slices.Reverse(versions)
		}
		if l.Damaged() || !visit(name, versions) {
			return
		}
	}
}

// cursor merges a table with its delta.
type cursor struct {
	position
	delta    []change
	at, step int
}

func compareChange(c change, r record) int { return cmp.Compare(c.record, r) }

func (l *Listing) seek(pivot record, step int) cursor {
	at, _ := slices.BinarySearchFunc(l.delta, pivot, compareChange)
	return cursor{l.table.seek(pivot, step), l.delta, at + min(step, 0), step}
}

// next returns "" at the end.
func (c *cursor) next() record {
	for {
		r := c.record()
		if c.at < 0 || c.at == len(c.delta) || r != "" && compareChange(c.delta[c.at], r) == c.step {
			if r != "" {
				c.move(c.step)
			}
			return r
		}
		change := c.delta[c.at]
		c.at += c.step
		if change.record == r {
			c.move(c.step)
		}
		if !change.removed {
			return change.record
		}
	}
}

func (l *Listing) records(yield func(record) bool) {
	c := l.seek("", 1)
	for r := c.next(); r != "" && yield(r); {
		r = c.next()
	}
}

// Differences yields each name on which two listings of one folder differ, perhaps more than once.
func Differences(a, b *Listing) iter.Seq[string] {
	return func(yield func(string) bool) {
		x, y := a.seek("", 1), b.seek("", 1)
		nextX, nextY := x.next, y.next
		if a.table.seed == b.table.seed && len(a.table.firsts) == len(b.table.firsts) { // only the deltas differ
			nextX, nextY = recordsOf(a.delta), recordsOf(b.delta)
		}
		for r, s := nextX(), nextY(); r != "" || s != ""; {
			var only record
			switch {
			case r == s:
				r, s = nextX(), nextY()
				continue
			case s == "" || r != "" && r < s:
				only, r = r, nextX()
			default:
				only, s = s, nextY()
			}
			if !yield(only.name()) {
				return
			}
		}
	}
}

func recordsOf(delta []change) (next func() record) {
	return func() (r record) {
		if len(delta) > 0 {
			r, delta = delta[0].record, delta[1:]
		}
		return r
	}
}

// apply puts changes into the delta. That holds only what differs from the table, and so names no
// file that has come and gone.
func (l *Listing) apply(changes []change) {
	slices.SortFunc(changes, func(a, b change) int { return compareChange(a, b.record) })
	old, delta := l.delta, make([]change, 0, len(l.delta)+len(changes))
	for _, c := range changes {
		at, found := slices.BinarySearchFunc(old, c.record, compareChange)
		delta, old = append(delta, old[:at]...), old[at:]
		var inTable bool
		if found {
			inTable, old = old[0].removed, old[1:]
		} else {
			inTable = l.table.has(c.record)
		}
		if c.removed == inTable {
			delta = append(delta, c)
		}
	}
	l.delta = append(delta, old...)
}
