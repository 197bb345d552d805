package writer

import (
	"context"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
)

// fate is what an erasure does to an entry.
type fate int

const (
	kept fate = iota
	removed
	cleared
)

// fateOf decides an entry of a view.
func (e *erasure) fateOf(ctx context.Context, v *segment.View, each *entry.Entry) (fate, error) {
	member, object := each.Member == e.member, each.Object == e.member
	if e.member == "" {
		recordedAt := activityTime(each)
		if each.Kind == entry.Cancelled && max(e.digests.ErasedAt(each.Member), e.digests.ErasedAt(each.Object)) > 0 {
			h, err := v.Lookup(ctx, each.Key)
			if err != nil {
				return kept, err
			}
			if h.Recorded != nil {
				recordedAt = h.Recorded.RecordedAt.Unix()
			}
		}
		member, object = e.digests.Erases(each, recordedAt)
	}
	switch {
	case member:
		e.members[each.Member] = true
		return removed, nil
	case object:
		e.members[each.Object] = true
		return cleared, nil
	}
	return kept, nil
}

// ActivityOf returns the recorded entry that a cancellation stands for, if the real one is not at hand. It takes
// the activity to have been recorded when it occurred, so that a late cancellation does not undo an erasure.
func ActivityOf(cancellation *entry.Entry) entry.Entry {
	e := *cancellation
	e.Kind = entry.Recorded
	if e.OccurredAt.Before(e.RecordedAt) {
		e.RecordedAt = e.OccurredAt
	}
	return e
}

// affects reports whether the erasure changes a pack. A named member is found through the index. Members that
// are known only by their digests are not.
func (e *erasure) affects(ctx context.Context, v *segment.View, p *segment.Pack) (bool, error) {
	if e.member != "" {
		return p.Mentions(ctx, e.member)
	}
	r := &rewrite{}
	err := e.filter(ctx, v, r, p.Each, func(*entry.Entry) {})
	return len(r.marks) > 0, err
}

// filter erases from the entries of a source, notes that in r, and passes the rest to keep.
func (e *erasure) filter(ctx context.Context, v *segment.View, r *rewrite, source func(func(*entry.Entry)) error, keep func(*entry.Entry)) error {
	var failure error
	err := source(func(each *entry.Entry) {
		switch fate, err := e.fateOf(ctx, v, each); {
		case err != nil:
			failure = err
		case fate == removed:
			r.Removed++
			r.marks = append(r.marks, segment.NewMark(e.digests.Salt, segment.ErasedEntry, each.Key))
		case fate == cleared:
			r.Cleared++
			r.marks = append(r.marks, segment.NewMark(e.digests.Salt, segment.ErasedObject, each.Key))
			without := *each
			without.Object = ""
			keep(&without)
		default:
			keep(each)
		}
	})
	if err != nil {
		return err
	}
	return failure
}
