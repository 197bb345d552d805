package journalfs

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"
)

// liveProjection is a projection that every Record and Cancel advances.
type liveProjection struct {
	Projection
	query query
}

// LiveProjections catches projections up, and from then on keeps them current:
// each call that records or cancels through this Journal, even a duplicate,
// brings them up to its entry before it returns. It reports an [ObserverError]
// if one whose filter matches the entry could not apply it. Only one that another
// caller is rebuilding is left to that caller.
//
// If a name is given twice or is live already, none of them becomes live.
// Otherwise they stay live even if this first catch-up fails.
func (j *Journal) LiveProjections(ctx context.Context, projections ...Projection) error {
	for {
		old := j.live.Load()
		live := slices.Clone(j.liveProjections())
		for _, p := range projections {
			q, err := p.compile()
			if err != nil {
				return err
			}
			if slices.ContainsFunc(live, func(other liveProjection) bool { return other.Name == p.Name }) {
				return badArgument("two live projections have the name %s", p.Name)
			}
			live = append(live, liveProjection{p, q})
		}
		if j.live.CompareAndSwap(old, &live) {
			return j.catchUpLive(ctx)
		}
	}
}

func (j *Journal) liveProjections() []liveProjection {
	if live := j.live.Load(); live != nil {
		return *live
	}
	return nil
}

func (j *Journal) catchUpLive(ctx context.Context) error {
	var failures []error
	for _, p := range j.liveProjections() {
		failures = append(failures, j.CatchUp(ctx, p.Projection))
	}
	return errors.Join(failures...)
}

// liveTargets is how far the live projections must come for one caller.
type liveTargets struct {
	mu sync.Mutex
	// By projection, the highest position among the caller's entries that its filter matches.
	positions map[string]int64
}

// anyEntry stands for a projection that matches every entry.
const anyEntry = ""

func (t *liveTargets) raise(name string, position int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.positions == nil {
		t.positions = map[string]int64{}
	}
	t.positions[name] = max(t.positions[name], position)
}

func (t *liveTargets) get() map[string]int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.positions)
}

// advanceLiveFor brings the live projections up to the entries of some requests.
func (j *Journal) advanceLiveFor(ctx context.Context, requests []*request) error {
	live := j.liveProjections()
	if len(live) == 0 {
		return nil
	}
	matched := map[string]int64{}
	for _, r := range requests {
		if r.invalid != nil || r.refused != nil {
			continue
		}
		matched[anyEntry] = max(matched[anyEntry], r.entry.Position)
		for i := range live {
			if p := &live[i]; p.query.matches(r.entry) {
				matched[p.Name] = max(matched[p.Name], r.entry.Position)
			}
		}
	}
	return j.advanceLive(ctx, matched)
}

// advanceLive advances every live projection to the positions of a [liveTargets].
// It returns the failures that kept one of the caller's own entries from being
// applied, and logs the others.
func (j *Journal) advanceLive(ctx context.Context, matched map[string]int64) error {
	last := matched[anyEntry]
	if last == 0 {
		return nil
	}
	if outer, ok := ctx.Value(runnerKey{}).(*runner); ok && outer.j == j {
		// An Apply is recording. Waiting here for a projection could be waiting for itself.
		for name, position := range matched {
			outer.recorded.raise(name, position)
		}
		return nil
	}
	var failures []error
	for _, p := range j.liveProjections() {
		err := j.advanceOne(ctx, &p, last)
		if err == nil {
			continue
		}
		failed, ok := errors.AsType[*ProjectionError](err)
		if matched[p.Name] == 0 || ok && failed.Position > matched[p.Name] && j.hasPassed(ctx, &p, matched[p.Name]) {
			j.db.Logger().Warn("journal: a live projection is behind", "projection", p.Name, "error", err)
			continue
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

// hasPassed reports whether a projection's visible state is known to include the
// entry at a position. In any doubt it says no, and running the projection tells why.
func (j *Journal) hasPassed(ctx context.Context, p *liveProjection, position int64) bool {
	c, err := j.readCheckpoint(ctx, p.Name)
	if err != nil || c.Rebuild != nil || c.Position < position || !j.stateWasVerified(&c) {
		return false
	}
	changed, err := j.entriesChanged(ctx, &c)
	return err == nil && !changed
}

// advanceOne waits for the projection's lock only briefly at a time, since
// whoever holds it is likely to pass the position too.
func (j *Journal) advanceOne(ctx context.Context, p *liveProjection, position int64) error {
	for wait := 5 * time.Millisecond; !j.hasPassed(ctx, p, position); wait = min(2*wait, time.Minute) {
		ran := false
		err := j.withRunner(ctx, &p.Projection, wait, func(r *runner, ctx context.Context) error {
			ran = true
			return r.reach(ctx, position)
		})
		if err != nil || ran {
			return err
		}
		// Recording does not wait for another's rebuild, which ends with a catch-up.
		if c, err := j.readCheckpoint(ctx, p.Name); err != nil || c.Rebuild != nil {
			return err
		}
	}
	return nil
}
