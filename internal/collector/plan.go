package collector

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/fsjournal/fsjournal/gc"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/retention"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/internal/wal"
	"github.com/fsjournal/fsjournal/keys"
	"github.com/fsjournal/fsjournal/lockfile"
)

// quietPeriod is how long a file that a person made or edited must have been left
// alone before it is trusted to replace others. It may be half copied.
const quietPeriod = time.Minute

// sweepMode is how much a sweep takes.
type sweepMode int

const (
	loggedOnly sweepMode = iota // only versions that are still in the log
	allGarbage                  // all that retention gives up
	purging                     // all but live keys' newest versions, waiting for those in use
)

// sweep removes the garbage of some keys.
type sweep struct {
	*Collector
	ctx    context.Context
	mode   sweepMode
	report *gc.Report
	upTo   map[disk.Key]int64 // for these keys, later versions stay
	now    int64
	err    error // the first error of any single key

	counting sync.Mutex // guards report while files are removed
	moving   sync.Mutex // held to move a file aside, which takes several descriptors
}

// plan is what a sweep means to do with one key.
type plan struct {
	garbage   []disk.Version // oldest first
	spared    []disk.Version // the garbage after that, which a view may need
	successor disk.Version   // the oldest version that stays, or that goes last
	dropKey   bool           // the successor goes too: it is a tombstone, or has expired
	needFlush bool           // some garbage is no longer in the log
	aged      bool           // the verdict depends on the clock
	byHand    bool           // a person made or edited the successor
	unproven  bool           // that file may not have reached the disk, so the garbage goes aside
	until     int64          // when the last of the garbage stopped being current
	policy    retention.Policy
	expired   disk.Version // the newest version, if it is a value that has expired
	horizon   int64        // no version that GC had removed before was current at this time or later
}

// expiresHistory reports whether the versions must go from the oldest on, as reads of the past expect of kept history.
func (p plan) expiresHistory() bool {
	return p.policy.KeepsHistory() && p.policy.Expires() && len(p.garbage) > 0
}

