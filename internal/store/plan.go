package store

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/gc"
	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/wal"
	"github.com/fsjournal/fsjournal/keys"
)

// errSourceChanged means that a rename has copied a value that is no longer the newest.
var errSourceChanged = errors.New("the key was written during its rename")

// planner turns operations into the files that they add, under the append lock.
type planner struct {
	*commit
	now           int64
	time          int64                 // of all the commit's files, so that a read of the past sees all of them or none
	added         map[disk.Key]addition // nil if no key has two operations
	files         []wal.Op
	keptTombstone bool // see [planner.add]
}

// plan is a [wal.Plan].
func (w *commit) plan(tail wal.Pos, lastTime int64) ([]wal.Op, int64, error) {
	if err := w.checkLocks(); err != nil {
		return nil, 0, err
	}
	if err := w.checkLeases(); err != nil {
		return nil, 0, err
	}
	now := w.store.Now()
	p := planner{commit: w, now: now, time: nextTime(now, lastTime), files: make([]wal.Op, 0, len(w.keys))}
	logged, err := p.newestInLog(tail)
	if err != nil {
		return nil, 0, err
	}
	if w.tx != nil {
		if err := p.checkAssumed(logged); err != nil {
			w.refused = true
			return nil, 0, err
		}
	}
	logged = logged[len(w.assumed()):]
	if w.repeats {
		p.added = make(map[disk.Key]addition, len(w.keys))
	}
	w.superseded = nil
	w.versions = logged[:len(w.ops)] // each takes the place of one that has been used
	for i := range w.ops {
		op := &w.ops[i]
		count := len(op.keys())
		result, err := p.operation(op, logged[:count])
		if err != nil {
			return nil, 0, err
		}
		w.versions[i], logged = result, logged[count:]
	}
	if p.keptTombstone {
		p.dateAfterTombstones()
	}
	if len(p.files) > 1 {
		p.separateSpellings()
	}
	w.logging = true
	w.notePlanned(w.versions)
	return p.files, p.time, nil
}

// newestInLog returns each key's newest version. A plain store needs that only to be dated after it. So if all
// versions are known to be earlier than the commit, the keys can count as absent.
func (p *planner) newestInLog(tail wal.Pos) ([]disk.Version, error) {
	if p.SettledAt == 0 {
		return p.store.Catalog.NewestInLog(&p.view, tail, p.keys)
	}
	absent := make([]disk.Version, len(p.keys))
	for i, k := range p.keys {
		policy, err := p.store.Settings.Of(k.Class)
		if err != nil {
			return nil, err
		}
		if p.time <= p.SettledAt || policy.FirstTime() > p.SettledAt { // other writers may have dated the key ahead
			p.SettledAt = 0
			return nil, catalog.ErrStale
		}
		absent[i].Key = k
	}
	return absent, p.store.Catalog.Follow()
}

func (w *commit) notePlanned(versions []disk.Version) {
	if w.tx != nil {
		for _, tell := range w.tx.Planned {
			tell(versions)
		}
	}
}

// state is a key's newest version, and whether that counts as a value.
type state struct {
	disk.Version
	live, inBatch bool
}

func (p *planner) stateOf(logged disk.Version) (state, error) {
	if a, ok := p.added[logged.Key]; ok {
		v := p.files[a.file].Version
		return state{v, v.Live(), true}, nil
	}
	if !logged.Live() {
		return state{Version: logged}, nil
	}
	now, leases, own := p.now, p.store.leases, p.ownLease()
	if leases.InForce(own) && own.Covers(logged.Key) {
		now = p.tx.now // or else keys that keep expiring would starve it
	}
	policy, err := p.store.Settings.Of(logged.Class)
	live := policy.Live(logged, func() int64 { return now })
	if err == nil && !live {
		k, deadline := logged.Key, policy.Deadline(logged, now)
		err = p.yieldTo(func() bool { return leases.KeepsLive(k, deadline, own) })
	}
	return state{logged, live, false}, err
}

func (s state) current() disk.Version {
	if !s.live {
		return disk.Version{Key: s.Key}
	}
	return s.Version
}

func (s state) is(c Condition) bool {
	if c.Absent {
		return !s.live
	}
	return s.live && c.Time == s.Time
}

// bearsOut reports whether a note still holds. A removal says that the whole key is gone.
func (s state) bearsOut(note *wal.Note) bool {
	if note.Kind == wal.NoteRemoved {
		return !s.Live()
	}
	return s.Version == note.Version && (note.Kind != wal.NoteExpired || !s.live)
}

func (p *planner) refuse(err error) (disk.Version, error) {
	p.refused = true
	return disk.Version{}, err
}

