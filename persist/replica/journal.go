package replica

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/syncnames"
	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/keys"
	"github.com/fsjournal/fsjournal/persist"
)

// journal opens a journal until the session ends.
func (s *session) journal(class string) (j *journalfs.Journal, err error) {
	j = s.journals[class]
	if j == nil {
		j, err = journalfs.Open(s.db, &journalfs.Options{Class: class, Clock: s.db.Now})
	}
	if err == nil {
		s.journals[class] = j
	}
	return j, err
}

func journalError(class string, err error) error { return fmt.Errorf("journal %q: %w", class, err) }

// outgoingJournal is a journal in scope, as it was when the round began.
type outgoingJournal struct {
	class   string
	last    int64
	problem error
}

// listJournals finds the journals in scope, and notes the classes that stay local.
func (s *session) listJournals() (journals []outgoingJournal, err error) {
	all, err := s.db.Classes(s.ctx)
	classes := s.classes(s.ctx)
	for i := 0; i < len(all) && err == nil; i++ {
		class, kind := all[i], plainClass
		if s.outgoing.touches(class) {
			kind, err = classes.kindOf(class)
		}
		switch {
		case err != nil:
		case kind == journalClass && s.outgoing.contains(class, ""):
			last, problem := s.lastPosition(class)
			journals = append(journals, outgoingJournal{class, last, problem})
		case kind == journalClass:
			journals = append(journals, outgoingJournal{class: class, problem: errors.New("it can be synced only whole, without a prefix")})
		case kind == localClass && !slices.Contains(s.report.Local, class):
			s.report.Local = append(s.report.Local, class)
		}
	}
	return journals, err
}

func (s *session) lastPosition(class string) (int64, error) {
	j, err := s.journal(class)
	if err != nil {
		return 0, err
	}
	return j.LastPosition(s.ctx)
}

// sendJournal takes the head that the peer knows this store by.
func (s *session) sendJournal(o outgoingJournal, met dot) error {
	class, j := o.class, s.journals[o.class]
	if o.problem != nil {
		return s.complain(journalError(class, o.problem))
	}
	name, err := s.ownName(met)
	if err != nil {
		return err
	}
	if err := s.say(frameJournal, func(e *encoder) { e.text(class); e.text(name); e.dot(s.lastMet()) }); err != nil {
		return err
	}
	var wanted bool
	var point journalfs.Point
	if err := s.expect(frameSince, func(d *decoder) { d.flags(&wanted); s.peerName, point = d.name(), d.point() }); err != nil || !wanted {
		return err
	}
	// What is acknowledged keeps the journal from being trimmed beyond it.
	acknowledge := func() error {
		if s.dryRun {
			return nil
		}
		return j.Acknowledge(s.ctx, s.peerName, point)
	}
	ackErr := acknowledge()
	out := &dataWriter{w: s.wire}
	sent, sendErr := j.SendThrough(s.ctx, out, point, o.last)
	s.round.entriesMoved = s.round.entriesMoved || sent.Entries > 0
	if err := errors.Join(out.err, s.put(frameEnd, func(e *encoder) { e.flags(sendErr == nil) })); err != nil {
		return err
	}
	if err := s.say(frameAck, func(e *encoder) { e.uint(uint64(sent.Entries)) }); err != nil {
		return err
	}
	if err := s.awaitCounts(func(d *decoder) { point = d.point() }); err != nil {
		return err
	}
	if ackErr == nil {
		ackErr = acknowledge()
	}
	if err := errors.Join(sendErr, ackErr); err != nil {
		return s.complain(journalError(class, err))
	}
	return nil
}

func (d *decoder) point() journalfs.Point {
	text := d.text()
	if len(text) > 256 {
		d.fail(errors.New("it has a point that is too long"))
	}
	return journalfs.Point(text)
}

// receiveJournals merges journals up to the end of the round.
func (s *session) receiveJournals() error {
	for {
		kind, payload, err := s.next()
		switch {
		case err != nil:
			return err
		case kind == frameDone:
			return s.hearDone(payload)
		case kind != frameJournal:
			return unexpected(kind)
		}
		var class string
		var met dot
		err = s.decode(kind, payload, func(d *decoder) {
			class, s.peerName, met = d.text(), d.name(), d.dot()
			d.fail(keys.CheckClass(class))
		})
		if err != nil {
			return err
		} else if !s.incoming.contains(class, "") {
			return journalError(class, ErrRefused)
		}
		if err := s.receiveJournal(class, met); err != nil {
			return err
		}
	}
}

