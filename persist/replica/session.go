package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

const (
	maxProblems = 100
	// maxRounds ends a sync of stores that are written all the time.
	maxRounds      = 5
	followInterval = time.Second
)

// peer stands for the other store, for as long as that has lost no records.
type peer struct{ generation string }

// A session is one connection. It is a series of rounds, in each of which one side sends its changes.
type session struct {
	*Replica
	*wire
	ctx                context.Context
	outgoing, incoming Scope
	progress           func(done, total int64)

	peerName string
	peer     *peer
	report   Report
	moved    bool // the last round has changed a record or a journal
	tidied   bool // the purges and merges that were left from earlier have been tried
	journals map[string]*journalfs.Journal
	round    roundState
}

// Sync brings this store and the one that serves the connection up to date with each other.
// The report is valid even with an error. The connection cannot be used again. If it is an
// [io.Closer], it is closed when the context ends or the peer falls silent for two minutes.
func (r *Replica) Sync(ctx context.Context, conn io.ReadWriter, plan *Plan) (report Report, err error) {
	err = r.call(ctx, conn, plan, func(s *session) error {
		err := s.exchange()
		report = s.report
		if err == nil {
			s.hangUp()
		}
		return err
	})
	return report, cmp.Or(err, report.incomplete())
}

// Follow is [Replica.Sync] again and again on one connection, about once a second, until it fails
// or the context ends. It calls each after every sync.
func (r *Replica) Follow(ctx context.Context, conn io.ReadWriter, plan *Plan, each func(Report)) error {
	return r.call(ctx, conn, plan, func(s *session) error {
		for {
			s.report = Report{}
			if err := s.exchange(); err != nil {
				return err
			}
			each(s.report)
			if err := sleep(s.ctx, followInterval); err != nil {
				return err
			}
		}
	})
}

// Serve answers one call of [Replica.Sync] or [Replica.Follow], and treats the connection as they do.
// The caller must have established who the peer is. Problems are left to the peer to report.
func (r *Replica) Serve(ctx context.Context, conn io.ReadWriter, access Access) (report Report, err error) {
	err = converse(ctx, conn, func(ctx context.Context, w *wire) error {
		var asked Plan
		w.discreet = !access.Read.all
		if err := w.readGreeting(); err != nil {
			return err
		}
		err := w.expect(frameHello, func(d *decoder) {
			asked.Push, asked.Pull = d.scope(), d.scope()
			d.flags(&asked.DryRun)
			d.fail(cmp.Or(asked.Push.check(), asked.Pull.check()))
		})
		if err != nil {
			return err
		}
		granted, err := access.grant(asked)
		if err != nil {
			return err
		}
		if err := w.say(frameHello, func(e *encoder) { e.scope(granted.Push); e.scope(granted.Pull) }); err != nil {
			return err
		}
		granted.Push, granted.Pull = granted.Pull, granted.Push
		return r.inSession(ctx, w, granted, func(s *session) error {
			defer func() { report = s.report }()
			return s.answer()
		})
	})
	return report, err
}

func (a Access) grant(asked Plan) (Plan, error) {
	if err := cmp.Or(a.Read.check(), a.Write.check()); err != nil {
		return Plan{}, fmt.Errorf("the access rule: %w", err)
	}
	granted := Plan{Push: asked.Push.intersect(a.Write), Pull: asked.Pull.intersect(a.Read), DryRun: asked.DryRun}
	for _, r := range slices.Concat(asked.Push.ranges, asked.Pull.ranges) {
		one := Scope{ranges: []keyRange{r}}
		if granted.Push.intersect(one).empty() && granted.Pull.intersect(one).empty() {
			return Plan{}, fmt.Errorf("%s: %w", r, ErrRefused)
		}
	}
	if granted.Push.empty() && granted.Pull.empty() {
		return Plan{}, ErrRefused
	}
	return granted, nil
}

