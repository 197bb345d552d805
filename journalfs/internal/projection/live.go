package projection

import (
	"context"
	"errors"
	"time"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
)

// AdvanceTo brings the live projections up to a caller's entries.
func (ps *Set) AdvanceTo(ctx context.Context, entries []*entry.Entry) error {
	live := *ps.live.Load()
	if len(live) == 0 {
		return nil
	}
	matched := map[string]int64{}
	for _, e := range entries {
		matched[anyEntry] = max(matched[anyEntry], e.Position)
		for i := range live {
			if p := &live[i]; p.query.Matches(e) {
				matched[p.Name] = max(matched[p.Name], e.Position)
			}
		}
	}
	return ps.advanceLive(ctx, matched)
}

// advanceLive advances every live projection to the positions of a [liveTargets].
// It returns the failures that kept one of the caller's own entries from being
// applied, and logs the others.
func (ps *Set) advanceLive(ctx context.Context, matched map[string]int64) error {
	last := matched[anyEntry]
	if last == 0 {
		return nil
	}
	if outer, ok := ctx.Value(runnerKey{}).(*runner); ok && outer.set == ps {
		// This call comes from Apply, whose projection is locked. Defer the work to avoid a deadlock.
		for name, position := range matched {
			outer.recorded.raise(name, position)
		}
		return nil
	}
	var failures []error
	for _, p := range *ps.live.Load() {
		err := ps.advanceOne(ctx, &p, last)
		if err == nil {
			continue
		}
		failed, ok := errors.AsType[*Error](err)
		if matched[p.Name] == 0 || ok && failed.Position > matched[p.Name] && ps.hasPassed(ctx, &p, matched[p.Name]) {
			ps.DB.Logger().Warn("journal: a live projection is behind", "projection", p.Name, "error", err)
			continue
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

// hasPassed reports whether a projection's visible state is known to include a position. It returns false on an
// error, which running the projection will report.
func (ps *Set) hasPassed(ctx context.Context, p *liveProjection, position int64) bool {
	c, err := ps.readCheckpoint(ctx, p.Name)
	if err != nil || c.Rebuild != nil || c.Position < position || !ps.stateWasVerified(&c) {
		return false
	}
	changed, err := ps.entriesChanged(ctx, &c)
	return err == nil && !changed
}

// advanceOne runs a projection up to a position. It waits for the lock in short periods, since the holder is
// likely to pass the position too.
func (ps *Set) advanceOne(ctx context.Context, p *liveProjection, position int64) error {
	for wait := 5 * time.Millisecond; !ps.hasPassed(ctx, p, position); wait = min(2*wait, time.Minute) {
		ran := false
		err := ps.withRunner(ctx, &p.Projection, wait, func(r *runner, ctx context.Context) error {
			ran = true
			return r.runTo(ctx, position)
		})
		if err != nil || ran {
			return err
		}
		// Recording does not wait for another's rebuild, which ends with a catch-up.
		if c, err := ps.readCheckpoint(ctx, p.Name); err != nil || c.Rebuild != nil {
			return err
		}
	}
	return nil
}

// runnerKey marks the context that a runner gives to Apply and Reset.
type runnerKey struct{}

// withRunner is withCheckpoint for running a projection. Afterwards it brings the live projections up to any
// entries that Apply recorded.
func (ps *Set) withRunner(ctx context.Context, p *Projection, wait time.Duration, fn func(*runner, context.Context) error) error {
	q, err := p.compile()
	if err != nil {
		return err
	}
	r := &runner{projection: p, query: q, defined: definitionOf(p, &q), recorded: liveTargets{positions: map[string]int64{}}}
	err = ps.withCheckpoint(ctx, p.Name, wait, func(c *lockedCheckpoint) error {
		r.lockedCheckpoint = c
		return fn(r, context.WithValue(ctx, runnerKey{}, r))
	})
	if err != nil {
		return err
	}
	return ps.advanceLive(ctx, r.recorded.get())
}
