package replica

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/syncnames"
	"github.com/fsjournal/fsjournal/persist"
)

const (
	// nameSuffix ends the key that holds "CLASS/KEY" for the copy of a loser.
	nameSuffix = "-key"
	// journalSuffix takes the place of the loser's hash for an entry of a journal.
	journalSuffix = "journal"
)

// Conflict is a value that lost to another, because two stores changed its key apart.
// It is in every store that syncs the key, until one of them resolves it.
type Conflict struct {
	Class, Key string
	// Loser is the file that holds the value. Read it as any other: see [persist.DB.Get] and [persist.DB.Path].
	Loser persist.Version
	// Journal says that Class is a journal, and that another store has a different activity with the
	// idempotency key Key. Each store keeps its own. The loser only says how they differ.
	Journal bool
	// Removed says that the loser's file was removed by hand in another store. Such a conflict is only
	// in the stores that had the value, and is not given to [Options.Merge].
	Removed bool
}

// ID returns a short text that is the same in every store, and tells the conflict from others.
func (c Conflict) ID() string {
	sum := sha256.Sum256([]byte(c.Loser.Key))
	return hex.EncodeToString(sum[:6])
}

func copyKey(id syncnames.ID, c content) string {
	return id.ConflictPrefix() + hex.EncodeToString(c.hash[:]) + c.ext
}

func storeCopy(b *persist.Batch, of disk.Key, key string, value any, ext string, opts ...persist.WriteOption) {
	b.Store(syncnames.ConflictClass, key, value, append(opts, persist.Ext(ext))...)
	b.Store(syncnames.ConflictClass, key+nameSuffix, of.Class+"/"+of.Name, opts...)
}

func deleteCopy(b *persist.Batch, key string, opts ...persist.WriteOption) {
	b.Delete(syncnames.ConflictClass, key, opts...)
	b.Delete(syncnames.ConflictClass, key+nameSuffix)
}

// readConflict leaves the loser for the caller to fill in.
func (r *Replica) readConflict(ctx context.Context, key string) (Conflict, error) {
	name, err := r.db.Get(ctx, syncnames.ConflictClass, key+nameSuffix)
	class, of, _ := strings.Cut(name.String(), "/")
	if err == nil && !strings.HasPrefix(key, syncnames.Of(class, of).ConflictPrefix()) {
		err = &persist.DamageError{Path: r.db.Path(name.Version), Err: errors.New("it does not name the key of its conflict")}
	}
	return Conflict{Class: class, Key: of, Journal: strings.HasSuffix(key, "-"+journalSuffix), Removed: strings.Contains(key, "-"+removedPrefix)}, err
}

// Conflicts returns the conflicts that are not resolved, by class and key. It works on a read-only store.
func (r *Replica) Conflicts(ctx context.Context) (all []Conflict, err error) {
	for c, err := range r.ConflictsAfter(ctx, "") {
		if err != nil {
			return nil, err
		}
		all = append(all, c)
	}
	slices.SortStableFunc(all, func(a, b Conflict) int { return cmp.Or(cmp.Compare(a.Class, b.Class), cmp.Compare(a.Key, b.Key)) })
	return all, nil
}

// ConflictsAfter yields the conflicts in order of Loser.Key, from past the given one, for paging. If it cannot
// read one, it yields the error with only the Loser, and goes on. Any other error is the last.
func (r *Replica) ConflictsAfter(ctx context.Context, after string) iter.Seq2[Conflict, error] {
	return func(yield func(Conflict, error) bool) {
		for v, err := range r.db.Search(ctx, persist.Query{Class: syncnames.ConflictClass, After: after}) {
			if err != nil {
				yield(Conflict{}, err)
				return
			} else if strings.HasSuffix(v.Key, nameSuffix) {
				continue
			}
			c, err := r.readConflict(ctx, v.Key)
			if err != nil {
				c = Conflict{}
			}
			c.Loser = v
			if !errors.Is(err, persist.ErrNotFound) && !yield(c, err) { // or else it has just been resolved
				return
			}
		}
	}
}

// Discard resolves a conflict by deleting its loser. The next syncs delete it in the other stores.
func (r *Replica) Discard(ctx context.Context, c Conflict) error {
	return r.resolve(ctx, c, new(persist.Batch))
}

// Resolve stores a value under the conflict's key, and discards the loser in the same commit.
// The value may be the loser, as [persist.DB.Get] returns it.
func (r *Replica) Resolve(ctx context.Context, c Conflict, value any, opts ...persist.WriteOption) error {
	if c.Journal {
		return errors.New("an entry of a journal cannot be replaced; cancel it and record another, and discard the conflict")
	}
	var b persist.Batch
	b.Store(c.Class, c.Key, value, opts...)
	return r.resolve(ctx, c, &b)
}

// resolve fails with a [persist.NotFoundError] if the conflict has been resolved already.
func (r *Replica) resolve(ctx context.Context, c Conflict, b *persist.Batch) error {
	loser, err := r.db.Open(ctx, syncnames.ConflictClass, c.Loser.Key)
	if err != nil {
		return err
	}
	defer loser.Close() //nolint:errcheck // it was only read
	deleteCopy(b, c.Loser.Key, persist.IfVersion(loser.Version))
	_, err = r.db.Commit(ctx, b)
	return err
}

// mergeConflicts calls [Options.Merge] for each conflict, and returns its failures for shared keys. It only logs
// the others, since the peer may not learn of those keys.
func (r *Replica) mergeConflicts(ctx context.Context, shared func(class, key string) bool) (problems []error, err error) {
	if r.opts.Merge == nil {
		return nil, nil
	}
	all, err := r.Conflicts(ctx)
	for _, c := range all {
		var err error
		for attempt := 0; !c.Journal && !c.Removed && attempt < maxAttempts && (attempt == 0 || errors.Is(err, persist.ErrConflict)); attempt++ {
			err = r.mergeConflict(ctx, c)
		}
		switch {
		case err == nil || errors.Is(err, persist.ErrNoChange):
		case shared(c.Class, c.Key):
			problems = append(problems, fmt.Errorf("merging %s/%s: %w", c.Class, c.Key, err))
		default:
			r.db.Logger().Warn("a conflict could not be merged", "class", c.Class, "key", c.Key, "error", err)
		}
	}
	return problems, err
}

func (r *Replica) mergeConflict(ctx context.Context, c Conflict) error {
	loser, err := r.db.Get(ctx, syncnames.ConflictClass, c.Loser.Key)
	if err != nil {
		return ignoreNotFound(err)
	}
	winner, err := r.db.Get(ctx, c.Class, c.Key)
	if ignoreNotFound(err) != nil {
		return err
	}
	value, err := r.opts.Merge(ctx, winner, loser)
	if err != nil {
		return err
	}
	return ignoreNotFound(r.Resolve(ctx, c, value, persist.IfVersion(winner.Version), persist.Ext(cmp.Or(winner.Ext, loser.Ext)), r.ttlLeft(winner.Version)))
}

// ttlLeft gives a write the deadline of a version, if that has one.
func (r *Replica) ttlLeft(v persist.Version) persist.WriteOption {
	return persist.TTL(min(v.TTL, max(1, v.Time.Add(v.TTL).Sub(r.db.Now()))))
}
