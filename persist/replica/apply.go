package replica

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/gc"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/persist"
)

// maxAttempts is how often a commit may lose to local writes before its groups are tried apart.
const maxAttempts = 5

// outcome is what has become of some groups of offers.
type outcome struct {
	Counts
	moved    bool // a record has changed
	problems []error
}

// apply merges a page into the store.
func (r *receiver) apply(p *page) (result outcome, err error) {
	err = r.locked(r.ctx, func() error { return r.applyGroups(p, p.groups, p.through, &result) })
	return result, err
}

// applyGroups commits groups together. If a key is at fault, it commits each half by itself,
// so that only that key's group is left out.
func (r *receiver) applyGroups(p *page, groups [][]*offer, through uint64, result *outcome) (err error) {
	for attempt := range maxAttempts {
		if err := r.refresh(r.ctx, attempt > 1); err != nil {
			return err
		}
		err = r.commitGroups(p, groups, through, result)
		if !errors.Is(err, persist.ErrConflict) {
			break
		}
	}
	switch half := len(groups) / 2; {
	case !isAboutKey(err) || len(groups) == 0:
		return err
	case half == 0:
		r.held, result.problems = true, append(result.problems, err)
		return nil
	default:
		if err := r.applyGroups(p, groups[:half], endOf(groups[half-1]), result); err != nil {
			return err
		}
		return r.applyGroups(p, groups[half:], through, result)
	}
}

func endOf(group []*offer) uint64 { return group[len(group)-1].through }

// isAboutKey reports whether a commit has failed for the sake of some of its keys.
func isAboutKey(err error) bool {
	causes := []error{persist.ErrConflict, persist.ErrInvalidKey, persist.ErrDamaged, gc.ErrRetention, disk.ErrTaken, fs.ErrPermission, errChanged}
	return !errors.Is(err, persist.ErrUnknownOutcome) && slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) })
}

// merger builds one commit from groups of offers.
type merger struct {
	*receiver
	page    *page
	update  *update
	classes *classes
	outcome
	held      bool
	needsTidy bool
	opened    []*localValue
}

func (r *receiver) commitGroups(p *page, groups [][]*offer, through uint64, result *outcome) error {
	// If this store has lost records meanwhile, the peer has left out some that it needs.
	m := &merger{receiver: r, page: p, update: r.newUpdate(), classes: r.classes(r.ctx), held: r.held || r.generation != r.Replica.generation}
	defer func() {
		for _, v := range m.opened {
			v.close()
		}
	}()
	reached := r.reached
	for _, group := range groups {
		if err := m.mergeGroup(group); err != nil {
			return err
		} else if !m.held {
			reached.through = max(reached.through, endOf(group))
		}
	}
	if !m.held {
		reached.through = max(reached.through, through)
	}
	if reached.through > r.reached.through {
		m.update.addCheckpoint(reached)
	}
	if !r.dryRun {
		if err := m.update.commit(r.ctx); err != nil {
			return err
		}
	}
	r.reached, r.held, r.needsTidy = reached, m.held, r.needsTidy || m.needsTidy
	result.add(m.Counts)
	result.moved, result.problems = result.moved || m.moved, append(result.problems, m.problems...)
	return nil
}

// mergeGroup adds all of a group's changes to the commit, or none if a value is missing.
func (m *merger) mergeGroup(group []*offer) error {
	changed := make([]record, 0, len(group))
	for _, o := range group {
		class := o.id.Class()
		if kind, err := m.classes.kindOf(class); err != nil {
			return err
		} else if kind != plainClass {
			m.held = true
			m.problems = append(m.problems, fmt.Errorf("class %q holds plain keys in one store, and a journal, a queue or local state in the other", class))
			continue
		}
		ours := m.recordOf(o.id)
		next := ours
		next.register, next.source = m.join(ours.register, o.register), nil
		if o.hasValues() {
			next.name = o.name
		}
		if next.equal(o.register) {
			next.source = m.peer
		}
		switch {
		case !o.hasValues() && !m.mayDelete(&ours):
		case next.equal(ours.register):
			// The peer may have ignored our delete, as mayDelete does, so offer it again.
			if o.hasValues() && !ours.hasValues() && next.source == nil {
				changed = append(changed, next)
			}
		case m.isEarlyExpiry(&ours, next.register):
			m.held = true
		case slices.ContainsFunc(next.siblings, func(s sibling) bool { return !m.has(&ours, s.content) }):
			m.held = true
			return nil
		default:
			if err := m.admit(o, &ours, &next); errors.Is(err, ErrRefused) {
				m.held, m.problems = true, append(m.problems, err)
				return nil
			} else if err != nil {
				return err
			}
			changed = append(changed, next)
		}
	}
	if len(changed) == 0 {
		return nil
	}
	seq := m.update.nextDot().seq
	for _, next := range changed {
		next.order = next.next(seq, len(changed) > 1)
		if err := m.change(next); err != nil {
			return err
		}
	}
	m.moved = true
	return nil
}

