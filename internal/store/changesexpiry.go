package store

import (
	"context"
	"fmt"
	"hash/fnv"
	"iter"
	"sync"

	"github.com/fsjournal/fsjournal/internal/catalog"
	"github.com/fsjournal/fsjournal/internal/retention"
)

// expiries stands for the keys that a reader knows to have expired, and the log does not. If the clock
// was ahead, they may be live again. The zero value is none.
type expiries struct {
	Latest int64  // of their deadlines
	Rules  uint64 // a hash of the expiries of the range's classes then; 0 if those have varied
}

// expiryRules returns the present [expiries.Rules].
func (w *Watcher) expiryRules(ctx context.Context) (uint64, error) {
	classes, err := []string{w.class}, error(nil)
	if w.class == "" {
		classes, err = w.s.Catalog.Classes(ctx)
	}
	hash := fnv.New64()
	for _, class := range classes {
		policy, err := w.s.Settings.Of(class)
		if err != nil {
			return 0, err
		} else if policy.Expire > 0 {
			_, _ = fmt.Fprintf(hash, "%s/%d/", class, policy.Expire) // a hash cannot fail
		}
	}
	return hash.Sum64(), err
}

// noteExpiries adds to the cursor's expiries those among some changes that the log lacks.
func (c *ChangeStream) noteExpiries(ctx context.Context, changes iter.Seq[catalog.Change]) error {
	currentRules := sync.OnceValues(func() (uint64, error) { return c.watcher.expiryRules(ctx) })
	for change := range changes {
		if !change.Expired || !change.Unlogged {
			continue
		}
		rules, err := currentRules()
		if err != nil {
			return err
		}
		policy, err := c.watcher.s.Settings.Of(change.Class)
		if err != nil {
			return err
		}
		deadline := policy.EarliestDeadline(change.Before)
		if deadline == retention.Never { // the retention has changed since the key expired
			deadline, rules = change.Before.Time+1, 0
		} else if c.expired != (expiries{}) && c.expired.Rules != rules {
			rules = 0
		}
		c.expired = expiries{max(c.expired.Latest, deadline), rules}
	}
	return nil
}

// findRevived has the first round report the live keys that the reader may take for expired.
func (c *ChangeStream) findRevived(ctx context.Context, found survey) error {
	if c.expired == (expiries{}) {
		return nil
	}
	rules, err := c.watcher.expiryRules(ctx)
	if err != nil {
		return err
	}
	for _, change := range found.keys {
		if _, changed := found.next[change.Key]; changed || change.Unlogged || !change.Live() {
			continue
		}
		policy, err := c.watcher.s.Settings.Of(change.Class)
		if err != nil {
			return err
		}
		// Under other rules, any key that was written by then may have expired.
		if policy.EarliestDeadline(change.Version) <= c.expired.Latest || rules != c.expired.Rules && change.Time < c.expired.Latest {
			change.Unlogged, change.Revived = true, true
			c.unlogged[change.Key] = change
		}
	}
	return nil
}
