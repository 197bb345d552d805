package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/fsjournal/fsjournal/internal/collector"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/lease"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

const (
	attemptsBeforeLease = 3
	// After this many attempts, a lease takes whole classes, since each may read other keys than the last.
	attemptsBeforeClasses = 8
	// maxOwnConflicts ends a transaction whose own function keeps changing what it has read.
	maxOwnConflicts = 200

	minLease, maxLease = 100 * time.Millisecond, time.Minute
	// maxTurnWait bounds the wait for a goroutine that retries on the same key, and may be stalled.
	maxTurnWait = 250 * time.Millisecond
)

// View calls read once, with the store as it is now.
func (s *Store) View(ctx context.Context, read func(*Tx) error) (err error) {
	var release func() error
	err = s.WhileOpen(ctx, func() (err error) {
		release, err = collector.HoldView(ctx, s.Dir)
		return err
	})
	held := err == nil
	if held {
		defer release() //nolint:errcheck // the lock ends with its descriptor
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	t, err := s.begin(ctx, false)
	if err != nil {
		return err
	}
	defer t.end()
	t.holdsGC = held
	// A function that has overlooked a failed read has not seen the whole moment.
	err = read(t)
	return cmp.Or(t.checkSameStore(), err, t.err)
}

// checkSameStore fails if the store has been moved or replaced, since the reads may then be of two stores.
func (t *Tx) checkSameStore() error {
	return vfs.Ignore(t.store.WhileOpen(context.Background(), t.store.Dir.CheckIdentity), ErrClosed)
}

// Transact calls attempt until what that has read still holds when its writes are logged, and returns
// their versions. Unless locked is zero, it holds that key's lock throughout.
func (s *Store) Transact(ctx context.Context, locked disk.Key, attempt func(*Tx) error) ([]disk.Version, error) {
	if s.ReadOnly {
		return nil, ErrReadOnly
	}
	r := &transaction{store: s}
	defer r.release()
	if locked != (disk.Key{}) {
		lock, err := s.lockForUpdate(ctx, locked)
		if err != nil {
			return nil, err
		}
		r.locked, r.lock = locked, lock
	}
	for {
		began := time.Now()
		versions, outdated, err := r.try(ctx, attempt)
		if outdated == nil {
			return versions, err
		}
		if err := r.prepareRetry(ctx, outdated, time.Since(began)); err != nil {
			return nil, err
		}
	}
}

// transaction is what lasts from one attempt to the next.
type transaction struct {
	store  *Store
	locked disk.Key
	lock   *Lock // of that key; may be nil

	failures, ownConflicts int
	turn                   disk.Key // whose mutex it holds in the store's turns
	scope                  lease.Scope
	lease                  *lease.Lease
}

// try makes one attempt, and returns that if it was outdated.
func (r *transaction) try(ctx context.Context, attempt func(*Tx) error) (versions []disk.Version, outdated *Tx, err error) {
	s := r.store
	if (Locks{r.lock}).hold(func(l *keyLock) bool { return l.file == nil }) {
		// Whoever holds the lock file goes first.
		if err := s.WhileOpenCancelable(ctx, func(ctx context.Context) error { return s.awaitLockFile(ctx, r.locked) }); err != nil {
			return nil, nil, err
		}
	}
	t, err := s.begin(ctx, true)
	if err != nil {
		return nil, nil, err
	}
	defer t.end()
	t.locked, t.lease = r.locked, r.lease
	if r.lock != nil {
		t.Held = Locks{r.lock}
	}
	err = attempt(t)
	if err == nil && t.err == nil {
		versions, err = t.commit(ctx)
	}
	if t.err != nil {
		return nil, t, nil
	}
	return versions, nil, err
}

// prepareRetry makes the next attempt likelier to succeed than the one that has failed.
func (r *transaction) prepareRetry(ctx context.Context, failed *Tx, took time.Duration) error {
	s := r.store
	r.failures++
	if s.leases.Bypassed(r.lease) {
		r.ownConflicts++
		if r.ownConflicts == maxOwnConflicts {
			return fmt.Errorf("%w: the function itself keeps writing, outside its transaction, what it has read", KeyError(failed.lostOn, ErrConflict))
		}
	}
	if r.failures >= attemptsBeforeLease {
		return r.takeLease(ctx, failed, took)
	}
	// Of the goroutines that have lost on one key only one can win, so they take turns.
	if r.turn == (disk.Key{}) && r.lock == nil && failed.lostOn != (disk.Key{}) {
		waiting, cancel := context.WithTimeout(ctx, maxTurnWait)
		defer cancel()
		if s.turns.lock(waiting, failed.lostOn, true) == nil {
			r.turn = failed.lostOn
		}
	}
	return nil
}

// takeLease holds off the writers of all that the failed attempts have read.
func (r *transaction) takeLease(ctx context.Context, failed *Tx, took time.Duration) error {
	s, wholeClasses := r.store, r.failures >= attemptsBeforeClasses
	for _, a := range failed.assumed {
		if wholeClasses {
			r.scope.AddPrefix(a.Class, "")
		} else {
			r.scope.AddKey(a.Key)
		}
	}
	for p := range failed.predicates {
		if wholeClasses {
			p.prefix = ""
		}
		r.scope.AddPrefix(p.class, p.prefix)
	}
	return s.WhileOpenCancelable(ctx, func(ctx context.Context) error {
		// An attempt that is found outdated early says little about how long a whole one takes.
		duration := min(2*took+minLease<<min(r.failures-attemptsBeforeLease, 10), maxLease)
		taken, err := s.leases.Take(r.scope.Clone(), s.Now(), duration, r.lease)
		if err != nil { // as on a full disk; the next attempt may succeed all the same
			s.Logger.Debug("a transaction could not take a lease", "store", s.Dir.Root, "error", err)
			return nil
		}
		r.lease = taken
		return s.Log.Sync(ctx) // so that the next attempt sees the writes that came before the lease
	})
}

func (r *transaction) release() {
	s := r.store
	if r.lease != nil {
		// After Close the lease's writer is gone, which ends it too.
		_ = s.WhileOpen(context.Background(), func() error {
			s.leases.Release(r.lease)
			return nil
		})
	}
	if r.turn != (disk.Key{}) {
		s.turns.unlock(r.turn)
	}
	if r.lock != nil {
		_ = r.lock.Close() // no failure here changes the write's outcome
	}
}

// errLeased means that a transaction has a lease on a key that a commit writes.
var errLeased = errors.New("a transaction has a lease on the key")

// checkLeases runs under the append lock. The holder of a key's lock may write that key, since the
// lease's holder may be waiting for it. Nobody gets the lock again while the lease lasts.
func (w *commit) checkLeases() error {
	leases := w.store.leases
	if !leases.Any() {
		return nil
	}
	own := w.ownLease()
	for i := range w.ops {
		if w.ops[i].Kind == OpCheck && w.ops[i].note == nil {
			continue
		}
		for _, k := range w.ops[i].keys() {
			if w.Held.hold(func(l *keyLock) bool { return l.key == k }) {
				continue
			}
			if err := w.yieldTo(func() bool { return leases.Blocks(k, own) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// yieldTo fails with errLeased if a lease holds the commit off, which then waits for as long as that lasts.
func (w *commit) yieldTo(leased func() bool) error {
	if !leased() {
		return nil
	}
	w.awaitLease = leased
	return errLeased
}

func (w *commit) ownLease() *lease.Lease {
	if w.tx == nil {
		return nil
	}
	return w.tx.lease
}
