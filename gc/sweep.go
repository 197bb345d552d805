package gc

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/parallel"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/lockfile"
)

// stillFor is how long a file that a person made or edited must have been left
// alone before it is trusted to replace others. It may be half copied.
const stillFor = time.Minute

// manner is how much a sweep takes.
type manner int

const (
	youngOnly manner = iota // only versions that are still in the log
	thorough                // all that retention gives up
	purging                 // all but live keys' newest versions, waiting for those in use
)

// sweep removes the garbage of some keys.
type sweep struct {
	*Collector
	ctx    context.Context
	manner manner
	report *Report
	now    int64
	err    error // the first that befell a single key

	counting sync.Mutex // guards report while files are removed
	moving   sync.Mutex // held to move a file aside, which takes several descriptors
}

// plan is what a sweep means to do with one key.
type plan struct {
	garbage   []disk.Version // oldest first
	successor disk.Version   // the oldest version that stays, or that goes last
	dropKey   bool           // the successor goes too: it is a tombstone, or has expired
	needFlush bool           // some garbage is no longer in the log
	aged      bool           // our clock had a say in it
	byHand    bool           // a person made or edited the successor
	until     int64          // when the last of it stopped being current
	expire    time.Duration  // the class's
	horizon   int64          // no version that GC had removed before was current at this time or later
}

// run reads top to bottom as the rule for removing files.
func (s *sweep) run(keys []disk.Key) error {
	settings := s.dir.Page().Settings.Load()
	plans := s.plan(keys)
	if len(plans) == 0 {
		return s.err
	}
	// Asked after the plans are made: whatever a later hold or change of
	// retention wants kept was not yet garbage.
	if err := s.mayGoOn(settings); err != nil {
		return s.giveUp(plans, err)
	}
	// Or a read of the past could take a gap for history.
	for _, p := range plans {
		disk.Raise(&s.dir.Page().GCHorizon, p.until)
		if p.dropKey {
			disk.Raise(&s.dir.Page().DeleteHorizon, p.until)
		}
	}
	if err := s.mark(plans); err != nil {
		return s.giveUp(plans, err)
	}
	// Or a power cut could keep the removal and lose the successor.
	if err := s.flushSuccessors(plans); err != nil {
		return s.giveUp(plans, err)
	}
	var dead []plan
	var folders disk.FlushSet
	for i, err := range s.removeGarbage(plans) {
		if p := plans[i]; s.settle(p.successor.Key, err) && p.dropKey {
			dead = append(dead, p)
			folders.AddFolder(p.successor.Folder())
		}
	}
	if len(dead) == 0 {
		return s.err
	}
	// Or a power cut could keep an old version and lose the tombstone that hides it.
	if err := s.flush(&folders); err != nil {
		return s.giveUp(dead, err)
	}
	// Or a listing under way could do the same.
	s.dir.Page().TombstoneRemovals.Add(1)
	for i, p := range dead {
		k := p.successor.Key
		s.settle(k, s.dropKey(p))
		if i+1 == len(dead) || dead[i+1].successor.Folder() != k.Folder() {
			s.settle(k, s.dir.Prune(k.Folder()))
		}
	}
	return s.err
}

// mark makes sure that a crash from now on is noticed. It also records the time
// by which versions were judged too old, for readers whose clocks are behind.
func (s *sweep) mark(plans []plan) error {
	if slices.ContainsFunc(plans, func(p plan) bool { return p.aged }) {
		return s.log.MarkTime(s.ctx, s.now-1)
	}
	return s.log.MarkUnclean(s.ctx)
}

func (s *sweep) plan(keys []disk.Key) (plans []plan) {
	for _, k := range keys {
		p, err := s.planKey(k)
		if s.settle(k, err) && (len(p.garbage) > 0 || p.dropKey) {
			plans = append(plans, p)
		}
	}
	return plans
}

func (s *sweep) planKey(k disk.Key) (p plan, err error) {
	if err := s.ctx.Err(); err != nil {
		return p, err
	}
	versions, err := s.catalog.Versions(s.ctx, k)
	if err != nil || len(versions) == 0 {
		return p, err
	}
	var policy Policy
	if s.manner != purging {
		if policy, err = s.settings.Of(k.Class); err != nil {
			return p, err
		}
	}
	verdict := policy.judge(versions, s.now)
	if verdict.recheck != 0 {
		s.agenda.postpone(k, verdict.recheck)
	}
	if verdict.garbage == 0 {
		return p, nil
	}
	n := min(verdict.garbage, len(versions)-1)
	p = plan{garbage: versions[:n], successor: versions[n], dropKey: verdict.garbage > n, until: verdict.until}
	p.aged, p.expire, p.horizon = policy.For > 0, policy.Expire, s.dir.Page().GCHorizon.Load()
	if s.manner == purging {
		p.needFlush = n > 0
		return p, nil
	}

	info, err := s.dir.FS.Lstat(s.dir.Path(p.successor))
	if errors.Is(err, fs.ErrNotExist) { // another process's GC, or a person, was quicker
		if err := s.forgetMissing(versions[:n+1]); err != nil {
			return plan{}, err
		}
		return s.planKey(k)
	} else if err != nil {
		return plan{}, err
	}
	return s.restrict(p, info), nil
}

