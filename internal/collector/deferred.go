package collector

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/retention"
	"github.com/fsjournal/fsjournal/internal/wal"
	"github.com/fsjournal/fsjournal/lockfile"
)

// roundKey is what a round has of one key.
type roundKey struct {
	ops     []*wal.Op // oldest first
	skipped int       // of those, this many need no file
}

// dropped reports whether nothing is left of the key.
func (k *roundKey) dropped() bool { return k.skipped == len(k.ops) }

// filterRound is the log's [wal.Filter]. It collects garbage by never making its files.
func (c *Collector) filterRound(ctx context.Context, round wal.Round, makeFiles func([]*wal.Op) error) error {
	keys := deferredKeys(round)
	s := &sweep{Collector: c, ctx: ctx, mode: allGarbage, now: c.now()}
	maySkip := s.skipGarbage(keys) == nil // the next sweep meets any error again, and reports it
	var needed []*wal.Op
	skipped := make([]disk.Version, 0, countSkipped(keys))
	for _, k := range keys {
		if !maySkip {
			k.skipped = 0
		}
		for i, op := range k.ops {
			if op.Deferred && i < k.skipped && !isRename(op.Version) {
				skipped = append(skipped, op.Version)
			} else if op.Deferred {
				needed = append(needed, op)
			}
		}
	}
	err := makeFiles(needed)
	if err == nil {
		err = c.catalog.RoundEnded(round, skipped)
		c.tidyDropped(keys)
	}
	// GC has left these keys alone so far. After a failure, it may be what makes room.
	for _, k := range keys {
		if !k.dropped() || err != nil {
			c.queue.Note(k.ops[0].Key, false)
		}
	}
	return err
}

func countSkipped(keys []*roundKey) (count int) {
	for _, k := range keys {
		count += k.skipped
	}
	return count
}

// deferredKeys returns the keys of a round, in the order of their first deferred writes, and all their versions from those on.
func deferredKeys(round wal.Round) (keys []*roundKey) {
	byKey := map[disk.Key]*roundKey{}
	for _, op := range round.Ops {
		k := byKey[op.Key]
		if k == nil && op.Deferred {
			k = new(roundKey)
			byKey[op.Key], keys = k, append(keys, k)
		}
		if k != nil {
			k.ops = append(k.ops, op)
		}
	}
	for _, k := range keys {
		slices.SortStableFunc(k.ops, func(a, b *wal.Op) int { return cmp.Compare(a.Time, b.Time) })
	}
	return keys
}

// skipGarbage takes the steps of [sweep.run] that come before a removal. Nothing needs a flush,
// since each version and its successor are in the log.
func (s *sweep) skipGarbage(keys []*roundKey) error {
	if err := s.catalog.FollowRounds(); err != nil {
		return err
	}
	var plans []plan // one for each class
	for _, k := range keys {
		p, err := s.planSkips(k)
		if err != nil || k.skipped == 0 {
			k.skipped = 0
			continue
		}
		i := slices.IndexFunc(plans, func(other plan) bool {
			return other.successor.Class == p.successor.Class && other.policy.Same(p.policy)
		})
		if i < 0 {
			plans = append(plans, p)
		} else {
			plans[i].until = max(plans[i].until, p.until)
		}
	}
	if len(plans) == 0 {
		return nil
	}
	if err := cmp.Or(s.checkAllowed(plans), s.checkNoViews()); err != nil {
		return err
	}
	for _, p := range plans {
		s.log.RaiseGCHorizon(p.until)
	}
	return s.mark(plans)
}