func (s *sweep) plan(keys []disk.Key) (plans []plan) {
	for _, k := range keys {
		p, err := s.planKey(k)
		if s.succeeded(k, err) && (len(p.garbage) > 0 || p.dropKey || p.expired.Live()) {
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
	var policy retention.Policy
	if s.mode != purging {
		if policy, err = s.settings.Of(k.Class); err != nil {
			return p, err
		}
	}
	verdict := policy.Judge(versions, s.now)
	if s.mode == purging && verdict.Expired { // an expired value is not a purge's to remove
		verdict = retention.Verdict{Garbage: len(versions) - 1, Until: versions[len(versions)-1].Time}
	}
	if verdict.Recheck != 0 {
		s.queue.postpone(k, verdict.Recheck)
	}
	if upTo, limited := s.upTo[k]; limited {
		for verdict.Garbage > 0 && versions[verdict.Garbage-1].Time > upTo {
			verdict.Garbage--
		}
	}
	if verdict.Garbage == 0 && !verdict.Expired {
		return p, nil
	}
	n := min(verdict.Garbage, len(versions)-1)
	p = plan{garbage: versions[:n], successor: versions[n], dropKey: verdict.Garbage > n, until: verdict.Until}
	p.aged, p.policy, p.horizon = policy.For > 0, policy, s.dir.GCHorizon()
	if verdict.Expired {
		p.expired = versions[len(versions)-1]
	}
	if p, err = s.withoutPending(p, versions[n+1:]); err != nil || p.successor.Ext == "" {
		return plan{}, err
	}
	if s.mode == purging {
		p.needFlush = len(p.garbage) > 0
		return p, nil
	}
	if p, err = s.withoutDiverged(p); err != nil || len(p.removes()) == 0 && !p.expired.Live() {
		return plan{}, err
	}

	info, err := s.dir.FS.Lstat(s.dir.Path(p.successor))
	if errors.Is(err, fs.ErrNotExist) { // another process's GC, or a person, has removed it
		if err := s.forgetMissing(append(slices.Clip(p.garbage), p.successor)); err != nil {
			return plan{}, err
		}
		return s.planKey(k)
	} else if err != nil {
		return plan{}, err
	}
	return s.restrict(p, info), nil
}

// withoutDiverged leaves entries from another copy of a journal where the journal finds them.
// It compares files, so the plan must have no pending version.
func (s *sweep) withoutDiverged(p plan) (plan, error) {
	if !p.policy.Permanent {
		return p, nil
	}
	versions := append(slices.Clip(p.garbage), p.successor)
	for i := range p.garbage {
		if diverged, err := s.dir.Diverged(versions[i], versions[i+1]); diverged || err != nil {
			p.garbage, p.successor, p.dropKey = versions[:i], versions[i], false
			return p, err
		}
	}
	return p, nil
}

func (s *sweep) forgetMissing(versions []disk.Version) error {
	return s.catalog.Gone(slices.DeleteFunc(versions, func(v disk.Version) bool {
		_, err := s.dir.FS.Lstat(s.dir.Path(v))
		return !errors.Is(err, fs.ErrNotExist)
	})...)
}

// restrict takes out of a plan what cannot safely go yet.
func (s *sweep) restrict(p plan, successor vfs.Info) plan {
	k := p.successor.Key
	ours, past := p.successor.Untouched(successor), p.successor.Time <= s.log.LastTime()
	if still := retention.Later(successor.ModTime, quietPeriod); !ours && still > s.now {
		s.skip(k, still)
		return plan{}
	}
	if p.dropKey && p.successor.Tombstone() && !past {
		// A removed tombstone from the future could return after a power cut, and hide
		// a later write that was given an earlier time.
		p.dropKey = false
		s.queue.postpone(k, max(p.successor.Time, retention.Later(s.now, quietPeriod)))
	}
	if p.dropKey && p.successor.Tombstone() && p.successor.Time > max(s.now, s.log.RetiredTime()) {
		// A recovery would make it again, and it could hide a file that a person has added meanwhile.
		p.dropKey = false
		s.queue.postpone(k, s.now)
	}
	p.byHand = !ours
	old, retired := 0, s.log.RetiredTime()
	for old < len(p.garbage) && (p.garbage[old].Time <= retired || !ours || !past) {
		old++
	}
	p.needFlush = old > 0
	if s.mode == loggedOnly && p.expiresHistory() {
		s.queue.postpone(k, s.now)
		return plan{}
	}
	if p.needFlush && s.mode == loggedOnly {
		s.queue.postpone(k, s.now)
		if old < len(p.garbage) && slices.ContainsFunc(p.garbage[:old], s.mayBeEdited) {
			return plan{}
		}
		p.garbage, p.dropKey, p.needFlush, p.expired = p.garbage[old:], false, false, disk.Version{}
	}
	if s.mode == loggedOnly && slices.ContainsFunc(p.removes(), isRename) {
		s.queue.postpone(k, s.now)
		p.garbage, p.dropKey, p.expired = slices.DeleteFunc(slices.Clone(p.garbage), isRename), false, disk.Version{}
		p.horizon = max(p.horizon, p.until) // the versions that go are not consecutive; see [sweep.mustKeep]
	}
	return p
}

// isRename reports whether v is the tombstone of a rename. A purge follows those to a key's earlier
// names, so one stays until a full sweep, which also takes the older files that it leads to.
func isRename(v disk.Version) bool { return v.Ext == keys.Moved }

// succeeded reports whether a step succeeded, and otherwise keeps the key for later.
func (s *sweep) succeeded(k disk.Key, err error) bool {
	if err == nil {
		return true
	}
	if mustWait(err) {
		s.skip(k, s.now)
	} else {
		s.queue.postpone(k, s.now)
		s.err = cmp.Or(s.err, err)
	}
	return false
}

// skip postpones a key. A sweep of logged versions leaves that decision to the next full one.
func (s *sweep) skip(k disk.Key, until int64) {
	if s.mode == loggedOnly {
		until = s.now
	} else {
		s.report.Skipped++
	}
	s.queue.postpone(k, until)
}

func (s *sweep) postponeAll(plans []plan, err error) error {
	for _, p := range plans {
		s.succeeded(p.successor.Key, err)
	}
	return s.err
}

// mayBeEdited reports whether v's file is there and not plainly the store's own.
// Later versions must then stay until it has gone, as [sweep.mustKeep] goes by them.
func (s *sweep) mayBeEdited(v disk.Version) bool {
	info, err := s.dir.FS.Lstat(s.dir.Path(v))
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	return !v.Untouched(info)
}

var (
	errSettingsChanged = errors.New("the retention changed during the sweep")
	errNoRoomAside     = errors.New("there is no room to move a file aside")
)

// mustWait reports whether an error only means that a file cannot be removed yet.
func mustWait(err error) bool {
	return errors.Is(err, lockfile.ErrBusy) || errors.Is(err, wal.ErrTryLater) ||
		errors.Is(err, errSettingsChanged) || errors.Is(err, disk.ErrChanged) || errors.Is(err, errNoRoomAside)
}
