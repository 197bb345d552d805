package replica

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"slices"
)

// epochID is a hash of an epoch, so that no peer can give an epoch another parent.
type epochID [16]byte

// An epoch is a run of changes that one [Replica] made to one store's sync state, with no
// other in between. Its identity is random and exists only in memory until it is used, so a
// clone or a restored store cannot continue an epoch: it starts a child of its own. The
// epochs of a store and of its copies thus form a tree.
type epoch struct {
	id     epochID
	parent *epoch // nil for a root
	start  uint64 // its first sequence number; 0 for a root
	nonce  [8]byte

	depth   int
	jump    *epoch // an ancestor, chosen so that a search takes logarithmic time
	segment uint64 // of the state, that holds it; 0 if none does
}

// epochInfo is an epoch as it is saved and sent.
type epochInfo struct {
	parent epochID // zero for a root
	start  uint64
	nonce  [8]byte
}

func (e epochInfo) id() epochID {
	sum := sha256.Sum256(append(binary.BigEndian.AppendUint64(e.parent[:], e.start), e.nonce[:]...))
	return epochID(sum[:])
}

func (e *epoch) info() epochInfo {
	info := epochInfo{start: e.start, nonce: e.nonce}
	if e.parent != nil {
		info.parent = e.parent.id
	}
	return info
}

// A dot names one step in the history of one store: an epoch, and a sequence number in it.
// Sequence numbers go on rising from an epoch to its children.
type dot struct {
	epoch epochID
	seq   uint64
}

// lineage is the known epochs. With each it has all its ancestors.
type lineage struct {
	epochs  map[epochID]*epoch
	unsaved []*epoch
}

// add returns nil if the epoch does not follow from a known one.
func (l *lineage) add(info epochInfo) *epoch {
	id := info.id()
	if known := l.epochs[id]; known != nil {
		return known
	}
	e := &epoch{id: id, parent: l.epochs[info.parent], start: info.start, nonce: info.nonce}
	switch p := e.parent; {
	case info.parent == epochID{} && info.start == 0:
		e.jump = e
	case p == nil || info.start <= p.start:
		return nil
	case p.depth-p.jump.depth == p.jump.depth-p.jump.jump.depth:
		e.depth, e.jump = p.depth+1, p.jump.jump
	default:
		e.depth, e.jump = p.depth+1, p
	}
	l.epochs[id] = e
	l.unsaved = append(l.unsaved, e)
	return e
}

// begin starts an epoch that follows a dot, or a root after the zero dot.
func (l *lineage) begin(after dot) epochID {
	info := epochInfo{parent: after.epoch}
	if after != (dot{}) {
		info.start = after.seq + 1
	}
	rand.Read(info.nonce[:])
	return l.add(info).id
}

// leadsTo reports whether b is a, or comes after a in the history of one store.
func (l *lineage) leadsTo(a, b dot) bool {
	if a.seq > b.seq || a.epoch == b.epoch {
		return a.seq <= b.seq
	}
	e := l.epochs[b.epoch]
	for e != nil && e.start > a.seq {
		if e.jump.start > a.seq {
			e = e.jump
		} else {
			e = e.parent
		}
	}
	return e != nil && e.id == a.epoch
}

// covers reports whether a version vector includes a dot.
func (l *lineage) covers(vector []dot, d dot) bool {
	return slices.ContainsFunc(vector, func(latest dot) bool { return l.leadsTo(d, latest) })
}

// extend returns a version vector that also includes some dots. It changes no argument.
func (l *lineage) extend(vector []dot, dots ...dot) []dot {
	for _, d := range dots {
		if !l.covers(vector, d) {
			vector = append(slices.DeleteFunc(slices.Clone(vector), func(old dot) bool { return l.leadsTo(old, d) }), d)
		}
	}
	return vector
}
