package journalfs

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
	"github.com/fsjournal/fsjournal/journalfs/internal/writer"
	"github.com/fsjournal/fsjournal/persist"
)

// Result is the outcome for one activity of a batch.
type Result struct {
	Appended
	Err error // why it was refused
}

// Record appends an activity, unless its key is known. A retry of the same
// activity returns the stored entry with New false, whatever its OccurredAt; a
// different one is a [ConflictError], and one that was erased is [ErrErased].
// A retry of one that was trimmed returns the given activity at Position 0.
//
// With an [ObserverError] the result is valid. After any other failure it is
// safe to call again.
func (j *Journal) Record(ctx context.Context, a Activity) (Appended, error) {
	return j.appendOne(ctx, writer.NewRequest(a), j.writer.AppendTogether)
}

// Cancel appends the inverse of a recorded activity, or returns the entry that
// already did. An unknown key is [ErrNotFound], and a trimmed one [ErrTrimmed].
func (j *Journal) Cancel(ctx context.Context, key string) (Appended, error) {
	return j.appendOne(ctx, writer.NewCancellation(key), j.writer.AppendTogether)
}

// RecordWith is [Journal.Record], but commits a new entry and b together or not
// at all. If the activity is a duplicate, b is not committed. If a condition in
// b fails, nothing is recorded and the error is a [persist.ConflictError].
// It may try b more than once, so any reader in b should be able to seek.
// To decide on the writes after reading, use [Journal.In].
func (j *Journal) RecordWith(ctx context.Context, a Activity, b *persist.Batch) (Appended, error) {
	return j.appendOne(ctx, writer.NewRequest(a), func(ctx context.Context, requests []*writer.Request) error {
		return j.writer.AppendWith(ctx, requests, b)
	})
}

// RecordBatch records activities in order, sharing the cost of making them
// durable, and returns a result for each. A duplicate or a refusal does not
// stop the rest. If writing fails, those that were not written have that error too.
func (j *Journal) RecordBatch(ctx context.Context, activities []Activity) ([]Result, error) {
	results := make([]Result, 0, len(activities))
	var failure, observerErr error
	for part := range slices.Chunk(activities, segment.MaxPackEntries) {
		requests := make([]*writer.Request, len(part))
		for i, a := range part {
			requests[i] = writer.NewRequest(a)
		}
		if failure == nil {
			failure = j.writer.AppendTogether(ctx, requests)
		}
		if failure == nil {
			observerErr = cmp.Or(observerErr, j.notify(ctx, requests))
		}
		for _, r := range requests {
			results = append(results, resultOf(r, failure))
		}
	}
	return results, cmp.Or(failure, observerErr)
}

func (j *Journal) appendOne(ctx context.Context, r *writer.Request, write func(context.Context, []*writer.Request) error) (Appended, error) {
	if r.Invalid != nil {
		return Appended{}, r.Invalid
	}
	requests := []*writer.Request{r}
	result := resultOf(r, write(ctx, requests))
	if result.Err != nil {
		return Appended{}, result.Err
	}
	return result.Appended, j.notify(ctx, requests)
}

// Appended is the outcome of recording or cancelling.
type Appended struct {
	Entry
	New       bool `json:"new"`       // this call wrote the entry
	Cancelled bool `json:"cancelled"` // the activity has been cancelled
	// Writes has a version for each operation of the batch that [Journal.RecordWith] committed.
	Writes []persist.Version `json:"-"`
}

// result returns the outcome, given how the write went.
func resultOf(r *writer.Request, failure error) Result {
	if err := cmp.Or(r.Invalid, failure, r.Refused); err != nil {
		return Result{Err: err}
	}
	return Result{Appended: Appended{entry.Clone(r.Entry), r.IsNew, r.Cancelled, r.Writes}}
}

// notify calls the observers with the new entries, and brings the live projections up to all entries, duplicates
// included. It goes on after a failure, and reports each observer's first.
func (j *Journal) notify(ctx context.Context, requests []*writer.Request) error {
	failures := make([]error, len(j.observers))
	entries := make([]*Entry, 0, len(requests))
	for _, r := range requests {
		if r.Err() != nil {
			continue
		}
		entries = append(entries, r.Entry)
		if !r.IsNew {
			continue
		}
		for i, observe := range j.observers {
			failures[i] = cmp.Or(failures[i], observe(ctx, entry.Clone(r.Entry)))
		}
	}
	if err := errors.Join(append(failures, j.projections.AdvanceTo(ctx, entries))...); err != nil {
		return &ObserverError{err}
	}
	return nil
}