// admit fails with [ErrRefused] for a change that would keep this store from syncing other keys.
func (m *merger) admit(o *offer, ours, next *record) error {
	key := next.key()
	if next.width() > max(maxWriters, ours.width()) {
		key.Name = o.name // the peer may not know any other
		return store.KeyError(key, fmt.Errorf("it would have over %d writers or conflicts: %w", maxWriters, ErrRefused))
	}
	for _, s := range o.siblings {
		value, received := m.page.values[s.content]
		if !received {
			continue
		}
		read := func() ([]byte, error) {
			if value.data != nil || m.dryRun {
				return value.data, nil
			}
			return io.ReadAll(io.NewSectionReader(m.page.spill, value.offset, s.size))
		}
		if marks, err := m.classes.wouldMark(key, s.ext, read); err != nil {
			return err
		} else if marks {
			return store.KeyError(key, fmt.Errorf("it would make its class a queue or a journal: %w", ErrRefused))
		}
	}
	return nil
}

// mayDelete reports whether a key of which the peer has sent only the ID is surely in its scope.
func (m *merger) mayDelete(ours *record) bool {
	_, certainly := m.incoming.containsID(ours.id)
	return certainly || ours.hasValues() && m.incoming.contains(ours.id.Class(), ours.name)
}

// isEarlyExpiry reports whether a value would go only because it has expired by a peer's clock.
// A value with a TTL expires here by itself.
func (m *merger) isEarlyExpiry(ours *record, next register) bool {
	if !ours.winner().live() || next.winner().live() || !sameDots(next.purges, ours.purges) {
		return false
	}
	now := m.store.Now()
	return !slices.ContainsFunc(next.siblings, func(s sibling) bool {
		return !s.live() && (s.expired == 0 || ours.file.ttl == 0 && s.expired <= now)
	})
}

func (m *merger) has(ours *record, c content) bool {
	_, received := m.page.values[c]
	return !c.live() || received || ours.holds(c)
}

// value returns a value that [merger.has], in a form that a batch takes.
func (m *merger) value(ours *record, c content) any {
	switch v, received := m.page.values[c]; {
	case !received:
		local := m.localValue(m.ctx, ours, c)
		m.opened = append(m.opened, local)
		return local
	case v.data == nil && !m.dryRun:
		m.Bytes += c.size
		return &spilledValue{io.NewSectionReader(m.page.spill, v.offset, c.size), sha256.New(), c.hash}
	default:
		m.Bytes += c.size
		return persist.Object{Version: persist.Version{Ext: c.ext}, Data: v.data}
	}
}

// change adds the writes that take a key from its record to the next one.
func (m *merger) change(next record) error {
	ours, u := m.recordOf(next.id), m.update
	old, winner := ours.winner(), next.winner()
	key := next.key()
	purged := !sameDots(next.purges, ours.purges)
	if purged {
		next.unpurged, m.needsTidy = true, true
		if len(ours.siblings) > 0 {
			m.Purged++
		}
	}
	known := ours.losers()
	for _, c := range next.losers() {
		if !slices.Contains(known, c) {
			storeCopy(&u.batch, key, copyKey(next.id, c), m.value(&ours, c), c.ext)
			m.Conflicts++
			m.needsTidy = true
		}
	}
	if err := m.keepRemoved(&ours, &next); err != nil {
		return err
	}
	// The condition keeps a local write that no scan has seen yet.
	var current persist.Version
	if old.live() {
		current.Time = time.Unix(0, ours.file.time)
		if ours.file.edited != 0 {
			current.Edited = time.Unix(0, ours.file.edited)
		}
	}
	rec := u.put(next)
	// Writing the same value again renews its lifetime.
	renewed := winner.dot != old.dot && (next.index(old.dot) < 0 || winner.ttl > 0 || ours.file.ttl > 0)
	switch {
	case winner.live() && (winner.content != old.content || renewed):
		rec.file, u.written[rec] = file{ttl: winner.ttl, pending: true}, u.batch.Len()
		u.batch.Store(key.Class, key.Name, m.value(&ours, winner.content), persist.Ext(winner.ext), persist.TTL(winner.ttl), persist.IfVersion(current))
		m.Stored++
	case !winner.live() && old.live():
		rec.file = file{}
		u.batch.Delete(key.Class, key.Name, append(m.page.tombstoneOptions(key.Class, winner), persist.IfVersion(current))...)
		if !purged {
			m.Deleted++
		}
	}
	return nil
}
