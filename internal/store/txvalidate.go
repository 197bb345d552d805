package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/fsjournal/fsjournal/internal/changelog"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
)

// The functions in this file check that what a transaction has read still holds.

var (
	// errOutdated means that an attempt has read something that has changed since.
	errOutdated = errors.New("what the transaction has read has changed, so it will run again")
	// errUnjudged means that the log has a change that cannot be judged under the append lock.
	errUnjudged = errors.New("a change is yet to be judged")
)

// assumption is a key's newest version, as an attempt has seen it. It has no Ext if the key is absent.
type assumption struct {
	disk.Version
	read   bool      // its content counts too
	edited int64     // if read; see [disk.Version.EditedAt]
	file   *vfs.Info // as it was read; may be nil
}

func (t *Tx) assume(a assumption) {
	if !t.writable {
		return
	}
	i, known := t.assumedAt[a.Key]
	switch {
	case !known:
		if t.assumedAt == nil {
			t.assumedAt = map[disk.Key]int{}
		}
		t.assumedAt[a.Key], t.assumed = len(t.assumed), append(t.assumed, a)
		t.noteDeadline(a.Version)
	case t.assumed[i].Version != a.Version || a.read && t.assumed[i].read && t.assumed[i].edited != a.edited:
		t.outdate(a.Key)
	case !t.assumed[i].read:
		t.assumed[i] = a
	}
}

func (t *Tx) noteDeadline(v disk.Version) {
	policy, _ := t.policy(v.Class) // the read has found it
	if !v.Live() || v.TTL == 0 && !policy.Expires() {
		return
	}
	first := &t.deadline
	if t.lease != nil && t.lease.Covers(v.Key) {
		first = &t.leasedDeadline
	}
	*first = min(*first, policy.Deadline(v, t.now))
}

// followClock outdates an attempt if a key that it has read has expired, since it could go on to read
// what was written because of that. Under a lease its clock stands still, and such writers wait.
func (t *Tx) followClock() {
	now := t.store.Now()
	if now >= t.deadline || now >= t.leasedDeadline && !t.store.leases.InForce(t.lease) {
		t.outdate(disk.Key{})
	} else if t.lease == nil {
		t.now = max(t.now, now)
	}
}

func (t *Tx) outdate(by disk.Key) {
	if t.err == nil {
		t.err, t.lostOn = errOutdated, by
	}
}

// A Predicate reports whether a change may alter the result of a search. If locked, it runs under
// the append lock, and must neither read nor run a user's code. It may then not be sure.
type Predicate func(c changelog.Change, locked bool) (matches, sure bool)

// keyPrefix is the keys of a class that have a prefix. The class "" is any.
type keyPrefix struct{ class, prefix string }

// DependOn makes the attempt start again if a later change to a key with a prefix matches p. The
// class "" is any. It must be called within [Tx.Read].
func (t *Tx) DependOn(class, prefix string, p Predicate) {
	if !t.writable {
		return
	}
	if t.predicates == nil {
		t.predicates = map[keyPrefix][]Predicate{}
	}
	at := keyPrefix{class, prefix}
	t.predicates[at] = append(t.predicates[at], p)
	if i, found := slices.BinarySearch(t.prefixLengths, len(prefix)); !found {
		t.prefixLengths = slices.Insert(t.prefixLengths, i, len(prefix))
	}
}

// catchUp takes in the changes that the catalog has made since the last call, and the expiries.
func (t *Tx) catchUp(ctx context.Context) error {
	for t.err == nil {
		change, missed, ok := t.tail.Next()
		if !ok {
			break
		} else if missed == nil {
			t.see(change)
		} else if err := t.seeMissed(ctx, missed[0], missed[1]); t.writable && err != nil {
			t.outdate(disk.Key{})
		} else if err != nil {
			t.err = fmt.Errorf("the view has lost track of what was written since it began: %w", err)
		}
	}
	if t.writable {
		t.followClock()
	}
	return t.err
}

