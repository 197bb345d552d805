package projection

import (
	"context"
	"time"

	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
	"github.com/fsjournal/fsjournal/persist"
)

// differsFrom reports whether the entries up to a checkpoint differ from those that were applied. Erasures are
// detected by their count instead.
func differsFrom(ctx context.Context, v *segment.View, at *progress) (bool, error) {
	if at.Position > v.Last() {
		return true, nil
	}
	if at.Checksum == 0 || at.Erasures != v.Erasures || at.Position < v.Trimmed.Through {
		return false, nil
	}
	sum, err := v.ChecksumThrough(ctx, at.Position)
	return sum != at.Checksum, err
}

// entriesChanged reports whether the journal was edited or restored after a
// projection read it.
func (ps *Set) entriesChanged(ctx context.Context, c *checkpoint) (changed bool, err error) {
	err = ps.WithView(ctx, func(v *segment.View) (err error) {
		changed, err = differsFrom(ctx, v, c.Building())
		if err == nil && !changed && c.Rebuild != nil && !c.Rebuild.Since.IsZero() {
			changed, err = differsFrom(ctx, v, &c.progress) // a rebuild from a date keeps part of the old state
		}
		return err
	})
	return changed, err
}

// stateIsAhead reports whether any state is newer than its checkpoint, as when only the journal's class was
// restored. That needs a listing, so it is repeated only if the checkpoint goes back in time.
func (ps *Set) stateIsAhead(ctx context.Context, c *checkpoint) (bool, error) {
	if ps.stateWasVerified(c) {
		return false, nil
	}
	for version, err := range ps.DB.Search(ctx, persist.Query{Class: ps.StateKeys.Class, Prefix: c.Name + "/"}) {
		if err != nil || version.Time.After(c.written) {
			return true, err
		}
	}
	return false, nil
}

func (ps *Set) stateWasVerified(c *checkpoint) bool {
	verified, ok := ps.verified.Load(c.Name)
	return ok && !c.written.Before(verified.(time.Time))
}
