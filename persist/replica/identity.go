package replica

import (
	"crypto/rand"
	"crypto/sha256"
	"io/fs"
	"slices"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

// A journal knows its peers by their names. If two stores had the same one, it would take what one of them
// has read for what both have. So a store that turns out to be a copy takes a new name.

const maxMeetings = 4096

// identity is a hash of a store's name and generation. While those stay the same, the store's history only grows.
type identity [8]byte

func identityOf(name, generation string) identity {
	sum := sha256.Sum256([]byte(name + "/" + generation))
	return identity(sum[:])
}

// A meeting says how far a peer's history had come when it last exchanged journals with this store.
type meeting struct {
	with identity
	head dot
}

// roundState is what a round has to know of names.
type roundState struct {
	at           header // as this side stated it
	journals     bool   // the round has included a journal
	entriesMoved bool
}

// renameCopy notices a store whose files have been copied or restored.
func (s *scan) renameCopy(u *update) error {
	top := s.top()
	if top.number == 0 {
		return nil
	}
	origin, info, err := s.store.Dir.Provenance(top.file())
	if err == nil && (origin != disk.Own || !top.file().Untouched(info) || s.history.diverged) {
		u.name, u.changed = rand.Text(), true
	}
	return vfs.Ignore(err, fs.ErrNotExist) // the next load notices that the state has gone
}

func (s *session) peerIdentity() identity { return identityOf(s.peerName, s.peer.generation) }

// lastMet returns the head that the peer had at the last meeting, or the zero dot.
func (s *session) lastMet() dot {
	with := s.peerIdentity()
	if i := slices.IndexFunc(s.round.at.meetings, func(m meeting) bool { return m.with == with }); i >= 0 {
		return s.round.at.meetings[i].head
	}
	return dot{}
}

// ownName returns the name for a peer's journal. It takes a new one if the peer has met a store of
// this name whose history this one lacks. Nothing else shows that a whole disk has been cloned.
func (s *session) ownName(met dot) (name string, err error) {
	s.round.journals = true
	isClone := func() bool {
		return met != dot{} && s.name == s.round.at.name && s.generation == s.round.at.generation && !s.leadsTo(met, s.head)
	}
	var suspect bool
	err = s.inMemory(s.ctx, func() error {
		name, suspect = s.name, isClone()
		return nil
	})
	if err != nil || !suspect {
		return name, err
	}
	err = s.locked(s.ctx, func() error {
		err := s.load(s.ctx)
		if err == nil && isClone() {
			u := s.newUpdate()
			u.name, u.changed = rand.Text(), true
			err = u.commit(s.ctx)
		}
		name = s.name
		return err
	})
	return name, err
}

// amend saves a change to the header if one is due. It takes the lock only then. A full disk is
// no error, since the store must go on sending its journal so that it can be trimmed.
func (s *session) amend(due func() bool, change func(*update)) error {
	var isDue bool
	err := s.inMemory(s.ctx, func() error {
		isDue = s.round.journals && !s.dryRun && due()
		return nil
	})
	if err != nil || !isDue {
		return err
	}
	err = s.locked(s.ctx, func() error {
		if err := s.load(s.ctx); err != nil {
			return err
		}
		u := s.newUpdate()
		change(u)
		u.changed = true
		return u.commit(s.ctx)
	})
	if vfs.IsFull(err) {
		return nil
	}
	return err
}

// sayDone ends this side's part in a round with its head. If entries have moved, the head is in an
// epoch of this Replica's, so that clones differ even if they have no keys to sync.
func (s *session) sayDone() error {
	err := s.amend(func() bool { return s.round.entriesMoved && !s.ownsHead() }, func(u *update) { u.nextDot() })
	var head dot
	if err == nil {
		err = s.inMemory(s.ctx, func() error {
			if s.generation == s.round.at.generation {
				head = s.head
			}
			return nil
		})
	}
	if err != nil {
		return err
	}
	s.collectSegments(s.ctx)
	return s.say(frameDone, func(e *encoder) { e.dot(head) })
}

// hearDone remembers the peer's head. One in the same epoch would tell no more clones apart.
func (s *session) hearDone(payload []byte) error {
	met := meeting{with: s.peerIdentity()}
	if err := s.decode(frameDone, payload, func(d *decoder) { met.head = d.dot() }); err != nil {
		return err
	}
	known := func(m meeting) bool { return m.with == met.with && m.head.epoch == met.head.epoch }
	return s.amend(func() bool { return met.head != dot{} && !slices.ContainsFunc(s.meetings, known) }, func(u *update) {
		others := slices.DeleteFunc(slices.Clone(u.meetings), func(m meeting) bool { return m.with == met.with })
		u.meetings = append(others[max(0, len(others)+1-maxMeetings):], met)
	})
}
