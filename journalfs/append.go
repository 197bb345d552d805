package journalfs

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/persist"
)

// appendJob is requests to be decided and committed together.
type appendJob struct {
	requests  []*request
	with      *persist.Batch // the application's own writes, or nil
	imported  bool
	numbering numbering // before, and after success
	rehearsed *view     // see plan

	// Kept from one use of the job to the next, since new memory is much of an import's cost.
	fresh   []Entry
	pending map[string]history
	lines   []byte
}

// append is the journal's one write protocol. It takes no lock while it can do
// without: it decides on a view, and commits on condition that the view is
// still the latest.
func (j *Journal) append(ctx context.Context, job *appendJob) (err error) {
	const holdPerTry = 25 * time.Millisecond
	var done bool
	for tries := 1; ; tries++ {
		if tries%job.patience() == 0 {
			// Or a slow or unlucky writer could lose for ever.
			done, err = j.tryAppendAlone(ctx, job, time.Duration(tries)*holdPerTry)
		} else {
			done, err = j.tryAppend(ctx, job, nil)
		}
		if done || err != nil {
			return err
		}
	}
}

// tryAppend returns false if another writer came first.
func (j *Journal) tryAppend(ctx context.Context, job *appendJob, lock *persist.Lock) (done bool, err error) {
	p, err := j.plan(ctx, job)
	if err != nil {
		return false, err
	}
	if len(p.fresh) > 0 {
		if err := j.commitPlan(ctx, lock, p, job); err != nil {
			return false, j.unlessOvertaken(ctx, p.view, err)
		}
	}
	job.numbering = p.numbering
	return true, nil
}

// tryAppendAlone holds the manifest, which makes every other append wait.
func (j *Journal) tryAppendAlone(ctx context.Context, job *appendJob, hold time.Duration) (done bool, err error) {
	lock, err := j.db.Lock(ctx, j.class, manifestKey)
	if err != nil {
		return false, err
	}
	defer j.unlock(lock)
	if job.with == nil {
		return j.tryAppend(ctx, job, lock)
	}
	// The caller's batch may wait for a key whose holder is waiting to record.
	// So let go after a while, which grows in case the batch is only large.
	holding, cancel := context.WithTimeout(ctx, hold)
	defer cancel()
	done, err = j.tryAppend(holding, job, lock)
	if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, persist.ErrUnknownOutcome) {
		return false, ctx.Err()
	}
	return done, err
}

// patience returns at which of its tries a job takes the lock.
func (job *appendJob) patience() int {
	const costly = 1000 // requests, to decide and encode again
	if len(job.requests) >= costly {
		return 2
	}
	return 4
}

func (j *Journal) commitPlan(ctx context.Context, lock *persist.Lock, p *plan, job *appendJob) (err error) {
	var b persist.Batch
	v := p.view
	j.checkLatest(&b, v) // before the caller's conditions, so that a duplicate is never taken for their failure
	file, place := v.recentWith(p.fresh), b.Len()
	if file == nil {
		err = j.storePacked(&b, v, p.fresh, job)
	} else if b.Store(j.class, file.Key, file.Data, persist.Ext(linesExt)); !v.stored.Exists() {
		err = j.storeManifest(&b, v.manifest)
	}
	if err != nil {
		return err
	}
	b.Append(job.with)
	versions, err := j.commitVersions(ctx, lock, &b)
	if err != nil {
		return err
	}
	if job.with.Len() > 0 {
		job.requests[0].writes = versions[len(versions)-job.with.Len():]
	}
	if file != nil { // no need to read back what was just written
		file.Version = versions[place]
		next := v.with(file)
		j.latest.CompareAndSwap(v, next)
		j.keepReserve(next)
	}
	if file == nil || v.packingIsDue() {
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

// storePacked packs new entries, and before them all the recent ones.
func (j *Journal) storePacked(b *persist.Batch, v *view, fresh []Entry, job *appendJob) error {
	w := packWriter{erasures: v.Erasures, expect: int(v.last()-v.Through) + len(fresh), lines: job.lines[:0]}
	j.packRecent(b, v.recent, w.add)
	if w.expect > maxPackEntries {
		w.finish()
	}
	for i := range fresh {
		w.add(&fresh[i])
	}
	m, packs := v.manifest, w.finish()
	m.Through, m.Packs = fresh[len(fresh)-1].Position, slices.Concat(m.Packs, j.storePacks(b, packs))
	job.lines = packs[len(packs)-1].lines
	j.keepReserve(&view{manifest: m})
	return j.storeManifest(b, m)
}

func (j *Journal) storeManifest(b *persist.Batch, m manifest) error {
	if m.Packs == nil {
		m.Packs = []packInfo{}
	}
	return storeJSON(b, j.class, manifestKey, &m)
}

// appendTogether appends requests in one commit with those of other goroutines.
func (j *Journal) appendTogether(ctx context.Context, requests []*request) error {
	for ctx.Err() == nil {
		err := j.queue.Commit(ctx, requests, func(ctx context.Context, all []*request) error {
			return j.append(ctx, &appendJob{requests: all})
		})
		// If another caller cancelled the batch before it was written, join the next one.
		if !errors.Is(err, context.Canceled) || errors.Is(err, persist.ErrUnknownOutcome) {
			return err
		}
	}
	return ctx.Err()
}
