package writer

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/fsjournal/fsjournal/internal/groupcommit"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
	"github.com/fsjournal/fsjournal/persist"
)

// Writer appends entries, and packs them in the background.
type Writer struct {
	*Packer
	rules    Rules
	queue    groupcommit.Queue[*Request]
	withTurn chan struct{} // held by a call of AppendWith
	packing  sync.WaitGroup
}

// Append is the write protocol. It decides the requests on a view, and commits on condition that the view is
// still the latest. If another writer commits first, it tries again.
func (w *Writer) Append(ctx context.Context, job *Job) (err error) {
	const holdPerTry = 25 * time.Millisecond
	lockEvery := 4
	if len(job.Requests) >= 1000 { // deciding and encoding them again is expensive
		lockEvery = 2
	}
	var done bool
	for tries := 1; ; tries++ {
		if tries%lockEvery == 0 {
			// Without the lock, a slow writer could lose every race.
			done, err = w.tryAppendAlone(ctx, job, time.Duration(tries)*holdPerTry)
		} else {
			done, err = w.tryAppend(ctx, job, nil)
		}
		if done || err != nil {
			return err
		}
	}
}

// tryAppend returns false if another writer came first.
func (w *Writer) tryAppend(ctx context.Context, job *Job, lock *persist.Lock) (done bool, err error) {
	// A writer that loses to an append plans again at once, to follow it into the same flush.
	const maxSpeculations = 8
	for tries, lostAfter := 0, int64(-1); ; tries++ {
		p, err := w.plan(ctx, job)
		if err != nil {
			return false, err
		}
		var opts []persist.WriteOption
		if job.mayFollowInFlight() && job.with == nil && tries < maxSpeculations && p.tip.Last() > lostAfter {
			opts = append(opts, store.Speculative.(persist.WriteOption))
		}
		if len(p.added) > 0 {
			err = w.commitPlan(ctx, lock, p, opts)
		}
		if err == nil {
			job.numbering = p.numbering
			return true, nil
		} else if opts == nil || !errors.Is(err, persist.ErrConflict) {
			return false, w.ignoreLostRace(ctx, p.tip, err)
		}
		lostAfter = p.tip.Last()
	}
}

// tryAppendAlone locks the manifest, which makes every other append wait.
func (w *Writer) tryAppendAlone(ctx context.Context, job *Job, hold time.Duration) (done bool, err error) {
	lock, err := w.DB.Lock(ctx, w.Class, segment.ManifestKey)
	if err != nil {
		return false, err
	}
	defer w.Unlock(lock)
	if job.with == nil {
		return w.tryAppend(ctx, job, lock)
	}
	// The caller's batch may wait for a key whose holder is waiting to record.
	// A timeout breaks that deadlock. It grows with each try, in case the batch is just large.
	holding, cancel := context.WithTimeout(ctx, hold)
	defer cancel()
	done, err = w.tryAppend(holding, job, lock)
	if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, persist.ErrUnknownOutcome) {
		return false, ctx.Err()
	}
	return done, err
}

func (w *Writer) commitPlan(ctx context.Context, lock *persist.Lock, p *plan, opts []persist.WriteOption) (err error) {
	v, job := p.tip, p.Job
	var b persist.Batch
	w.checkLatest(&b, v, opts...) // first, so that a lost race is not reported as a failure of the caller's conditions
	file, place := v.NextRecent(job.added), b.Len()
	if file == nil {
		err = w.storePacked(&b, v, job)
	} else {
		b.Store(w.Class, file.Key, file.Data, persist.Ext(segment.LinesExt), persist.Deferred())
		if !v.ManifestFile.Exists() {
			err = w.storeManifest(&b, v.Manifest)
		}
	}
	if err != nil {
		return err
	}
	b.Append(job.with)
	versions, err := w.CommitVersions(ctx, lock, &b)
	if err != nil {
		return err
	}
	if job.with.Len() > 0 {
		job.Requests[0].Writes = versions[len(versions)-job.with.Len():]
	}
	if file != nil { // no need to read back what was just written
		file.Version = versions[place]
		next := v.With(file)
		w.Publish(p.view, next)
		w.keepReserve(&v.Manifest, next.Recent)
	}
	if file == nil || packingIsDue(v) {
		w.RequestPacking()
	}
	return nil
}

// storePacked adds packs to b that hold the recent entries and then the job's new ones.
func (w *Writer) storePacked(b *persist.Batch, v *segment.View, job *Job) error {
	added := job.added
	pw := segment.PackWriter{Erasures: v.Erasures, Expect: int(v.Last()-v.Through) + len(added), Lines: job.lines[:0]}
	w.packRecent(b, v.Recent, pw.Add)
	if pw.Expect > segment.MaxPackEntries {
		pw.Finish()
	}
	for i := range added {
		pw.Add(&added[i])
	}
	m, packs := v.Manifest, pw.Finish()
	m.Through, m.Packs = added[len(added)-1].Position, slices.Concat(m.Packs, w.storePacks(b, packs))
	job.lines = packs[len(packs)-1].Lines
	w.keepReserve(&m, nil)
	return w.storeManifest(b, m)
}

// plan decides a job's requests on the current view.
func (w *Writer) plan(ctx context.Context, job *Job) (p *plan, err error) {
	err = w.WithView(ctx, func(v *segment.View) error {
		p, err = newPlan(ctx, v, w.tipFor(ctx, v, job), &w.rules, job)
		return err
	})
	return p, err
}

// tipFor returns the view that a job's entries are to follow. If it can, it follows the appends that other
// processes are flushing, and so shares their flush where it would otherwise lose to them.
func (w *Writer) tipFor(ctx context.Context, v *segment.View, job *Job) *segment.View {
	if !job.mayFollowInFlight() {
		return v
	}
	tip := w.WithInFlight(ctx, v)
	if tip == v {
		return v
	}
	// What a caller is told of a key must rest on durable entries alone.
	keys := make(map[string]bool, len(job.Requests))
	for _, r := range job.Requests {
		keys[r.Given.Key] = true
	}
	if tip.RecentAfter(v.Last(), func(e *entry.Entry) bool { return keys[e.Key] }) {
		return v
	}
	return tip
}