// call starts the calling side of a session.
func (r *Replica) call(ctx context.Context, conn io.ReadWriter, plan *Plan, work func(*session) error) error {
	p := *cmp.Or(plan, &Plan{Push: All(), Pull: All()})
	if p.Push.empty() && p.Pull.empty() {
		return errors.New("the plan neither pushes nor pulls anything")
	}
	if err := cmp.Or(p.Push.check(), p.Pull.check()); err != nil {
		return err
	}
	return converse(ctx, conn, func(ctx context.Context, w *wire) error {
		w.discreet = !p.Push.all
		err := w.say(frameHello, func(e *encoder) {
			e.scope(p.Push)
			e.scope(p.Pull)
			e.flags(p.DryRun)
		})
		if err != nil {
			return err
		}
		if err := w.readGreeting(); err != nil {
			return err
		}
		if err := w.expect(frameHello, func(d *decoder) { p.Push, p.Pull = p.Push.intersect(d.scope()), p.Pull.intersect(d.scope()) }); err != nil {
			return err
		}
		return r.inSession(ctx, w, p, func(s *session) error {
			if err := cmp.Or(s.start(), s.expect(frameDone, nil)); err != nil {
				return err
			}
			return work(s)
		})
	})
}

func (r *Replica) inSession(ctx context.Context, w *wire, p Plan, work func(*session) error) (err error) {
	if p.DryRun {
		r = New(r.db, &r.opts)
		r.dryRun = true
	} else if r.db.ReadOnly() {
		return fmt.Errorf("a sync keeps its state in both stores: %w", persist.ErrReadOnly)
	}
	s := &session{Replica: r, wire: w, ctx: ctx, outgoing: p.Push, incoming: p.Pull, progress: p.Progress, journals: map[string]*journalfs.Journal{}}
	w.onProblem = func(err error) { s.report.note(err) }
	defer func() {
		for _, j := range s.journals {
			err = cmp.Or(err, j.Close())
		}
	}()
	return work(s)
}

// start records the local writes. Both sides do that at the same time.
func (s *session) start() error {
	return s.locked(s.ctx, func() error { return s.refresh(s.ctx, len(s.records) <= smallStore) })
}

// exchange pulls and pushes by turns until nothing moves. The rounds after the first two carry
// merges, and tell each side that the other has what it has just sent.
func (s *session) exchange() error {
	both := !s.incoming.empty() && !s.outgoing.empty()
	for round := range maxRounds {
		var err error
		s.moved = false
		if pull := round%2 == 0; pull && !s.incoming.empty() {
			err = s.say(framePull, nil)
			if err == nil {
				err = s.receive()
			}
		} else if !pull && !s.outgoing.empty() {
			err = s.say(framePush, nil)
			if err == nil {
				err = s.send()
			}
		}
		if err != nil || round > 0 && (!s.moved || !both || s.dryRun) {
			return err
		}
	}
	return nil
}

// hangUp ends a session whose work is done, so a failure changes nothing.
func (s *session) hangUp() {
	if s.say(frameBye, nil) == nil {
		_ = s.expect(frameBye, nil)
	}
}

// answer is the serving side of a session.
func (s *session) answer() error {
	if err := s.start(); err != nil {
		return err
	}
	if err := s.say(frameDone, nil); err != nil {
		return err
	}
	for {
		kind, payload, err := s.next()
		switch {
		case err != nil:
		case len(payload) > 0:
			err = unexpected(kind)
		case kind == frameBye:
			_ = s.say(frameBye, nil) // the peer need not wait for it
			return nil
		case kind == framePull && !s.outgoing.empty():
			err = s.send()
		case kind == framePush && !s.incoming.empty():
			err = s.receive()
		default:
			err = unexpected(kind)
		}
		if err != nil {
			return err
		}
	}
}

// meet notes the generation that the peer has stated for this round.
func (s *session) meet(generation string) {
	if s.peer == nil || s.peer.generation != generation {
		s.peer = &peer{generation}
	}
}

// complain adds a problem to both sides' reports. Call it only in this side's turn.
func (s *session) complain(problem error) error {
	s.report.note(problem)
	return s.put(frameProblem, func(e *encoder) {
		e.flags()
		e.text(shortened(problem))
	})
}

func (r *Report) note(problem error) {
	same := func(known error) bool { return known.Error() == problem.Error() }
	if len(r.Problems) < maxProblems && !slices.ContainsFunc(r.Problems, same) {
		r.Problems = append(r.Problems, problem)
	}
}

func (r Report) incomplete() error {
	if len(r.Problems) == 0 {
		return nil
	}
	return fmt.Errorf("%w:\n%w", ErrIncomplete, errors.Join(r.Problems...))
}

func (s *session) advance(done *int64, n, total int64) {
	*done += n
	if s.progress != nil {
		s.progress(min(*done, total), total)
	}
}
