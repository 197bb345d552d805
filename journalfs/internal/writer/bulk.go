package writer

import (
	"context"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/packindex"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
)

// keyFinder is a view, or a set of keys that were found in one.
type keyFinder interface {
	Lookup(ctx context.Context, key string) (segment.History, error)
}

// finder returns the way to look up the job's keys in a view.
func (job *Job) finder(ctx context.Context, v *segment.View) (keyFinder, error) {
	if !job.Bulk || v == nil {
		return v, nil
	}
	hashes := make([]uint32, len(job.Requests))
	for i, r := range job.Requests {
		hashes[i] = packindex.Hash(r.Given.Key)
	}
	return v.FindKeys(ctx, packindex.NewHashSet(hashes))
}

// shareText returns a stored entry that uses the memory of its duplicate, and not that of the line it was read from.
func shareText(stored, duplicate *entry.Entry) *entry.Entry {
	e := *duplicate
	e.Position, e.OccurredAt, e.RecordedAt = stored.Position, stored.OccurredAt, stored.RecordedAt
	if e.Object != stored.Object { // an erasure has cleared one of them
		e.Object = stored.Object
	}
	return &e
}

// Release lets go of what a finished job's entries refer to, and keeps its buffers.
func (job *Job) Release() {
	clear(job.added)
	clear(job.addedKeys)
}
