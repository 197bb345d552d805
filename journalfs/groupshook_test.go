package journalfs

import (
	"context"

	"github.com/fsjournal/fsjournal/journalfs/internal/totals"
)

// GroupsWithin is Groups in a given amount of memory.
func (j *Journal) GroupsWithin(ctx context.Context, f Filter, b Breakdown, memory int, fn func(Group) error) error {
	return totals.Each(ctx, j.store, f, b, memory, fn)
}
