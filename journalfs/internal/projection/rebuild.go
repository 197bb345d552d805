package projection

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/peer"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
)

// beginRebuild starts a new generation of state, which readers do not yet see.
func (r *runner) beginRebuild(ctx context.Context, since time.Time) error {
	v, err := r.set.Current(ctx)
	if err != nil {
		return err
	}
	if r.Rebuild != nil && r.Rebuild.Since.Before(since) {
		since = r.Rebuild.Since // that much has been reset already
	}
	if !r.exists || r.projection.Reset == nil || r.Stored && r.Erasures != v.Erasures {
		since = time.Time{}
	}
	if err := r.checkCanStart(ctx, v, since); err != nil {
		return err
	}
	generation, err := r.nextGeneration(ctx)
	if err != nil {
		return err
	}
	next := progress{Generation: generation, Erasures: r.Erasures, definition: r.defined}
	if since.IsZero() {
		next.Erasures, r.Marked = v.Erasures, false
	}
	r.noteReplaced()
	// A journal restored from a backup may be shorter than the checkpoint.
	r.Position = min(r.Position, v.Last())
	// Save before calling Reset, so that the rebuild resumes after a crash.
	r.Rebuild, r.Leftovers = &rebuild{progress: next, Since: since}, true
	if err := r.save(ctx, nil); err != nil {
		return err
	}

	r.set.verified.Store(r.Name, r.written)

	if !since.IsZero() {
		if err := r.copyState(ctx, r.Generation, next.Generation); err != nil {
			return err
		}
	}
	state := r.newState(next.Generation)
	if r.projection.Reset != nil {
		if err := r.projection.Reset(ctx, state, since); err != nil {
			return fmt.Errorf("reset projection %s: %w", r.Name, err)
		}
	}
	state.accept()
	r.Rebuild.Reset = true
	return r.save(ctx, state)
}

// checkCanStart refuses to build state from a time, or from the beginning, if that needs entries which this
// journal or a peer has trimmed.
func (r *runner) checkCanStart(ctx context.Context, v *segment.View, since time.Time) error {
	if r.projection.SkipTrimmed {
		return nil
	}
	q := r.query
	if !since.IsZero() && r.Position >= v.Trimmed.Through {
		q.Since = max(q.Since, entry.CeilSecond(since))
	}
	err := v.Trimmed.CheckWhole(&q)
	// The state that an erasure replaces lacked a gap's entries too, and must not stay unreadable for that.
	if afterErasure := r.Stored && r.Erasures != v.Erasures; err == nil && !afterErasure {
		peers := peer.Set{Store: r.set.Store}
		err = peers.CheckNoGap(ctx, q.Since)
	}
	if err != nil {
		return fmt.Errorf("projection %s cannot be built: %w", r.Name, err)
	}
	return nil
}

// finishRebuild makes the new generation visible, in one commit.
func (r *runner) finishRebuild(ctx context.Context) error {
	r.progress, r.Rebuild, r.Dropped = r.Rebuild.progress, nil, false
	return r.save(ctx, nil)
}

func (r *runner) copyState(ctx context.Context, from, to int64) error {
	source, target := statePrefix(r.Name, from), statePrefix(r.Name, to)
	return r.set.inPages(ctx, source, func(part []string) error {
		values, err := r.set.DB.Fetch(ctx, r.set.StateKeys.Class, part...)
		if err != nil {
			return err
		}
		state := r.newState(to)
		for i, value := range values {
			state.accepted[target+strings.TrimPrefix(part[i], source)] = value.Data
		}
		return r.save(ctx, state)
	})
}

// rebuildIfOutdated begins a rebuild if the projection's definition or its entries have changed.
func (r *runner) rebuildIfOutdated(ctx context.Context) error {
	if err := r.checkNotReplaced(); err != nil {
		return err
	}
	outdated, err := r.isOutdated(ctx)
	switch {
	case err != nil || !outdated:
		return err
	case r.Marked || r.Stored || r.Unused || r.projection.Reset != nil || r.versionChanged():
		if r.Building().Position > 0 && !r.versionChanged() && !r.Marked {
			r.set.DB.Logger().Warn("journal: a projection is rebuilt, because its filter has changed, or entries that it had seen are changed or missing",
				"projection", r.Name, "position", r.Building().Position)
		}
		return r.beginRebuild(ctx, time.Time{})
	}
	// All its effects are elsewhere and nothing undoes them, so starting again
	// might send every message twice. That is for the application to decide.
	v, err := r.set.Current(ctx)
	if err != nil {
		return err
	}
	r.set.DB.Logger().Warn("journal: a projection's filter or entries have changed, and it has no Reset; it goes on, but needs a rebuild", "projection", r.Name)
	r.noteReplaced()
	at := r.Building()
	at.Position, at.Checksum, at.definition = min(at.Position, v.Last()), 0, r.defined
	at.Outdated = true
	return r.save(ctx, nil)
}

// checkNotReplaced refuses a definition that a later one has replaced. Otherwise two programs that disagree would
// each undo the other's rebuild, without end.
func (r *runner) checkNotReplaced() error {
	switch at := r.Building(); {
	case r.exists && r.versionChanged() && r.defined.Version < at.Version:
		return entry.BadArgument("projection %s has Version %d in this program, but %d in the store; upgrade the program, or call Rebuild to roll back",
			r.Name, r.defined.Version, at.Version)
	case slices.Contains(r.Replaced, r.defined):
		return entry.BadArgument("the filter of projection %s was replaced by another at Version %d; upgrade the program, or raise Version or call Rebuild to return to this filter",
			r.Name, at.Version)
	}
	return nil
}

// noteReplaced must be called before the runner's definition replaces the stored one.
func (r *runner) noteReplaced() {
	const limit = 16 // a filter that is derived from the clock changes at every start
	if old := r.Building().definition; old.Filter != 0 {
		r.Replaced = slices.DeleteFunc(append(r.Replaced, old), func(d definition) bool {
			return d == r.defined || d.Version != r.defined.Version
		})
		r.Replaced = r.Replaced[max(0, len(r.Replaced)-limit):]
	}
}

func (r *runner) versionChanged() bool {
	at := r.Building()
	return !at.Declared && at.Version != r.defined.Version
}

func (r *runner) isOutdated(ctx context.Context) (bool, error) {
	ahead, err := r.set.stateIsAhead(ctx, &r.checkpoint)
	if err != nil {
		return false, err
	}
	if ahead {
		r.Stored = true
		return true, nil
	}
	r.set.verified.Store(r.Name, r.written)
	if !r.exists {
		return false, nil
	}
	at := r.Building()
	if r.Marked || r.versionChanged() || at.Filter != 0 && at.Filter != r.defined.Filter {
		return true, nil
	}
	return r.set.entriesChanged(ctx, &r.checkpoint)
}
