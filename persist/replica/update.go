package replica

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"

	"github.com/fsjournal/fsjournal/internal/syncnames"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/persist"
)

// maxSegments is the length of the chain at which its newest segments are merged.
const maxSegments = 24

// An update is a change to the state, which is committed in one batch with the values that it describes.
type update struct {
	r *Replica
	header
	batch           persist.Batch
	records         map[syncnames.ID]*record
	forgotten       map[syncnames.ID]bool
	written         map[*record]int // the index in the batch of each pending file
	ownsEpoch       bool
	ownsClassStates bool // the map is a copy
	changed         bool // the header must be saved even if no record has changed
	advisable       bool // it should be, unless the disk is full
}

func (r *Replica) newUpdate() *update {
	return &update{
		r: r, header: r.header, records: map[syncnames.ID]*record{}, written: map[*record]int{},
		ownsEpoch: r.ownsHead(), changed: len(r.chain) == 0,
	}
}

// ownsHead reports whether this Replica made the last change, and so may go on with its epoch.
func (s *state) ownsHead() bool { return s.head != dot{} && s.head == s.ownHead }

// nextDot returns a new step in this store's history.
func (u *update) nextDot() dot {
	if !u.ownsEpoch {
		u.head.epoch, u.ownsEpoch = u.r.begin(u.head), true
	}
	u.head.seq++
	return u.head
}

// forget drops records whose values have been lost, so that peers send them again. The store's
// history starts anew, or its next writes to those keys would claim to have seen the earlier ones.
func (u *update) forget(ids map[syncnames.ID]bool) {
	u.forgotten, u.checkpoints, u.generation = ids, nil, rand.Text()
	u.head.epoch, u.ownsEpoch, u.changed = u.r.begin(dot{}), true, true
}

func (u *update) addCheckpoint(c checkpoint) {
	u.checkpoints = slices.DeleteFunc(slices.Clone(u.checkpoints), func(old checkpoint) bool {
		return old.through <= c.through && u.r.leadsTo(old.head, c.head) && c.scope.includes(old.scope)
	})
	u.checkpoints = append(u.checkpoints[max(0, len(u.checkpoints)+1-maxCheckpoints):], c)
	u.changed = true
}

// put adds a record, and deletes the conflict copies that it has given up.
func (u *update) put(rec record) *record {
	losers := rec.losers()
	if old := u.r.records[rec.id]; old != nil && !u.forgotten[rec.id] {
		for _, c := range old.losers() {
			if !slices.Contains(losers, c) {
				deleteCopy(&u.batch, copyKey(rec.id, c))
			}
		}
	}
	if !rec.hasValues() {
		rec.name = ""
	}
	u.records[rec.id] = &rec
	return &rec
}

// kept returns how many segments stay. Merging the others into the new one keeps the chain short,
// and rewrites each record only a logarithmic number of times.
func (u *update) kept() int {
	chain := u.r.chain
	if u.forgotten != nil {
		return 0
	} else if len(chain) < maxSegments {
		return len(chain)
	}
	n, size := len(chain), 0
	for n > 0 && (n > maxSegments/2 || chain[n-1].size <= 2*size) {
		n--
		size += chain[n].size
	}
	return n
}

// segment returns the update as a segment that follows the first segments of the chain.
func (u *update) segment(kept int) *segment {
	r, s := u.r, &segment{header: u.header}
	if kept > 0 {
		s.previous = r.chain[kept-1].link
	}
	epochs := slices.Clone(r.unsaved)
	if kept < len(r.chain) {
		for _, e := range r.epochs {
			if e.segment > s.previous.number {
				epochs = append(epochs, e)
			}
		}
		for rec := range r.snapshot().latest(func(in installment) bool { return in.segment > s.previous.number }) {
			if u.records[rec.id] == nil && !u.forgotten[rec.id] {
				s.records = append(s.records, rec)
			}
		}
	}
	slices.SortFunc(epochs, func(a, b *epoch) int { return cmp.Compare(a.start, b.start) })
	for _, e := range epochs {
		s.epochs = append(s.epochs, e.info())
	}
	for _, rec := range u.records {
		s.records = append(s.records, rec)
	}
	return s
}

// commit saves the update, and only then changes the state in memory.
func (u *update) commit(ctx context.Context) error {
	r := u.r
	needed := u.changed || len(u.records) > 0 || u.batch.Len() > 0
	if r.dryRun || !needed && !u.advisable {
		u.install(0)
		return nil
	}
	kept, top := u.kept(), r.top()
	data, sum := u.segment(kept).encode()
	if top.number > 0 { // a person may have removed the state just now
		u.batch.Check(syncnames.StateClass, top.version.Key, persist.IfVersion(top.version))
	}
	obsolete := slices.Clone(r.strays)
	for _, s := range r.chain[kept:] {
		obsolete = append(obsolete, s.version.Key)
	}
	for _, key := range obsolete {
		u.batch.Delete(syncnames.StateClass, key)
	}
	u.batch.Store(syncnames.StateClass, segmentKey(top.number+1), data, persist.IfAbsent())
	versions, err := r.lock.Commit(ctx, &u.batch)
	if !needed && vfs.IsFull(err) { // the store must still send its journal, so that it can be trimmed
		u.install(0)
		return nil
	} else if err != nil {
		return err
	}
	saved := savedSegment{link{top.number + 1, sum}, versions[len(versions)-1], len(data)}
	r.chain, r.strays = append(r.chain[:kept], saved), nil
	if len(obsolete) > 0 {
		r.garbage.Store(true)
	}
	for _, e := range r.unsaved {
		e.segment = saved.number
	}
	r.unsaved = nil
	u.install(saved.number)

	// A file that follows a version from the future does not get the time of its commit.
	correction := r.newUpdate()
	for rec, i := range u.written {
		rec.file.pending, rec.file.time = false, versions[i].Time.UnixNano()
		if !versions[i].Time.Equal(saved.version.Time) {
			correction.put(*rec)
		}
	}
	return correction.commit(ctx)
}

func (u *update) install(segment uint64) {
	r := u.r
	r.replace(u.forgotten, installment{segment, u.head.seq, slices.AppendSeq(make([]*record, 0, len(u.records)), maps.Values(u.records))})
	r.header = u.header
	if u.ownsEpoch {
		r.ownHead = u.head
	}
}

// collectSegments removes the files of deleted segments, since a store on a stick has no GC running.
func (r *Replica) collectSegments(ctx context.Context) {
	if r.garbage.Swap(false) {
		_, _ = r.db.Collect(ctx, syncnames.StateClass) // the next pass takes what this one leaves
	}
}
