package replica

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/syncnames"
)

// content identifies a value. The zero content stands for a delete.
type content struct {
	hash [16]byte // the start of its SHA-256
	size int64
	ext  string
}

func (c content) live() bool { return c.ext != "" }

// A sibling is a write to a key that no other write has replaced.
type sibling struct {
	dot dot
	content
	time    int64         // by its writer's clock; it only chooses the winner of a conflict
	ttl     time.Duration // what was left of it when the write arrived
	expired int64         // the deadline, if this is a delete that an expiry made
	byHand  bool          // no program made it: the key's newest file was removed
	lost    bool          // someone has written to the key while this was the loser of a conflict

	retracted bool           // this is a removal by hand that went on to empty its class
	movedTo   syncnames.Hash // of the key's new name, if this is a delete that a rename made
}

// compareSiblings gives the same order in every store. The greatest sibling wins.
func compareSiblings(a, b sibling) int {
	standing := func(s sibling) int {
		switch {
		case s.lost:
			return 0
		case !s.live():
			return 1
		}
		return 2
	}
	return cmp.Or(cmp.Compare(standing(a), standing(b)), cmp.Compare(a.time, b.time),
		bytes.Compare(a.dot.epoch[:], b.dot.epoch[:]), cmp.Compare(a.dot.seq, b.dot.seq))
}

// register is a key's state as stores exchange it: a multi-value register with a dotted
// version vector. Joining registers in any order, any number of times, gives the same result.
// Its slices are never changed.
type register struct {
	vector   []dot     // the writes that it has seen
	siblings []sibling // those of them that stand
	purges   []dot     // a version vector of those that were purges
}

// winner returns the zero sibling for a key that was never written.
func (r register) winner() sibling {
	if len(r.siblings) == 0 {
		return sibling{}
	}
	return slices.MaxFunc(r.siblings, compareSiblings)
}

// losers returns the distinct values that are not the winner's.
func (r register) losers() (losers []content) {
	if len(r.siblings) < 2 {
		return nil
	}
	winner := r.winner()
	for _, s := range r.siblings {
		if s.live() && s.content != winner.content && !slices.Contains(losers, s.content) {
			losers = append(losers, s.content)
		}
	}
	return losers
}

func (r register) hasValues() bool { return slices.ContainsFunc(r.siblings, sibling.live) }

// width is what [maxWriters] bounds.
func (r register) width() int { return max(len(r.siblings), len(r.vector), len(r.purges)) }

func (r register) holds(c content) bool {
	return slices.ContainsFunc(r.siblings, func(s sibling) bool { return s.content == c })
}

func (r register) index(d dot) int {
	return slices.IndexFunc(r.siblings, func(s sibling) bool { return s.dot == d })
}

func (r register) equal(other register) bool {
	differs := func(s sibling) bool {
		i := other.index(s.dot)
		return i < 0 || other.siblings[i].lost != s.lost
	}
	return sameDots(r.purges, other.purges) && sameDots(r.vector, other.vector) &&
		len(r.siblings) == len(other.siblings) && !slices.ContainsFunc(r.siblings, differs)
}

func sameDots(a, b []dot) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(d dot) bool { return !slices.Contains(b, d) })
}

// join keeps each sibling unless the other register has seen it and replaced it.
func (l *lineage) join(ours, theirs register) register {
	joined := register{vector: l.extend(ours.vector, theirs.vector...), purges: l.extend(ours.purges, theirs.purges...)}
	for _, s := range ours.siblings {
		if i := theirs.index(s.dot); i >= 0 {
			s.lost = s.lost || theirs.siblings[i].lost
		} else if l.covers(theirs.vector, s.dot) {
			continue
		}
		joined.siblings = append(joined.siblings, s)
	}
	for _, s := range theirs.siblings {
		if !l.covers(ours.vector, s.dot) {
			joined.siblings = append(joined.siblings, s)
		}
	}
	if len(joined.siblings) == 0 { // only a forged register leads to this
		return ours
	}
	return joined
}

// write adds a local write. It replaces the winner. Losers stay, but cannot win any more.
func (l *lineage) write(r register, written sibling) register {
	next := register{vector: l.extend(r.vector, written.dot), siblings: []sibling{written}, purges: r.purges}
	winner := r.winner()
	for _, s := range r.siblings {
		if s.live() && s.content != winner.content && s.content != written.content {
			s.lost = true
			next.siblings = append(next.siblings, s)
		}
	}
	return next
}

// without drops losers that someone has resolved.
func (r register) without(losers []content) register {
	r.siblings = slices.DeleteFunc(slices.Clone(r.siblings), func(s sibling) bool { return slices.Contains(losers, s.content) })
	return r
}

// file describes the local file that holds the winner's value.
type file struct {
	time   int64 // of the version
	ttl    time.Duration
	edited int64 // see [disk.Version.EditedAt]

	pending    bool // the commit that saves the record writes the file, and gives it its time
	unsure     bool // it was read so soon after an edit that another may have the same time
	unreadable bool // it could not be read, so the winner's hash is a random one
}

// order is a record's place among this store's changes. Records that must travel together
// have the same sequence number.
type order struct {
	seq    uint64
	shared bool // other records got the same number
	// The first and the last shared number that the key had earlier. A peer that lacks one
	// of those must get everything from there to seq at once, or it would see half a batch.
	tiedFrom, tiedTo uint64
}

func (o order) next(seq uint64, shared bool) order {
	if o.shared {
		o.tiedFrom, o.tiedTo = cmp.Or(o.tiedFrom, o.seq), o.seq
	}
	o.seq, o.shared = seq, shared
	return o
}

// record is all that the state has on one key.
type record struct {
	id syncnames.ID
	register
	order
	file     file
	unpurged bool // a peer's purge has arrived, and the earlier versions are yet to be removed

	// These are not saved. The name is known for a record that has values, once it has been scanned.
	listedBy uint32 // the number of the last scan that came across its name
	name     string
	source   *peer  // which is known to have this very register
	replaced uint64 // the number of the installment that replaced it, or 0
}

func (r *record) key() disk.Key { return disk.Key{Class: r.id.Class(), Name: r.name} }

// version returns the version that holds the winner's value.
func (r *record) version() disk.Version {
	return disk.Version{Key: r.key(), Time: r.file.time, Ext: r.winner().ext, TTL: r.file.ttl}
}

// span is the first and last position that something must not be cut between.
type span struct{ first, last uint64 }

// runs sorts items by their spans' ends, and cuts them wherever no span crosses the cut.
func runs[T any](items []T, spanOf func(T) span) (all [][]T) {
	slices.SortStableFunc(items, func(a, b T) int { return cmp.Compare(spanOf(a).last, spanOf(b).last) })
	end, first := len(items), ^uint64(0)
	for i := len(items) - 1; i >= 0; i-- {
		first = min(first, spanOf(items[i]).first)
		if i == 0 || spanOf(items[i-1]).last < first {
			all, end = append(all, items[i:end]), i
		}
	}
	slices.Reverse(all)
	return all
}
