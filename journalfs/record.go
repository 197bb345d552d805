package journalfs

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/persist"
)

// Result is the outcome for one activity of a batch.
type Result struct {
	Appended
	Err error // why it was refused
}

// Record appends an activity, unless its key is known. A retry of the same
// activity returns the stored entry with New false, whatever its moment; a
// different one is a [ConflictError], and one that was erased is [ErrErased].
//
// With an [ObserverError] the result is valid. After any other failure it is
// safe to call again.
func (j *Journal) Record(ctx context.Context, a Activity) (Appended, error) {
	return j.appendOne(ctx, recordRequest(a), j.appendTogether)
}

// Cancel appends the inverse of a recorded activity, or returns the entry that
// already did. An unknown key is [ErrNotFound].
func (j *Journal) Cancel(ctx context.Context, key string) (Appended, error) {
	r := &request{given: Entry{Activity: Activity{Key: key}, Kind: Cancelled}}
	return j.appendOne(ctx, r, j.appendTogether)
}

// RecordWith is [Journal.Record], but commits a new entry and b together or not
// at all. If the activity is a duplicate, b is not committed. If a condition in
// b fails, nothing is recorded and the error is a [persist.ConflictError].
// It may try b more than once, so any reader in b should be able to seek.
func (j *Journal) RecordWith(ctx context.Context, a Activity, b *persist.Batch) (Appended, error) {
	return j.appendOne(ctx, recordRequest(a), func(ctx context.Context, requests []*request) error {
		// Taking turns only saves work. The one whose turn it is may be waiting
		// for a key that this caller has locked, so do not insist.
		const longestWait = 250 * time.Millisecond
		select {
		case j.withTurn <- struct{}{}:
			defer func() { <-j.withTurn }()
		case <-time.After(longestWait):
		case <-ctx.Done():
			return ctx.Err()
		}
		return j.append(ctx, &appendJob{requests: requests, with: b})
	})
}

// RecordBatch records activities in order, sharing the cost of making them
// durable, and returns a result for each. A duplicate or a refusal does not
// stop the rest. If writing fails, those that it left undecided have that error
// as well.
func (j *Journal) RecordBatch(ctx context.Context, activities []Activity) ([]Result, error) {
	results := make([]Result, 0, len(activities))
	var failure, unheard error
	for part := range slices.Chunk(activities, maxPackEntries) {
		requests := make([]*request, len(part))
		for i, a := range part {
			requests[i] = recordRequest(a)
		}
		if failure == nil {
			failure = j.appendTogether(ctx, requests)
		}
		if failure == nil {
			unheard = cmp.Or(unheard, j.announce(ctx, requests))
		}
		for _, r := range requests {
			results = append(results, r.result(failure))
		}
	}
	return results, cmp.Or(failure, unheard)
}

func recordRequest(a Activity) *request {
	a.Context = a.Context.normalized()
	r := &request{given: Entry{Activity: a, Kind: Recorded}, invalid: a.validate()}
	if r.invalid == nil && !a.OccurredAt.IsZero() {
		r.invalid = validateTime(fieldOccurredAt, a.OccurredAt)
	}
	return r
}

func (j *Journal) appendOne(ctx context.Context, r *request, write func(context.Context, []*request) error) (Appended, error) {
	if r.invalid != nil {
		return Appended{}, r.invalid
	}
	requests := []*request{r}
	result := r.result(write(ctx, requests))
	if result.Err != nil {
		return Appended{}, result.Err
	}
	return result.Appended, j.announce(ctx, requests)
}
