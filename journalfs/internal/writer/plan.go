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
	numberAsGiven             // into a journal that had no entries
	numberResuming            // the journal holds the start of the file, at the same positions
	numberAnew
)

// Job is a list of requests that are decided and committed together.
type Job struct {
	Requests  []*Request
	with      *persist.Batch // the application's own writes, or nil
	Imported  bool
	Bulk      bool          // its keys are found in one pass over the indexes, in memory that does not grow with the journal
	Merged    bool          // the entries are from a peer. The rules do not apply to them, or the two journals would never agree
	numbering numbering     // carried from one chunk of an import to the next
	dryRun    *segment.View // the entries that earlier jobs of a dry run added, or nil
	pending   *Pending      // what the job's transaction has added, or nil

	// These buffers are reused, because allocation is much of an import's cost.
	added     []entry.Entry
	addedKeys map[string]segment.History
	lines     []byte
}

// mayFollowInFlight is false for imports and merges, which compare their positions with the durable ones.
func (j *Job) mayFollowInFlight() bool { return !j.Imported && !j.Merged }

// plan is the outcome of deciding a job on one view.
type plan struct {
	*Job
	view      *segment.View
	tip       *segment.View // view, and then any entries that are not durable yet, which the new ones follow
	rules     *Rules
	now       time.Time
	numbering numbering // the job takes it over when the plan is committed
	last      int64

	stored, dryRunAdded keyFinder
}

func newPlan(ctx context.Context, v, tip *segment.View, rules *Rules, job *Job) (*plan, error) {
	clear(job.addedKeys)
	if job.addedKeys == nil {
		job.addedKeys = make(map[string]segment.History, len(job.Requests))
	}
	job.added = slices.Grow(job.added[:0], len(job.Requests)) // never moved, since requests point into it
	p := &plan{Job: job, view: v, tip: tip, rules: rules, now: rules.Clock(), numbering: job.numbering, last: tip.Last()}
	if p.dryRun != nil {
		p.last = max(p.last, p.dryRun.Last())
	}
	if err := entry.ValidateTime(entry.FieldRecordedAt, p.now); err != nil {
		return nil, fmt.Errorf("the clock is wrong: %w", err)
	}
	var err error
	if p.stored, err = job.finder(ctx, v); err != nil {
		return nil, err
	}
	if p.dryRunAdded, err = job.finder(ctx, p.dryRun); err != nil {
		return nil, err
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
	if p.pending != nil {
		if h, ok := p.pending.keys[key]; ok {
			return h, nil
		}
	}
	h, err := p.stored.Lookup(ctx, key)
	if err != nil || p.dryRun == nil {
		return h, err
	}
	more, err := p.dryRunAdded.Lookup(ctx, key)
	h.Recorded, h.Cancelled = cmp.Or(h.Recorded, more.Recorded), cmp.Or(h.Cancelled, more.Cancelled)
	return h, err
}

// decide gives a request a new or existing entry, or refuses it. It looks at the key's history before the rules,
// so that a late retry is a duplicate and not too old.
func (p *plan) decide(r *Request, h segment.History) error {
	e := r.Given
	if err := p.checkHistory(&e, h); err != nil {
		return err
	}
	r.Cancelled = h.IsCancelled() || e.Kind == entry.Cancelled
	slot := &h.Recorded
	if e.Kind == entry.Cancelled {
		slot = &h.Cancelled
	}
	r.Entry = *slot
	if r.Entry != nil {
		p.noteDuplicate(e.Position, r.Entry.Position)
		if p.Bulk {
			r.Entry = shareText(r.Entry, &e)
		}
		return nil
	}
	if h.Trimmed != nil && (e.Kind == entry.Recorded || h.Trimmed.Cancelled) {
		r.Entry = &entry.Entry{Activity: e.Activity, Kind: e.Kind}
		return nil
	}

	if h.Recorded != nil {
		e.Activity, e.RecordedAt = h.Recorded.Activity, orNow(e.RecordedAt, p.now)
	} else if err := p.admit(&e); err != nil {
		return err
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

// admit applies the erasures and the rules to an activity that has no entry here, and fills in its times.
func (p *plan) admit(e *entry.Entry) error {
	digests := &p.view.Digests
	e.OccurredAt = orNow(e.OccurredAt, p.now)
	if e.RecordedAt.IsZero() {
		// It is recorded after every erasure that is known here, and must say so whatever the clock does.
		e.RecordedAt = p.now
		if erased := max(digests.ErasedAt(e.Member), digests.ErasedAt(e.Object)); erased > 0 && erased >= p.now.Unix() {
			e.RecordedAt = time.Unix(min(erased+1, entry.MaxUnix), 0)
		}
	} else if member, object := digests.Erases(e, activityTime(e)); member {
		return KeyError(e.Key, ErrErased)
	} else if object {
		e.Object = ""
	}
	if e.Kind == entry.Cancelled || p.Merged {
		return nil
	}
	return p.rules.admit(&e.Activity, p.now, p.Imported)
}

// activityTime returns when an entry's activity was recorded, as far as the entry alone shows that.
func activityTime(e *entry.Entry) int64 {
	if e.Kind == entry.Cancelled {
		return ActivityOf(e).RecordedAt.Unix()
	}
	return e.RecordedAt.Unix()
}

// checkHistory refuses an entry that conflicts with its key's history.
func (p *plan) checkHistory(e *entry.Entry, h segment.History) error {
	byKeyAlone := e.Kind == entry.Cancelled && !p.Imported
	switch {
	case h.Recorded == nil && !byKeyAlone && p.view.Digests.Has(segment.ErasedEntry, e.Key):
		return KeyError(e.Key, ErrErased)
	case h.Trimmed != nil && byKeyAlone && !h.IsCancelled():
		return KeyError(e.Key, fmt.Errorf("it cannot be cancelled, because its entry was %w", segment.ErrTrimmed))
	case h.Trimmed != nil && !byKeyAlone && !h.Trimmed.Matches(&e.Activity):
		return &ConflictError{"verb, quantity or context", entry.Entry{Activity: entry.Activity{Key: e.Key}}}
	case h.Trimmed != nil:
		return nil
	case h.Recorded == nil && e.Kind == entry.Cancelled:
		if member, _ := p.view.Digests.Erases(e, activityTime(e)); member {
			return KeyError(e.Key, ErrErased)
		}
		return KeyError(e.Key, fmt.Errorf("%w, so there is nothing to cancel", persist.ErrNotFound))
	case h.Recorded == nil || byKeyAlone:
		return nil
	}
	cleared := h.Recorded.Object == "" && e.Object != "" &&
		(p.view.Digests.Has(segment.ErasedObject, e.Key) || p.view.Digests.ErasedAt(e.Object) >= max(1, h.Recorded.RecordedAt.Unix()))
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
		if p.last == p.view.Trimmed.Through && given > p.last {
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
