package store

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/binary"
	"math/big"
	"slices"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/changelog"
	"github.com/fsjournal/fsjournal/internal/disk"
)

// digest is a checksum of a [replica]: the XOR of hashes of its keys, and of their versions.
type digest struct {
	Keys     [sha256.Size]byte
	Versions [8]byte
}

// maxUnknowns leaves 32 bits of a digest to tell whether a solution is right.
const maxUnknowns = 8*sha256.Size - 32

// keyState is what a reader knows of a key. Changes that are not logged do not alter live and time.
type keyState struct {
	time   int64 // of the live version; 0 if that is not known
	live   bool
	byHand bool // the last report was of a change by hand that was not logged
	logged bool // the change log has a change to the key; no part of the digest
}

func (d *digest) toggle(k disk.Key, state keyState) {
	add := func(to []byte, field byte, value int64) {
		data := binary.BigEndian.AppendUint64(append(make([]byte, 0, 128), field), uint64(value))
		hash := sha256.Sum256(append(append(append(data, k.Class...), 0), k.Name...))
		subtle.XORBytes(to, to, hash[:])
	}
	if state.live {
		add(d.Keys[:], 'k', 0)
	}
	if state.byHand {
		add(d.Keys[:], 'h', 0)
	}
	if state.live && state.time != 0 {
		add(d.Versions[:], 'v', state.time)
	}
}

// replica is what the reader of a [ChangeStream] knows of its range. Cursors carry its digest,
// so that a later stream notices the changes by hand that the change log cannot show.
type replica struct {
	keys   map[disk.Key]keyState
	digest digest
}

func (r *replica) set(k disk.Key, state keyState) {
	r.digest.toggle(k, r.keys[k])
	r.digest.toggle(k, state)
	if state.live || state.byHand {
		r.keys[k] = state
	} else {
		delete(r.keys, k)
	}
}

func loggedState(c changelog.Change) keyState {
	return keyState{time: c.Time, live: c.Live(), logged: true}
}

// applyUnlogged records the report of a change that the log lacks.
func (r *replica) applyUnlogged(c catalog.Change) {
	state := r.keys[c.Key]
	state.byHand = !c.Expired && (!c.Revived || !state.live || state.byHand)
	if !state.logged && c.Tombstone() && !c.Expired {
		state = keyState{} // nothing is left of the key, in the log or on disk
	}
	r.set(c.Key, state)
}

// newReplica returns the likeliest replica at the position for which a survey was made.
func newReplica(found survey) *replica {
	r := &replica{keys: make(map[disk.Key]keyState, len(found.keys))}
	for _, c := range found.keys {
		last, logged := found.last[c.Key]
		next, changed := found.next[c.Key]
		var state keyState
		switch {
		case changed && next.before.number != 0:
			state = loggedState(next.before.Change)
		case changed:
			state = keyState{time: timeBefore(next.Change, found.versions[c.Key]), live: next.Tombstone()}
		case logged:
			state = loggedState(last.Change)
		default:
			state = keyState{time: c.Time, live: c.Expired || c.Live() && !c.Unlogged}
		}
		state.byHand = !changed && isByHand(c)
		r.set(c.Key, state)
	}
	return r
}

// timeBefore returns the time of the version that a change has most likely replaced, or 0.
func timeBefore(c changelog.Change, versions []disk.Version) int64 {
	for _, v := range slices.Backward(versions) {
		if v.Time < c.Time {
			return v.Time
		}
	}
	return 0
}

func isByHand(c catalog.Change) bool { return c.Unlogged && !c.Expired }

// unknown is a way in which a replica may be wrong: live, or else byHand, is the opposite for some keys.
type unknown struct {
	keys []disk.Key
	live bool
}

// unknowns returns the likeliest ways in which [newReplica] is wrong about keys that the stream
// is going to report. Being wrong about any other key means that a change would be skipped.
func unknowns(found survey) []unknown {
	var added, lacking, byHand, noted, others []disk.Key
	for _, c := range found.keys {
		_, logged := found.last[c.Key]
		next, changed := found.next[c.Key]
		switch {
		case changed && next.before.number == 0 && next.Live():
			added = append(added, c.Key)
		case changed && next.before.number == 0, !logged && c.Unlogged:
			lacking = append(lacking, c.Key)
		}
		switch {
		case changed && next.Kind == changelog.Noted && !next.Expired:
			noted = append(noted, c.Key)
		case !changed && isByHand(c):
			byHand = append(byHand, c.Key)
		case changed || c.Unlogged:
			others = append(others, c.Key)
		}
	}
	groups := []unknown{{added, true}, {lacking, true}, {noted, false}, {byHand, false}, {others, false}}
	all := slices.Clone(groups)
	slices.SortStableFunc(groups, func(a, b unknown) int { return len(a.keys) - len(b.keys) })
	for _, group := range groups {
		for i := range min(len(group.keys), maxUnknowns-len(all)) {
			all = append(all, unknown{group.keys[i : i+1], group.live})
		}
	}
	return all
}

// reconcile corrects the replica so that it has a cursor's digest, and reports whether that can be done.
// The log does not say whether a key's first change replaced a value, nor what was reported without it.
func (r *replica) reconcile(cursor Cursor, found survey) bool {
	want := cursor.Digest
	if r.digest == want {
		return true
	}
	all := unknowns(found)
	vectors := make([]*big.Int, len(all))
	for i, u := range all {
		var d digest
		for _, k := range u.keys {
			d.toggle(k, keyState{live: u.live, byHand: !u.live})
		}
		vectors[i] = new(big.Int).SetBytes(d.Keys[:])
	}
	difference := new(big.Int).SetBytes(want.Keys[:])
	chosen, ok := solveXOR(vectors, difference.Xor(difference, new(big.Int).SetBytes(r.digest.Keys[:])))
	if !ok {
		return false
	}
	for i, u := range all {
		if chosen.Bit(i) == 0 {
			continue
		}
		for _, k := range u.keys {
			state := r.keys[k]
			state.live, state.byHand = state.live != u.live, state.byHand == u.live
			if next, changed := found.next[k]; changed && u.live {
				state.time = timeBefore(next.Change, found.versions[k])
			}
			r.set(k, state)
		}
	}
	if r.digest == want {
		return true
	}
	// The versions differ. That is no news if the log cannot say what a key had before it changed,
	// unless a key that it lacks may have gone back to an earlier file.
	var unknown, lacking bool
	for k, state := range r.keys {
		_, changed := found.next[k]
		unknown = unknown || state.live && !state.logged && changed
		lacking = lacking || state.live && !state.logged && !changed
	}
	return unknown && (!lacking || cursor.Reversible > found.oldest.Pos)
}

// solveXOR finds vectors whose XOR is the target, by Gaussian elimination. It returns a bit for each vector.
func solveXOR(vectors []*big.Int, target *big.Int) (chosen *big.Int, ok bool) {
	// The low bits of a row say which vectors it is made of. Rows are found by their length.
	rows := map[int]*big.Int{}
	reduce := func(vector *big.Int) *big.Int {
		row := new(big.Int).Lsh(vector, uint(len(vectors)))
		for rows[row.BitLen()] != nil {
			row.Xor(row, rows[row.BitLen()])
		}
		return row
	}
	for i, vector := range vectors {
		if row := reduce(vector); row.BitLen() > len(vectors) {
			rows[row.BitLen()] = row.SetBit(row, i, 1)
		}
	}
	chosen = reduce(target)
	return chosen, chosen.BitLen() <= len(vectors)
}
