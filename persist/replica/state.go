package replica

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/syncnames"
	"github.com/fsjournal/fsjournal/internal/wal"
	"github.com/fsjournal/fsjournal/persist"
)

const (
	segmentFolder  = "state/"
	lockKey        = "state"
	maxCheckpoints = 4096 // a peer whose checkpoint is dropped offers everything once more
)

// state is the sync state as of its newest segment. Use it only within [Replica.locked].
type state struct {
	header
	lineage
	table
	chain  []savedSegment // oldest first
	strays []string       // the keys of segments that are not in the chain

	lock     *persist.Lock
	ownHead  dot               // the last head that this Replica made
	reader   *wal.ChangeReader // at the cursor, or nil
	scans    uint32            // counts them
	scanned  bool              // a full scan has given the records their names
	nameless []syncnames.ID    // of records with values that other processes have added since
}

type savedSegment struct {
	link
	version persist.Version
	size    int
}

func segmentKey(number uint64) string { return fmt.Sprintf("%s%012d", segmentFolder, number) }

func (s *state) top() (top savedSegment) {
	if len(s.chain) > 0 {
		top = s.chain[len(s.chain)-1]
	}
	return top
}

// locked runs work alone among all who sync this store. The work must first load or refresh
// the state, and must not wait for a peer.
func (r *Replica) locked(ctx context.Context, work func() error) error {
	return r.inMemory(ctx, func() (err error) {
		if !r.dryRun {
			r.lock, err = r.db.Lock(ctx, syncnames.StateClass, lockKey)
			if err != nil {
				return err
			}
			defer r.lock.Unlock() //nolint:errcheck // the lock ends even so
		}
		return work()
	})
}

// inMemory is [Replica.locked] for work that neither saves the state nor needs its newest form.
func (r *Replica) inMemory(ctx context.Context, work func() error) error {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// load reads the segments that are new, or all of them if the chain has changed otherwise.
func (r *Replica) load(ctx context.Context) error {
	versions := map[uint64]persist.Version{}
	var next link
	for v, err := range r.db.Search(ctx, persist.Query{Class: syncnames.StateClass, Prefix: segmentFolder}) {
		if err != nil {
			return err
		}
		number, _ := strconv.ParseUint(strings.TrimPrefix(v.Key, segmentFolder), 10, 62) // the comparison finds any error
		if number > 0 && v.Key == segmentKey(number) {
			versions[number], next.number = v, max(next.number, number)
		}
	}
	top := r.top()
	if r.records != nil && next.number == top.number && versions[next.number].Time.Equal(top.version.Time) {
		return nil
	}
	var saved []savedSegment
	var segments []*segment
	for next.number > 0 && (next != top.link || r.records == nil) {
		s, read, err := r.readSegment(ctx, next)
		if err != nil {
			return err
		}
		saved, segments, next = append(saved, read), append(segments, s), s.previous
	}
	appended := r.records != nil && next == top.link && top.number > 0
	if !appended {
		size := 0
		for _, s := range segments {
			size += len(s.records)
		}
		r.clear(size)
	}
	cursor := r.cursor
	for i, s := range slices.Backward(segments) {
		if !r.install(s, saved[i]) {
			r.records = nil
			return r.damagedState(saved[i].version, errors.New("it has an epoch without a parent"))
		}
	}
	if appended { // the changes since our own cursor give the new records their names
		r.cursor = cursor
	}
	for _, s := range r.chain {
		delete(versions, s.number)
	}
	r.strays = nil
	for _, v := range versions {
		r.strays = append(r.strays, v.Key)
	}
	return nil
}

// readSegment checks the segment's checksum against the link's, if that has one.
func (r *Replica) readSegment(ctx context.Context, want link) (*segment, savedSegment, error) {
	o, err := r.db.Get(ctx, syncnames.StateClass, segmentKey(want.number))
	if errors.Is(err, persist.ErrNotFound) {
		return nil, savedSegment{}, r.damagedState(o.Version, errors.New("it is missing"))
	} else if damage, ok := errors.AsType[*persist.DamageError](err); ok {
		return nil, savedSegment{}, r.damagedState(o.Version, damage.Err)
	} else if err != nil {
		return nil, savedSegment{}, err
	}
	s, sum, err := decodeSegment(o.Data)
	if err == nil && (want.sum != sum && want.sum != (link{}).sum || s.previous.number >= want.number) {
		err = errors.New("it belongs to another copy of the store")
	}
	if err != nil && !errors.Is(err, persist.ErrFormat) {
		err = r.damagedState(o.Version, err)
	}
	return s, savedSegment{link{want.number, sum}, o.Version, len(o.Data)}, err
}

func (r *Replica) damagedState(v persist.Version, cause error) error {
	folder := filepath.Join(r.store.Dir.Root, syncnames.StateClass)
	return &persist.DamageError{Path: filepath.Join(folder, v.Key), Err: fmt.Errorf("%w; remove %s to start sync afresh, which loses no value but may bring back deleted keys", cause, folder)}
}

// clear forgets all but the epochs, which a session under way may need.
func (s *state) clear(size int) {
	s.header = header{name: rand.Text(), generation: rand.Text()}
	s.table, s.chain, s.reader, s.scanned, s.unsaved = newTable(s.installed, size), nil, nil, false, nil
	for _, e := range s.epochs {
		e.segment, s.unsaved = 0, append(s.unsaved, e)
	}
}

// install adds a segment that has been read. It reports whether the segment's epochs are whole.
func (s *state) install(read *segment, saved savedSegment) bool {
	for _, info := range read.epochs {
		e := s.add(info)
		if e == nil {
			return false
		}
		e.segment = saved.number
	}
	s.unsaved = slices.DeleteFunc(s.unsaved, func(e *epoch) bool { return e.segment != 0 })
	for _, rec := range read.records {
		if rec.file.pending {
			rec.file.pending, rec.file.time = false, saved.version.Time.UnixNano()
		}
		if s.scanned && rec.hasValues() {
			if old := s.records[rec.id]; old != nil {
				rec.name = old.name
			}
			s.nameless = append(s.nameless, rec.id)
		}
	}
	s.replace(nil, installment{saved.number, read.head.seq, read.records})
	s.header, s.chain = read.header, append(s.chain, saved)
	return read.head == dot{} || s.epochs[read.head.epoch] != nil
}

// merged returns how far a peer's records in a scope have been merged.
func (s *state) merged(scope Scope, head dot) (through uint64) {
	for _, c := range s.checkpoints {
		if c.through > through && s.leadsTo(c.head, head) && c.scope.includes(scope) {
			through = c.through
		}
	}
	return through
}

func (s savedSegment) file() disk.Version {
	return disk.Version{Key: disk.Key{Class: s.version.Class, Name: s.version.Key}, Time: s.version.Time.UnixNano(), Ext: s.version.Ext}
}
