package journalfs

import (
	"context"
	"errors"
	"slices"

	"github.com/fsjournal/fsjournal/persist"
)

// More than this goes straight into a pack.
const maxRecentFileBytes = 120 << 10

// appendJob is requests to be decided and committed together.
type appendJob struct {
	requests  []*request
	with      *persist.Batch // the application's own writes, or nil
	imported  bool
	numbering numbering // before, and after success
	rehearsed *view     // see plan
}

// append is the journal's one write protocol. It takes no lock while it can do
// without: it decides on a view, and commits on condition that the view is
// still the latest.
func (j *Journal) append(ctx context.Context, job *appendJob) error {
	var lock *persist.Lock
	for lost := 0; ; lost++ {
		if lost == job.patience() {
			// Every append checks the manifest, so holding it makes the others wait.
			// Otherwise a slow or unlucky writer could lose for ever.
			var err error
			if lock, err = j.db.Lock(ctx, j.class, manifestKey); err != nil {
				return err
			}
			defer j.unlock(lock)
		}
		p, err := j.plan(ctx, job)
		if err != nil {
			return err
		}
		if len(p.fresh) > 0 {
			err = j.commitPlan(ctx, lock, p, job.with)
		}
		if err == nil {
			job.numbering = p.numbering
			return nil
		}
		if err := j.unlessOvertaken(ctx, p.view, err); err != nil {
			return err
		}
	}
}

// patience returns how many races a job loses before it takes the lock.
func (job *appendJob) patience() int {
	const costly = 1000 // requests, to decide and encode again
	if len(job.requests) >= costly {
		return 1
	}
	return 3
}

func (j *Journal) commitPlan(ctx context.Context, lock *persist.Lock, p *plan, with *persist.Batch) error {
	var b persist.Batch
	v := p.view
	j.checkLatest(&b, v)
	lines, fits := recentLines(v, p.fresh)
	var err error
	if fits {
		err = j.storeRecent(&b, v, lines)
	} else {
		err = j.storePacked(&b, v, p.fresh)
	}
	if err != nil {
		return err
	}
	if with != nil {
		b.Append(with)
	}
	if err := j.commit(ctx, lock, &b); err != nil {
		return err
	}
	if !fits || v.packingIsDue() {
		j.requestPacking()
	}
	return nil
}

// checkLatest makes a batch depend on nothing having been written since v.
func (j *Journal) checkLatest(b *persist.Batch, v *view) {
	// That the next file is absent proves nothing alone: packing may have deleted it.
	b.Check(j.class, manifestKey, persist.IfVersion(v.stored.Version))
	b.Check(j.class, recentKey(v.last()+1), persist.IfAbsent())
	if newest := v.newest(); newest != nil {
		b.Check(j.class, newest.Key, persist.IfVersion(newest.Version))
	}
}

// unlessOvertaken returns nil if a commit on v failed only because another
// writer came first, and otherwise the failure.
func (j *Journal) unlessOvertaken(ctx context.Context, v *view, failure error) error {
	conflict, ok := errors.AsType[*persist.ConflictError](failure)
	if !ok || conflict.Class != j.class {
		return failure
	}
	for _, look := range []func(context.Context) (*view, error){j.latestView, j.reload} {
		now, err := look(ctx)
		if err != nil || !now.sameFiles(v) {
			return err
		}
	}
	return failure
}

func (v *view) sameFiles(other *view) bool {
	return sameVersion(v.stored.Version, other.stored.Version) &&
		slices.EqualFunc(v.recent, other.recent, func(a, b *recentFile) bool { return sameVersion(a.Version, b.Version) })
}

// recentLines encodes entries, if they can be a recent file: few, and with no gap.
func recentLines(v *view, fresh []Entry) (lines []byte, fits bool) {
	if fresh[len(fresh)-1].Position != v.last()+int64(len(fresh)) {
		return nil, false
	}
	lines = make([]byte, 0, min(len(fresh)*320, maxRecentFileBytes))
	for i := range fresh {
		if lines = appendLine(lines, &fresh[i]); len(lines) > maxRecentFileBytes {
			return nil, false
		}
	}
	return lines, true
}

func (j *Journal) storeRecent(b *persist.Batch, v *view, lines []byte) error {
	key := recentKey(v.last() + 1)
	if r := v.newest(); r != nil && r.endsLine() && len(r.Data)+len(lines) <= maxGrowingBytes {
		key, lines = r.Key, slices.Concat(r.Data, lines)
	}
	b.Store(j.class, key, lines, persist.Ext(linesExt))
	if v.stored.Exists() {
		return nil
	}
	return j.storeManifest(b, v.manifest)
}

// storePacked packs new entries, and before them all the recent ones.
func (j *Journal) storePacked(b *persist.Batch, v *view, fresh []Entry) error {
	w := packWriter{erasures: v.Erasures, expect: int(v.last()-v.Through) + len(fresh)}
	j.packRecent(b, v.recent, w.add)
	if w.expect > maxPackEntries {
		w.finish()
	}
	for i := range fresh {
		w.add(&fresh[i])
	}
	m := v.manifest
	m.Through, m.Packs = fresh[len(fresh)-1].Position, slices.Concat(m.Packs, j.storePacks(b, w.finish()))
	return j.storeManifest(b, m)
}

func (j *Journal) storeManifest(b *persist.Batch, m manifest) error {
	if m.Packs == nil {
		m.Packs = []packInfo{}
	}
	return storeJSON(b, j.class, manifestKey, &m)
}
