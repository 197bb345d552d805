package writer

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
	"github.com/fsjournal/fsjournal/persist"
)

// numbering decides which positions the entries of an import get.
type numbering int

const (
	numberUndecided numbering = iota
	numberAsGiven             // into a journal that was empty
	numberResuming            // the journal holds the start of the file, at the same positions
	numberAnew
)

// Job is a list of requests that are decided and committed together.
type Job struct {
	Requests  []*Request
	with      *persist.Batch // the application's own writes, or nil
	Imported  bool
	numbering numbering     // carried from one chunk of an import to the next
	dryRun    *segment.View // the entries that earlier jobs of a dry run added, or nil

	// These buffers are reused, because allocation is much of an import's cost.
	added     []entry.Entry
	addedKeys map[string]segment.History
	lines     []byte
}

// plan is the outcome of deciding a job on one view.
type plan struct {
	*Job
	view      *segment.View
	rules     *Rules
	now       time.Time
	numbering numbering // the job takes it over when the plan is committed
	last      int64
}

func newPlan(ctx context.Context, v *segment.View, rules *Rules, job *Job) (*plan, error) {
	clear(job.addedKeys)
	if job.addedKeys == nil {
		job.addedKeys = make(map[string]segment.History, len(job.Requests))
	}
	job.added = slices.Grow(job.added[:0], len(job.Requests)) // never moved, since requests point into it
	p := &plan{Job: job, view: v, rules: rules, now: rules.Clock(), numbering: job.numbering, last: v.Last()}
	if p.dryRun != nil {
		p.last = max(p.last, p.dryRun.Last())
	}
	if err := entry.ValidateTime(entry.FieldRecordedAt, p.now); err != nil {
		return nil, fmt.Errorf("the clock is wrong: %w", err)
	}
	for _, r := range job.Requests {
		if r.Invalid != nil {
			continue
		}
		h, err := p.history(ctx, r.Given.Key)
		if err != nil {
			return nil, err
		}
		r.Entry, r.IsNew, r.Cancelled = nil, false, false
		r.Refused = p.decide(r, h)
	}
	return p, nil
}

func (p *plan) history(ctx context.Context, key string) (segment.History, error) {
	if h, ok := p.addedKeys[key]; ok {
		return h, nil
	}
	h, err := p.view.Lookup(ctx, key)
	if err != nil || p.dryRun == nil {
		return h, err
	}
	more, err := p.dryRun.Lookup(ctx, key)
	return segment.History{Recorded: cmp.Or(h.Recorded, more.Recorded), Cancelled: cmp.Or(h.Cancelled, more.Cancelled)}, err
}

// decide gives a request a new or existing entry, or refuses it. It looks at the key's history before the rules,
// so that a late retry is a duplicate and not too old.
func (p *plan) decide(r *Request, h segment.History) error {
	e := r.Given
	if err := p.checkHistory(&e, h); err != nil {
		return err
	}
	r.Cancelled = h.Cancelled != nil || e.Kind == entry.Cancelled
	slot := &h.Recorded
	if e.Kind == entry.Cancelled {
		slot, e.Activity = &h.Cancelled, h.Recorded.Activity
	}
	r.Entry = *slot
	if r.Entry != nil {
		p.noteDuplicate(e.Position, r.Entry.Position)
		return nil
	}

	e.OccurredAt, e.RecordedAt = orNow(e.OccurredAt, p.now), orNow(e.RecordedAt, p.now)
	if e.Kind == entry.Recorded {
		if err := p.rules.admit(&e.Activity, p.now, p.Imported); err != nil {
			return err
		}
	}
	var err error
	if e.Position, err = p.position(e.Position); err != nil {
		return err
	}
	e.OccurredAt, e.RecordedAt = entry.ToSecond(e.OccurredAt), entry.ToSecond(e.RecordedAt)
	p.last, p.added = e.Position, append(p.added, e)
	r.Entry, r.IsNew = &p.added[len(p.added)-1], true
	*slot = r.Entry
	p.addedKeys[e.Key] = h
	return nil
}

// checkHistory refuses an entry that conflicts with its key's history.
func (p *plan) checkHistory(e *entry.Entry, h segment.History) error {
	byKeyAlone := e.Kind == entry.Cancelled && !p.Imported
	switch {
	case h.Recorded == nil && !byKeyAlone && p.view.Digests.Has(segment.ErasedEntry, e.Key):
		return KeyError(e.Key, ErrErased)
	case h.Recorded == nil && e.Kind == entry.Cancelled:
		return KeyError(e.Key, fmt.Errorf("%w, so there is nothing to cancel", persist.ErrNotFound))
	case h.Recorded == nil || byKeyAlone:
		return nil
	}
	cleared := h.Recorded.Object == "" && e.Object != "" && p.view.Digests.Has(segment.ErasedObject, e.Key)
	if part := difference(&h.Recorded.Activity, &e.Activity, !cleared && !p.clearedElsewhere(e, h.Recorded)); part != "" {
		return &ConflictError{part, entry.Clone(h.Recorded)}
	}
	return nil
}

// clearedElsewhere reports whether an imported row is another journal's copy of
// a stored activity, with an erasure having cleared the object in one of the two.
func (p *plan) clearedElsewhere(row, stored *entry.Entry) bool {
	exported := row.Kind == entry.Cancelled || !row.RecordedAt.IsZero()
	return p.Imported && exported && (row.Object == "" || stored.Object == "") && entry.ToSecond(row.OccurredAt).Equal(stored.OccurredAt)
}

func orNow(t, now time.Time) time.Time {
	if t.IsZero() {
		return now
	}
	return t
}

// noteDuplicate detects an import that resumes after an interruption, whose remaining entries keep their
// positions.
func (p *plan) noteDuplicate(given, stored int64) {
	switch {
	case p.numbering == numberAsGiven || p.numbering == numberAnew:
	case given != stored:
		p.numbering = numberAnew
	case stored == p.view.Last():
		p.numbering = numberResuming
	}
}

// position returns a new entry's position. An imported row may have given one.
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
		return 0, entry.Invalid(entry.FieldPosition, "%d is taken; import the file again to append this row", given)
	}
	return p.last + 1, entry.ValidatePosition(p.last + 1)
}

// difference names the first field in which a retry differs from a, if any. It ignores OccurredAt, since a retry
// seldom repeats that.
func difference(a, retry *entry.Activity, compareObject bool) string {
	switch {
	case a.Member != retry.Member:
		return entry.FieldMember
	case a.Verb != retry.Verb:
		return entry.FieldVerb
	case compareObject && a.Object != retry.Object:
		return entry.FieldObject
	case a.Quantity != retry.Quantity:
		return entry.FieldQuantity
	case !maps.Equal(a.Context, retry.Context):
		return entry.FieldContext
	}
	return ""
}
