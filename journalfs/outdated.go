package journalfs

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/fsjournal/fsjournal/persist"
)

// definition is what decides a projection's state, besides the entries.
type definition struct {
	Version int `json:"version,omitempty"`
	// Filter is a hash, since a filter may name a member who is later erased.
	// It is zero if the filter is not known.
	Filter uint64 `json:"filter,omitempty,string"`
}

func definitionOf(p *Projection, q *query) definition {
	verbs := slices.Compact(slices.Sorted(slices.Values(q.verbs)))
	if slices.Contains(verbs, "*") {
		verbs = nil
	}
	text := fmt.Sprintf("%q %q %q %d %d", q.member, q.object, verbs, max(q.since, 0), q.until)
	return definition{Version: p.Version, Filter: xxhash.Sum64String(text)}
}

// checksumThrough is [view.checksumThrough] on the present view.
func (j *Journal) checksumThrough(ctx context.Context, position int64) (sum uint64, err error) {
	err = j.withView(ctx, func(v *view) (err error) {
		sum, err = v.checksumThrough(ctx, position)
		return err
	})
	return sum, err
}

// differsFrom reports whether the entries up to a checkpoint are not the ones
// that it has passed. What an erasure changes is left to the count of erasures.
func (v *view) differsFrom(ctx context.Context, at *progress) (bool, error) {
	if at.Position > v.last() {
		return true, nil
	}
	if at.Checksum == 0 || at.Erasures != v.Erasures {
		return false, nil
	}
	sum, err := v.checksumThrough(ctx, at.Position)
	return sum != at.Checksum, err
}

// entriesChanged reports whether the journal was edited or restored after a
// projection read it.
func (j *Journal) entriesChanged(ctx context.Context, c *checkpoint) (changed bool, err error) {
	err = j.withView(ctx, func(v *view) (err error) {
		changed, err = v.differsFrom(ctx, c.building())
		if err == nil && !changed && c.Rebuild != nil && !c.Rebuild.Since.IsZero() {
			changed, err = v.differsFrom(ctx, &c.progress) // a rebuild from a date keeps part of the old state
		}
		return err
	})
	return changed, err
}

// stateIsAhead reports whether any of a projection's state was written after its
// checkpoint, as when only the journal's class was restored. That takes a
// listing, so it looks once, and again only if the checkpoint goes back in time.
func (j *Journal) stateIsAhead(ctx context.Context, c *checkpoint) (bool, error) {
	if j.stateWasVerified(c) {
		return false, nil
	}
	for version, err := range j.db.Search(ctx, persist.Query{Class: j.stateClass, Prefix: c.Name + "/"}) {
		if err != nil || version.Time.After(c.written) {
			return true, err
		}
	}
	return false, nil
}

func (j *Journal) stateWasVerified(c *checkpoint) bool {
	verified, ok := j.verified.Load(c.Name)
	return ok && !c.written.Before(verified.(time.Time))
}

// rebuildIfOutdated begins a rebuild if the state is not what the projection
// would make of the journal as it is.
func (r *runner) rebuildIfOutdated(ctx context.Context) error {
	outdated, err := r.isOutdated(ctx)
	switch {
	case err != nil || !outdated:
		return err
	case r.Stored || r.Unused || r.projection.Reset != nil || r.versionChanged():
		return r.beginRebuild(ctx, time.Time{})
	}
	// All its effects are elsewhere and nothing undoes them, so starting again
	// might send every message twice. That is for the application to decide.
	v, err := r.j.current(ctx)
	if err != nil {
		return err
	}
	r.j.db.Logger().Warn("journal: a projection's filter or entries have changed, and it has no Reset; it goes on, but needs a rebuild", "projection", r.Name)
	at := r.building()
	at.Position, at.Checksum, at.definition = min(at.Position, v.last()), 0, r.defined
	at.Outdated = true
	return r.save(ctx, &persist.Batch{})
}

func (r *runner) versionChanged() bool {
	at := r.building()
	return !at.Declared && at.Version != r.defined.Version
}

func (r *runner) isOutdated(ctx context.Context) (bool, error) {
	ahead, err := r.j.stateIsAhead(ctx, &r.checkpoint)
	if err != nil {
		return false, err
	}
	if ahead {
		r.Stored = true
		return true, nil
	}
	r.j.verified.Store(r.Name, r.written)
	if !r.exists {
		return false, nil
	}
	at := r.building()
	if r.versionChanged() || at.Filter != 0 && at.Filter != r.defined.Filter {
		return true, nil
	}
	return r.j.entriesChanged(ctx, &r.checkpoint)
}
