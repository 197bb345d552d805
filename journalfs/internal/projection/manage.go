package projection

import (
	"cmp"
	"context"
	"fmt"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/peer"
)

// MarkForRebuild has a projection's next run rebuild it.
func (ps *Set) MarkForRebuild(ctx context.Context, name string) error {
	return ps.withExisting(ctx, name, func(c *lockedCheckpoint) error {
		v, err := ps.Current(ctx)
		if err != nil {
			return err
		}
		// A mark that cannot be obeyed would stop the projection.
		if !c.SkipTrimmed {
			needed, peers := entry.Query{Since: c.FilterSince}, peer.Set{Store: ps.Store}
			if err := cmp.Or(v.Trimmed.CheckWhole(&needed), peers.CheckNoGap(ctx, needed.Since)); err != nil {
				return fmt.Errorf("projection %s cannot be built: %w", name, err)
			}
		}
		c.Marked = true
		return c.save(ctx, nil)
	})
}