func (t *Tx) see(c changelog.Change) {
	if !t.writable {
		if c.Kind == changelog.Written {
			t.addLater(c.Version)
		} else if o := t.override(c.Key); o != nil {
			t.setOverride(o) // what the view sees of the key may have been changed by hand
		}
	} else if affects, _ := t.affectedBy(c, false); affects {
		t.outdate(c.Key)
	}
}

// seeMissed reads from the change log what was committed between two positions.
func (t *Tx) seeMissed(ctx context.Context, from, to wal.Pos) error {
	var missed []changelog.Change
	err := t.store.WhileOpen(ctx, func() error {
		reader, err := t.store.Log.AllChanges()
		if err == nil && wal.Pos(reader.Pos) > from {
			err = changelog.ErrTooOld
		}
		for more := true; more && err == nil; err = cmp.Or(err, ctx.Err()) {
			var batches []changelog.Batch
			batches, more, err = reader.Next(to)
			for _, batch := range batches {
				if wal.Pos(batch.Pos) > from {
					missed = append(missed, batch.Changes...)
				}
			}
		}
		return err
	})
	for _, c := range missed {
		if c.Kind == changelog.Purged && t.writable {
			t.outdate(disk.Key{}) // the log no longer says which keys were deleted
		}
		t.see(c)
	}
	return err
}

func (t *Tx) affectedBy(c changelog.Change, locked bool) (affects, sure bool) {
	if i, ok := t.assumedAt[c.Key]; ok {
		a := t.assumed[i]
		same := a.Ext == "" && c.Tombstone() || a.Version == c.Version && (!a.read || a.edited == c.Edited)
		// A key that was read after the change may have been missed by a search before it.
		if !same {
			return true, true
		}
	}
	sure = true
	for _, length := range t.prefixLengths {
		if length > len(c.Name) {
			break
		}
		for _, class := range [2]string{c.Class, ""} {
			for _, predicate := range t.predicates[keyPrefix{class, c.Name[:length]}] {
				matches, known := predicate(c, locked)
				if matches {
					return true, true
				}
				sure = sure && known
			}
		}
	}
	return false, sure
}

// checkPredicates runs under the append lock, when the catalog has read the whole log.
func (t *Tx) checkPredicates() error {
	if len(t.predicates) == 0 {
		return nil
	}
	// First, since these may pass into the tail meanwhile.
	var changes []changelog.Change
	for _, v := range t.store.Catalog.Ahead() {
		changes = append(changes, changelog.Change{Version: v})
	}
	for tail := *t.tail; ; {
		change, missed, ok := tail.Next()
		if missed != nil {
			return errUnjudged
		} else if !ok {
			break
		}
		changes = append(changes, change)
	}
	var err error
	for _, c := range changes {
		if affects, sure := t.affectedBy(c, true); affects {
			t.outdate(c.Key)
			return t.err
		} else if !sure {
			err = errUnjudged
		}
	}
	return err
}

// checkAssumed compares the keys that an attempt has read with their newest versions in the log.
func (p *planner) checkAssumed(logged []disk.Version) error {
	t := p.tx
	for i, a := range t.assumed {
		s, err := p.stateOf(logged[i])
		if err != nil {
			return err
		}
		if !s.is(Condition{Absent: !a.Live(), Time: a.Time}) {
			t.outdate(a.Key)
			return t.err
		}
	}
	return t.checkPredicates()
}

// checkUnedited outdates an attempt if a person has edited a file since the attempt read it.
func (t *Tx) checkUnedited() error {
	s := t.store
	for _, a := range t.assumed {
		if !a.read {
			continue
		}
		info, err := s.Catalog.Stat(a.Version)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			t.outdate(a.Key)
			return cmp.Or(s.Catalog.Gone(a.Version), t.err)
		case err != nil:
			return err
		case a.file != nil && !info.SameContent(*a.file), s.editedSince(a.Version, info, a.edited):
			s.Catalog.Uncache(a.Version)
			t.outdate(a.Key)
			return t.err
		}
	}
	return nil
}
