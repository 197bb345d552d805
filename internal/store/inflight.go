package store

import (
	"context"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/wal"
)

// InFlight returns, in order, a class's deferred writes that are logged but not visible yet. It may miss some,
// and any may yet be lost. So they serve only to prepare a commit that has them as its conditions, which can then
// share their flush. Their data must not be changed.
func (s *Store) InFlight(ctx context.Context, class string) (values []Value) {
	// After a failure here the commit's conditions fail, or it meets the same error.
	_ = s.WhileOpen(ctx, func() error {
		return s.Log.FollowInFlight(func(r wal.Record) error {
			for _, op := range r.Ops {
				// A version that is dated after its commit could share its time with the one that replaces it
				// if it is lost. No condition would tell the two apart.
				if op.Class == class && op.Deferred && op.Time == r.Time {
					values = append(values, Value{op.Version, catalog.Content{Data: op.Data}})
				}
			}
			return nil
		})
	})
	return values
}

// Speculative is a persist.WriteOption for the first operation of a commit that follows [Store.InFlight].
// If the commit is refused, it does not wait until the cause is durable and visible. So its caller may only
// try again, and must not report the refusal. Package persist sets it.
var Speculative any