// planSkips judges a key by its versions in the round alone, which no older one can save from being garbage.
func (s *sweep) planSkips(k *roundKey) (p plan, err error) {
	if len(k.ops) == 1 {
		return p, nil
	}
	versions, ops := make([]disk.Version, 0, len(k.ops)), make([]*wal.Op, 0, len(k.ops))
	for _, op := range k.ops {
		if !op.Deferred {
			// A file that a person has removed supersedes nothing.
			if _, err := s.dir.FS.Lstat(s.dir.Path(op.Version)); errors.Is(err, fs.ErrNotExist) {
				continue
			} else if err != nil {
				return p, err
			}
		}
		versions, ops = append(versions, op.Version), append(ops, op)
	}
	k.ops = ops
	newest := versions[len(versions)-1]
	policy, err := s.settings.Of(newest.Class)
	if err != nil {
		return p, err
	}
	if policy.KeepsHistory() && s.now >= policy.Deadline(newest, s.now) {
		return p, nil // Reads of the past rely on expired history being removed from its oldest version on.
	}
	verdict := policy.Judge(versions, s.now)
	k.skipped = min(verdict.Garbage, len(versions)-1)
	// Recovery may make a skipped tombstone after all, so one from the future stays, as in [sweep.restrict].
	past := newest.Time <= min(s.log.LastTime(), retention.Later(s.now, time.Millisecond))
	if verdict.Garbage == len(versions) && newest.Tombstone() && past && !slices.ContainsFunc(versions, isRename) {
		hidesNothing, err := s.hidesNoFile(k)
		if err != nil {
			return p, err
		} else if hidesNothing {
			k.skipped++
		}
	}
	return plan{successor: newest, until: verdict.Until, policy: policy, aged: policy.For > 0}, nil
}

// hidesNoFile reports whether none of a key's versions has a file, up to its last in the round.
func (s *sweep) hidesNoFile(k *roundKey) (bool, error) {
	if slices.ContainsFunc(k.ops, func(op *wal.Op) bool { return !op.Deferred }) {
		return false, nil
	}
	known, err := s.catalog.Versions(s.ctx, k.ops[0].Key)
	n := len(k.ops)
	return len(known) >= n && slices.EqualFunc(known[:n], k.ops, func(v disk.Version, op *wal.Op) bool { return v == op.Version }), err
}

// checkNoViews fails with [lockfile.ErrBusy] if a view may be open that began before the call.
func (s *sweep) checkNoViews() error {
	s.views.mu.Lock()
	defer s.views.mu.Unlock()
	probe, ended, err := s.probeViews()
	if err == nil && ended != probe {
		return lockfile.ErrBusy
	}
	return err
}

// tidyDropped removes the lock files and folders of keys that have never had a file. A scan finds what it leaves.
func (c *Collector) tidyDropped(keys []*roundKey) {
	folders := map[disk.Folder]bool{}
	for _, k := range keys {
		if k.dropped() {
			_, _ = c.removeLock(k.ops[0].Key)
			folders[k.ops[0].Folder()] = true
		}
	}
	for f := range folders {
		if pending, err := c.log.HasPendingUnder(f); !pending && err == nil {
			_ = c.dir.Prune(f)
		}
	}
}

// withoutPending cuts a plan down to the versions that have files, if a round has yet to decide on its key.
// The key keeps its last file, so that the folder never lacks it, and so that a tombstone
// goes on hiding what the round may make. later is the versions after the successor.
func (s *sweep) withoutPending(p plan, later []disk.Version) (plan, error) {
	if pending, err := s.log.HasPending(p.successor.Key); !pending || err != nil {
		return p, err
	}
	s.queue.postpone(p.successor.Key, s.now)
	var files []disk.Version
	garbage := 0
	for i, v := range slices.Concat(p.garbage, []disk.Version{p.successor}, later) {
		if _, pending, err := s.log.Pending(v); err != nil {
			return plan{}, err
		} else if !pending {
			files = append(files, v)
		}
		if i < len(p.garbage) {
			garbage = len(files)
		}
	}
	garbage = min(garbage, len(files)-1)
	if garbage <= 0 {
		return plan{}, nil
	}
	p.garbage, p.successor, p.dropKey, p.expired = files[:garbage], files[garbage], false, disk.Version{}
	p.horizon = max(p.horizon, p.until) // as if GC had removed the versions between; see [sweep.mustKeep]
	return p, nil
}