func (s *sweep) forgetMissing(versions []disk.Version) error {
	return s.catalog.Gone(slices.DeleteFunc(versions, func(v disk.Version) bool {
		_, err := s.dir.FS.Lstat(s.dir.Path(v))
		return !errors.Is(err, fs.ErrNotExist)
	})...)
}

// restrict takes out of a plan what cannot safely go yet.
func (s *sweep) restrict(p plan, successor vfs.Info) plan {
	page, k := s.dir.Page(), p.successor.Key
	ours, past := p.successor.Untouched(successor), p.successor.Time <= page.LastTime.Load()
	if still := later(successor.ModTime, stillFor); !ours && still > s.now {
		s.skip(k, still)
		return plan{}
	}
	if p.dropKey && p.successor.Tombstone() && !past {
		// It could return after a power cut and hide a later write, which would
		// have been given an earlier time.
		p.dropKey = false
		s.agenda.postpone(k, max(p.successor.Time, later(s.now, stillFor)))
	}
	p.byHand = !ours
	old, retired := 0, page.RetiredTime.Load()
	for old < len(p.garbage) && (p.garbage[old].Time <= retired || !ours || !past) {
		old++
	}
	p.needFlush = old > 0
	if p.needFlush && s.manner == youngOnly {
		s.agenda.postpone(k, s.now)
		if old < len(p.garbage) && slices.ContainsFunc(p.garbage[:old], s.mayBeEdited) {
			return plan{}
		}
		p.garbage, p.dropKey, p.needFlush = p.garbage[old:], false, false
	}
	return p
}

func (s *sweep) mayGoOn(settings uint64) error {
	if s.manner == purging {
		return nil
	}
	if s.dir.Page().Settings.Load() != settings {
		return lockfile.ErrBusy
	}
	return s.held()
}

// settle reports whether a step succeeded, and otherwise keeps the key for later.
func (s *sweep) settle(k disk.Key, err error) bool {
	if err == nil {
		return true
	}
	if errors.Is(err, lockfile.ErrBusy) {
		s.skip(k, s.now)
	} else {
		s.agenda.postpone(k, s.now)
		s.err = cmp.Or(s.err, err)
	}
	return false
}

// skip puts a key off. A sweep of the young leaves that to the next thorough one.
func (s *sweep) skip(k disk.Key, until int64) {
	if s.manner == youngOnly {
		until = s.now
	} else {
		s.report.Skipped++
	}
	s.agenda.postpone(k, until)
}

func (s *sweep) giveUp(plans []plan, err error) error {
	for _, p := range plans {
		s.settle(p.successor.Key, err)
	}
	return s.err
}

// try calls step once, or for a purge until it is no longer busy.
func (s *sweep) try(step func() error) error {
	if s.manner == purging {
		return lockfile.Poll(s.ctx, step)
	}
	if err := s.ctx.Err(); err != nil {
		return err
	}
	return step()
}

func (s *sweep) flushSuccessors(plans []plan) error {
	var files disk.FlushSet
	// After any process's flush has failed, the next proves nothing by itself.
	// The log sees to the store's own files.
	failed := s.dir.Page().Suspect.Load() != 0
	for _, p := range plans {
		if !p.needFlush {
			continue
		}
		files.AddFile(p.successor)
		if failed && p.byHand {
			if err := vfs.Ignore(s.dir.Redirty(p.successor), fs.ErrNotExist); err != nil {
				return err
			}
		}
	}
	if files.Empty() {
		return nil
	}
	return s.flush(&files)
}

func (s *sweep) flush(set *disk.FlushSet) error {
	return s.try(func() error { return s.log.FlushFiles(s.ctx, set) })
}

// removeGarbage returns how each plan has fared. Removing a file that has reached
// the disk may wait for the device, so several do that at once.
func (s *sweep) removeGarbage(plans []plan) []error {
	errs, goroutines := make([]error, len(plans)), min(8, vfs.DescriptorShare())
	if s.manner == youngOnly {
		goroutines = 1
	}
	_ = parallel.For(len(plans), goroutines, func(i int) error { // no key stops another
		errs[i] = s.removeAll(plans[i], plans[i].garbage, plans[i].successor)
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
		if err == nil || errors.Is(err, lockfile.ErrBusy) {
			err = removeErr
		}
		if tied(v, next) || s.mayBeEdited(v) {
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
	if errors.Is(err, disk.ErrChanged) {
		return lockfile.ErrBusy
	}
	return err
}

// dropKey removes a key's lock file, and then its last version.
func (s *sweep) dropKey(p plan) error {
	_, err := s.removeLock(p.successor.Key)
	if s.manner == purging {
		err = vfs.Ignore(err, lockfile.ErrBusy) // its holder, perhaps our caller, removes it
	}
	if err != nil {
		return err
	}
	return s.removeAll(p, []disk.Version{p.successor}, disk.Version{})
}

// removeLock leaves a file that is not empty, such as a person's "Cargo.lock".
func (c *Collector) removeLock(k disk.Key) (removed bool, err error) {
	path := c.dir.LockPath(k)
	if info, err := c.dir.FS.Lstat(path); err != nil || info.Size > 0 {
		return false, vfs.Ignore(err, fs.ErrNotExist)
	}
	lock, err := lockfile.TryExisting(path, lockfile.Exclusive)
	if err != nil {
		return false, vfs.Ignore(err, fs.ErrNotExist)
	}
	return true, lock.Remove()
}