// operation takes the logged versions of the operation's keys.
func (p *planner) operation(op *Op, logged []disk.Version) (disk.Version, error) {
	key, err := p.stateOf(logged[0])
	if err != nil {
		return disk.Version{}, err
	}
	if note := op.note; note != nil {
		if !key.bearsOut(note) {
			return key.current(), nil
		}
		p.files = append(p.files, wal.Op{Version: note.Version, Note: note.Kind, Edited: note.Edited})
	}
	if slices.ContainsFunc(op.Expect, func(c Condition) bool { return !key.is(c) }) {
		return p.refuse(&ConflictError{Current: key.current()})
	}
	switch {
	case op.Kind == OpStore:
		return p.add(key.Version, &op.value, op.TTL, keptFrom(op, key))
	case op.Kind == OpDelete && (key.live || op.evenExpired && key.Live()):
		return p.add(key.Version, &op.removal.tombstone, 0, disk.Version{})
	case op.Kind != OpRename:
		return key.current(), nil
	}

	target, err := p.stateOf(logged[1])
	switch {
	case err != nil:
		return disk.Version{}, err
	case !key.live:
		return p.refuse(&NotFoundError{Class: op.Key.Class, Key: op.Key.Name})
	case target.live:
		return p.refuse(&ConflictError{Current: target.current()})
	case !key.inBatch && key.Version != op.removal.source:
		return disk.Version{}, errSourceChanged
	}
	moved, err := p.add(target.Version, &op.value, 0, key.Version)
	if err == nil {
		_, err = p.add(key.Version, &op.removal.tombstone, 0, disk.Version{})
	}
	return moved, err
}

// keptFrom returns the version whose deadline a store keeps, or the zero Version.
func keptFrom(op *Op, old state) disk.Version {
	if op.KeepTTL && old.live {
		return old.Version
	}
	return disk.Version{}
}

// addition is a key's file in this commit.
type addition struct {
	file    int // its index
	content *content
	second  bool // the key has a tombstone in this commit too
}

// add gives a new file the commit's time, or else the first after its key's newest. The
// second does not move the first, or one stray file from the future would date every key.
// The file takes the place of one that the commit has already added for the key, unless
// that is the tombstone of a rename, which leads a purge to the value's old name.
func (p *planner) add(newest disk.Version, c *content, ttl time.Duration, keepDeadlineOf disk.Version) (disk.Version, error) {
	policy, err := p.store.Settings.Of(newest.Class)
	if err != nil {
		return disk.Version{}, err
	}
	earlier, again := p.added[newest.Key]
	v := disk.Version{Key: newest.Key, Time: max(p.time, policy.FirstTime()), Ext: c.Ext}
	second := earlier.second
	switch {
	case again && newest.Ext == keys.Moved && !second:
		v.Time, again, second, p.keptTombstone = newest.Time+1, false, true, true
	case again:
		v.Time = newest.Time
	case newest.Ext != "" && newest.Time >= v.Time:
		v.Time = policy.TimeAfter(newest.Time, ttl > 0)
	}
	v.TTL = cmp.Or(ttl, policy.RemainingTTL(keepDeadlineOf, v.Time, p.now))
	switch {
	case !keys.TimeFits(time.Unix(0, v.Time)):
		err = KeyError(v.Key, errors.New("its time would lie outside the years 1678 to 2261: check the clock, and the key's files"))
	case ttl > 0 && policy.Permanent:
		err = fmt.Errorf("%w: class %q is permanent, so its keys cannot expire", gc.ErrRetention, v.Class)
	case v.TTL > 0:
		err = p.store.Dir.CheckName(v.Key, v.Ext, v.TTL)
	}
	if err != nil {
		return v, err
	}
	file, at := wal.Op{Version: v, Data: c.Data, Temp: c.temp(), Draft: c.draft, Deferred: c.deferred}, len(p.files)
	if again {
		at, p.superseded = earlier.file, append(p.superseded, earlier.content)
		p.files[at] = file
	} else {
		p.files = append(p.files, file)
	}
	if p.added != nil {
		p.added[v.Key] = addition{at, c, second}
	}
	return v, nil
}

// dateAfterTombstones moves the commit's time on by one, for each key's last file in it.
// Only the tombstones that those files supersede keep the earlier time.
func (p *planner) dateAfterTombstones() {
	for _, a := range p.added {
		if file := &p.files[a.file]; file.Time == p.time {
			file.Time++
		}
	}
	for i, v := range p.versions {
		if _, written := p.added[v.Key]; written && v.Time == p.time {
			p.versions[i].Time++
		}
	}
	p.time++
}
