package collector

import (
	"context"
	"io/fs"
	"maps"
	"slices"

	"github.com/fsjournal/fsjournal/gc"
	"github.com/fsjournal/fsjournal/internal/retry"
	"github.com/fsjournal/fsjournal/internal/wal"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/parallel"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/lockfile"
)

// run reads top to bottom as the rule for removing files.
func (s *sweep) run(keys []disk.Key) error {
	plans := s.plan(keys)
	if len(plans) == 0 {
		return s.err
	}
	// This check follows the planning. A hold or a change of retention that comes later
	// can only want to keep versions that were not yet garbage.
	if err := s.checkAllowed(plans); err != nil {
		return s.postponeAll(plans, err)
	}
	allowed, err := s.spareViews(plans)
	if err != nil {
		return s.postponeAll(plans, err)
	}
	// Otherwise watchers would never hear that the keys have gone.
	plans = s.commitExpiries(allowed)
	if len(plans) == 0 {
		return s.err
	}
	// Otherwise a read of the past could return an older version in place of a removed one.
	for _, p := range plans {
		s.log.RaiseGCHorizon(p.until)
	}
	if err := s.mark(plans); err != nil {
		return s.postponeAll(plans, err)
	}
	// Otherwise a power cut could keep the removal and lose the successor.
	if err := s.flushSuccessors(plans); err != nil {
		return s.postponeAll(plans, err)
	}
	var dead []plan
	var folders disk.FlushSet
	for i, err := range s.removeGarbage(plans) {
		if p := plans[i]; s.succeeded(p.successor.Key, err) && p.dropKey {
			dead = append(dead, p)
			folders.AddFolder(p.successor.Folder())
		}
	}
	if len(dead) == 0 {
		return s.err
	}
	// Otherwise a power cut could keep an old version and lose the tombstone that hides it.
	if err := s.flush(&folders); err != nil {
		return s.postponeAll(dead, err)
	}
	// Otherwise a listing under way could see an old version and miss its tombstone.
	s.log.NoteTombstoneRemoval()
	for i, p := range dead {
		k := p.successor.Key
		s.succeeded(k, s.dropKey(p))
		if i+1 == len(dead) || dead[i+1].successor.Folder() != k.Folder() {
			s.succeeded(k, s.dir.Prune(k.Folder()))
		}
	}
	return s.err
}

// mark makes sure that a crash from now on is noticed. It also records the time
// by which versions were judged too old, for readers whose clocks are behind, and a horizon
// past the last time, which a recovery would not assume.
func (s *sweep) mark(plans []plan) error {
	if slices.ContainsFunc(plans, func(p plan) bool { return p.aged || p.until > s.log.LastTime() }) {
		return s.log.MarkTime(s.ctx, s.now-1)
	}
	return s.log.MarkUnclean(s.ctx)
}

// checkAllowed reads the settings again, since a person may have edited them or moved
// another folder into the class's place.
func (s *sweep) checkAllowed(plans []plan) error {
	if s.mode == purging {
		return nil
	}
	if err := s.settings.Reload(); err != nil {
		return err
	}
	for _, p := range plans {
		if policy, err := s.settings.Of(p.successor.Class); err != nil {
			return err
		} else if !policy.Same(p.policy) {
			return errSettingsChanged
		}
	}
	return s.held(holdFile)
}

// try calls step once, or for a purge until it is no longer busy.
func (s *sweep) try(step func() error) error {
	if s.mode == purging {
		return retry.While(s.ctx, mustWait, step)
	}
	if err := s.ctx.Err(); err != nil {
		return err
	}
	return step()
}

func (s *sweep) flushSuccessors(plans []plan) error {
	var files disk.FlushSet
	// After a failed fsync, the next may succeed without writing. The log rewrites the
	// store's own files, so only a person's need that here.
	failed := s.log.FlushHasFailed()
	cached := map[int]disk.Checksum{} // of a person's files, by their plans
	for i, p := range plans {
		if !p.needFlush {
			continue
		}
		files.AddFile(p.successor)
		if failed && p.byHand {
			if err := vfs.Ignore(s.dir.Redirty(p.successor), fs.ErrNotExist); err != nil {
				return err
			}
		}
		if p.byHand {
			sum, err := s.dir.ChecksumOf(s.ctx, p.successor, false)
			cached[i], plans[i].unproven = sum, err != nil
		}
	}
	if files.Empty() {
		return nil
	}
	if err := s.flush(&files); err != nil {
		return err
	}
	// Only another program may have heard that writing a person's file failed.
	for i, want := range cached {
		sum, err := s.dir.ChecksumOf(s.ctx, plans[i].successor, true)
		plans[i].unproven = plans[i].unproven || err != nil || sum != want
	}
	return s.ctx.Err()
}