// journalToMerge returns nil if a dry run would have to make the journal.
func (s *session) journalToMerge(class string) (j *journalfs.Journal, point journalfs.Point, err error) {
	kind, err := s.classes(s.ctx).kindOf(class)
	if err != nil {
		return nil, "", err
	}
	if kind != journalClass {
		hasKeys := false
		for _, err = range s.db.Search(s.ctx, persist.Query{Class: class, Limit: 1}) {
			hasKeys = err == nil
		}
		if hasKeys || kind != plainClass {
			err = errors.New("the class holds something else in the other store")
		}
		if err != nil || s.dryRun {
			return nil, "", err
		}
	}
	j, err = s.journal(class)
	if err == nil {
		point, err = j.Received(s.ctx, s.peerName)
	}
	return j, point, err
}

func (s *session) receiveJournal(class string, met dot) error {
	name, err := s.ownName(met)
	if err != nil {
		return err
	}
	j, point, problem := s.journalToMerge(class)
	if problem != nil {
		if err := s.complain(journalError(class, problem)); err != nil {
			return err
		}
	}
	if err := s.say(frameSince, func(e *encoder) { e.flags(problem == nil); e.text(name); e.text(string(point)) }); err != nil || problem != nil {
		return err
	}
	in := &dataReader{w: s.wire, left: math.MaxInt64} // Merge bounds each part
	var merged journalfs.MergeReport
	if j != nil {
		keep := func(_ journalfs.Entry, c *journalfs.ConflictError) error { return s.keepJournalConflict(class, c) }
		merged, problem = j.Merge(s.ctx, s.peerName, in, &journalfs.MergeOptions{DryRun: s.dryRun, OnConflict: keep})
	}
	counts := Counts{Entries: merged.New, Erased: merged.Erased.Removed + merged.Erased.Cleared, Conflicts: merged.Conflicts}
	s.report.Received.add(counts)
	if _, err := io.Copy(io.Discard, in); errors.Is(err, errWithdrawn) {
		problem = nil // the peer says why
	} else if err != nil {
		return err
	}
	var offered uint64
	if err := s.expect(frameAck, func(d *decoder) { offered = d.uint() }); err != nil {
		return err
	}
	s.round.entriesMoved = s.round.entriesMoved || offered > 0
	if j == nil {
		counts.Entries = int64(offered)
		s.report.Received.add(counts)
	}
	if errors.Is(problem, persist.ErrCopies) { // it names files anywhere in the store
		problem = s.private("an erasure in journal "+strconv.Quote(class), problem)
	}
	if merged.Lacking > 0 {
		problem = errors.Join(problem, fmt.Errorf("the receiving store lacks %d of the entries that its peer has trimmed; import the trim's archives there, "+
			"or do without them by running 'fsjournal journal forget --gap %s' there", merged.Lacking, s.peerName))
	}
	if problem != nil {
		if err := s.complain(journalError(class, problem)); err != nil {
			return err
		}
	}
	if merged.Point != "" {
		point = merged.Point
	}
	return s.sayCounts(counts, merged.New > 0 || merged.Erased != journalfs.Erased{}, func(e *encoder) { e.text(string(point)) })
}

// keepJournalConflict saves nothing of the entries but their key, since an erasure could not reach it here.
func (s *session) keepJournalConflict(class string, c *journalfs.ConflictError) error {
	if s.dryRun {
		return nil
	}
	var b persist.Batch
	key := syncnames.Of(class, c.Stored.Key).ConflictPrefix() + journalSuffix
	text := fmt.Sprintf("The store %s has an entry with this key and a different %s.\n", s.peerName, c.Part)
	storeCopy(&b, disk.Key{Class: class, Name: c.Stored.Key}, key, text, "txt")
	_, err := s.db.Commit(s.ctx, &b)
	return err
}
