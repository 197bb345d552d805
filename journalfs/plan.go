package journalfs

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/persist"
)

// request is one wish to record or cancel. It is decided afresh each time the
// append is tried.
type request struct {
	given   Entry // to cancel, the key is enough
	invalid error // what is wrong with it, whatever the journal holds
	line    int64 // where an import found it

	entry            *Entry // new, or the one that it repeats
	isNew, cancelled bool
	refused          error
	writes           []persist.Version // of the application's own batch
}

// result returns the outcome, given how the write went.
func (r *request) result(failure error) Result {
	if err := cmp.Or(r.invalid, failure, r.refused); err != nil {
		return Result{Err: err}
	}
	return Result{Appended: Appended{r.entry.clone(), r.isNew, r.cancelled, r.writes}}
}

// numbering decides which positions the entries of an import get.
type numbering int

const (
	numberUndecided numbering = iota
	numberAsGiven             // into a journal that was empty
	numberResuming            // the journal holds the start of the file, at the same positions
	numberAnew
)

// plan decides what a list of requests adds to one view.
type plan struct {
	view      *view
	rehearsed *view // what earlier parts of a dry run would have added, or nil
	rules     *rules
	now       time.Time
	imported  bool
	numbering numbering

	last    int64
	fresh   []Entry
	pending map[string]history // the keys in fresh
}

// plan decides a job on the present view.
func (j *Journal) plan(ctx context.Context, job *appendJob) (p *plan, err error) {
	err = j.withView(ctx, func(v *view) error {
		p, err = j.planOn(ctx, v, job)
		return err
	})
	return p, err
}

func (j *Journal) planOn(ctx context.Context, v *view, job *appendJob) (*plan, error) {
	clear(job.pending)
	if job.pending == nil {
		job.pending = make(map[string]history, len(job.requests))
	}
	job.fresh = slices.Grow(job.fresh[:0], len(job.requests)) // never moved, since requests point into it
	p := &plan{
		view: v, rehearsed: job.rehearsed, rules: &j.rules, now: j.rules.clock(), last: v.last(),
		imported: job.imported, numbering: job.numbering,
		fresh: job.fresh, pending: job.pending,
	}
	if p.rehearsed != nil {
		p.last = max(p.last, p.rehearsed.last())
	}
	if err := validateTime(fieldRecordedAt, p.now); err != nil {
		return nil, fmt.Errorf("the clock is wrong: %w", err)
	}
	for _, r := range job.requests {
		if r.invalid != nil {
			continue
		}
		h, err := p.history(ctx, r.given.Key)
		if err != nil {
			return nil, err
		}
		r.entry, r.isNew, r.cancelled = nil, false, false
		r.refused = p.decide(r, h)
	}
	return p, nil
}

func (p *plan) history(ctx context.Context, key string) (history, error) {
	if h, ok := p.pending[key]; ok {
		return h, nil
	}
	h, err := p.view.lookup(ctx, key)
	if err != nil || p.rehearsed == nil {
		return h, err
	}
	more, err := p.rehearsed.lookup(ctx, key)
	return history{cmp.Or(h.recorded, more.recorded), cmp.Or(h.cancelled, more.cancelled)}, err
}

// decide settles a request, given its key's entries so far, or refuses it.
// The key comes before the rules, so that a late retry still hears the truth.
func (p *plan) decide(r *request, h history) error {
	e := r.given
	if err := p.compare(&e, h); err != nil {
		return err
	}
	r.cancelled = h.cancelled != nil || e.Kind == Cancelled
	slot := &h.recorded
	if e.Kind == Cancelled {
		slot, e.Activity = &h.cancelled, h.recorded.Activity
	}
	r.entry = *slot
	if r.entry != nil {
		p.sawDuplicate(e.Position, r.entry.Position)
		return nil
	}

	e.OccurredAt, e.RecordedAt = orNow(e.OccurredAt, p.now), orNow(e.RecordedAt, p.now)
	if e.Kind == Recorded {
		if err := p.rules.admit(&e.Activity, p.now, p.imported); err != nil {
			return err
		}
	}
	var err error
	if e.Position, err = p.position(e.Position); err != nil {
		return err
	}
	e.OccurredAt, e.RecordedAt = toSecond(e.OccurredAt), toSecond(e.RecordedAt)
	p.last, p.fresh = e.Position, append(p.fresh, e)
	r.entry, r.isNew = &p.fresh[len(p.fresh)-1], true
	*slot = r.entry
	p.pending[e.Key] = h
	return nil
}

// compare refuses an entry that its key's past rules out.
func (p *plan) compare(e *Entry, h history) error {
	byKeyAlone := e.Kind == Cancelled && !p.imported
	switch {
	case h.recorded == nil && !byKeyAlone && p.view.erased.has(erasedEntry, e.Key):
		return keyError(e.Key, ErrErased)
	case h.recorded == nil && e.Kind == Cancelled:
		return keyError(e.Key, fmt.Errorf("%w, so there is nothing to cancel", ErrNotFound))
	case h.recorded == nil || byKeyAlone:
		return nil
	}
	cleared := h.recorded.Object == "" && e.Object != "" && p.view.erased.has(erasedObject, e.Key)
	if part := h.recorded.difference(&e.Activity, !cleared && !p.clearedElsewhere(e, h.recorded)); part != "" {
		return &ConflictError{part, h.recorded.clone()}
	}
	return nil
}

// clearedElsewhere reports whether an imported row is another journal's copy of
// a stored activity, with an erasure having cleared the object in one of the two.
func (p *plan) clearedElsewhere(row, stored *Entry) bool {
	exported := row.Kind == Cancelled || !row.RecordedAt.IsZero()
	return p.imported && exported && (row.Object == "" || stored.Object == "") && toSecond(row.OccurredAt).Equal(stored.OccurredAt)
}

func orNow(t, now time.Time) time.Time {
	if t.IsZero() {
		return now
	}
	return t
}

// sawDuplicate notes whether an import is running again after an interruption,
// in which case the rest of its entries keep their positions too.
func (p *plan) sawDuplicate(given, stored int64) {
	switch {
	case p.numbering == numberAsGiven || p.numbering == numberAnew:
	case given != stored:
		p.numbering = numberAnew
	case stored == p.view.last():
		p.numbering = numberResuming
	}
}

// position returns where a new entry goes, given where it was before, if anywhere.
func (p *plan) position(given int64) (int64, error) {
	if p.numbering == numberUndecided {
		p.numbering = numberAnew
		if p.last == 0 && given > 0 {
			p.numbering = numberAsGiven
		}
	}
	switch {
	case p.numbering != numberAnew && given > p.last:
		return given, nil
	case p.numbering == numberAsGiven && given > 0:
		return 0, invalid(fieldPosition, "%d is taken; import the file again to append this row", given)
	}
	return p.last + 1, validatePosition(p.last + 1)
}