func (s *sweep) flush(set *disk.FlushSet) error {
	return s.try(func() error { return s.log.FlushFiles(s.ctx, set) })
}

// removeGarbage returns an error or nil for each plan. Removing a file that has reached
// the disk may wait for the device, so several do that at once.
func (s *sweep) removeGarbage(plans []plan) []error {
	errs, goroutines := make([]error, len(plans)), disk.ParallelIO()
	if s.mode == loggedOnly {
		goroutines = 1
	}
	_ = parallel.For(len(plans), goroutines, func(i int) error { // one key's failure does not stop the others
		p, after := plans[i], plans[i].successor
		if len(p.spared) > 0 {
			after = p.spared[0]
		}
		errs[i] = s.removeAll(p, p.garbage, after)
		return nil
	})
	return errs
}

// removeAll removes versions, oldest first. after is the version that follows them, or zero.
func (s *sweep) removeAll(p plan, versions []disk.Version, after disk.Version) (err error) {
	var gone []disk.Version
	for i, v := range versions {
		next := after
		if i+1 < len(versions) {
			next = versions[i+1]
		}
		removeErr := s.try(func() error { return s.remove(p, v, next) })
		if removeErr == nil {
			gone = append(gone, v)
			continue
		}
		if err == nil || mustWait(err) {
			err = removeErr
		}
		if tied(v, next) || p.expiresHistory() || s.mayBeEdited(v) {
			break
		}
	}
	if goneErr := s.catalog.Gone(gone...); goneErr != nil {
		return goneErr
	}
	return err
}

// remove deletes a version's file, or moves it aside, unless someone is reading it.
func (s *sweep) remove(p plan, v, next disk.Version) error {
	path := s.dir.Path(v)
	f, err := s.dir.FS.Open(path)
	if err != nil {
		return vfs.Ignore(err, fs.ErrNotExist)
	}
	defer f.Close() //nolint:errcheck // nothing was written
	if won, err := f.TryLock(true); err != nil {
		return err
	} else if !won {
		return lockfile.ErrBusy
	}
	info, err := f.Stat()
	if err != nil {
		return err
	}
	keep, err := s.mustKeep(p, v, next, info)
	if err != nil {
		return err
	}
	if keep {
		if err := s.moveAside(path); err != nil {
			return err
		}
	} else if err := s.dir.FS.Remove(path); err != nil {
		return vfs.Ignore(err, fs.ErrNotExist)
	}
	s.counting.Lock()
	defer s.counting.Unlock()
	s.report.Versions++
	s.dir.Count(disk.CollectedVersions)
	s.report.Bytes += info.Size
	if keep {
		s.report.Aside++
	}
	return nil
}

func (s *sweep) moveAside(path string) error {
	s.moving.Lock()
	defer s.moving.Unlock()
	_, err := s.dir.MoveAsideIfRoom(path)
	if vfs.IsFull(err) {
		return errNoRoomAside
	}
	return err
}

// dropKey removes a key's lock file, and then its last version.
func (s *sweep) dropKey(p plan) error {
	_, err := s.removeLock(p.successor.Key)
	if s.mode == purging {
		err = vfs.Ignore(err, lockfile.ErrBusy) // its holder, perhaps our caller, removes it
	}
	if err != nil {
		return err
	}
	if s.mode != purging && p.successor.Tombstone() && p.successor.Time > s.log.LastTime() {
		return wal.ErrTryLater // the store's time has just been set back; see restrict
	}
	err = s.removeAll(p, []disk.Version{p.successor}, disk.Version{})
	if err == nil {
		s.forgetExpiry(p.expired)
	}
	return err
}

func (c *Collector) sweepAll(ctx context.Context, keys map[disk.Key]struct{}, r *gc.Report, mode sweepMode, upTo map[disk.Key]int64) (first error) {
	c.queue.cancelGone()
	for chunk := range slices.Chunk(slices.SortedFunc(maps.Keys(keys), compareKeys), sweepSize) {
		if mode != purging { // which disregards retention
			c.queue.cancel(chunk)
		}
		s := &sweep{Collector: c, ctx: ctx, mode: mode, upTo: upTo, report: r, now: c.now()}
		if err := s.run(chunk); first == nil {
			first = err
		}
		c.queue.cancelGone()
	}
	return first
}
