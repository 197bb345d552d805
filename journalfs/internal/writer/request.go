package writer

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/persist"
)

// Request asks to record or cancel one activity. Its outcome is decided again on each try.
type Request struct {
	Given   entry.Entry // to cancel, the key is enough
	Invalid error       // set if validation failed
	Line    int64       // where an import found it

	Entry            *entry.Entry // the new entry, or the stored one for a duplicate
	IsNew, Cancelled bool
	Refused          error
	Writes           []persist.Version // of the application's own batch
}

// NewRequest validates an activity to record.
func NewRequest(a entry.Activity) *Request {
	a.Context = entry.Normalize(a.Context)
	r := &Request{Given: entry.Entry{Activity: a, Kind: entry.Recorded}, Invalid: entry.ValidateActivity(&a)}
	if r.Invalid == nil && !a.OccurredAt.IsZero() {
		r.Invalid = entry.ValidateTime(entry.FieldOccurredAt, a.OccurredAt)
	}
	return r
}

// NewCancellation returns a request to cancel the activity with a key.
func NewCancellation(key string) *Request {
	return &Request{Given: entry.Entry{Activity: entry.Activity{Key: key}, Kind: entry.Cancelled}}
}

// KeyError adds a key to an error.
func KeyError(key string, err error) error { return fmt.Errorf("key %q: %w", key, err) }

// ConflictError means that a key is already used by a different activity.
type ConflictError struct {
	Part   string
	Stored entry.Entry
}

func (e *ConflictError) Error() string {
	if e.Stored.Position == 0 {
		return fmt.Sprintf("%v: key %q was trimmed, and had a different %s", ErrIdempotencyConflict, e.Stored.Key, e.Part)
	}
	return fmt.Sprintf("%v: key %q is at position %d with a different %s",
		ErrIdempotencyConflict, e.Stored.Key, e.Stored.Position, e.Part)
}

// Unwrap returns [ErrIdempotencyConflict].
func (e *ConflictError) Unwrap() error { return ErrIdempotencyConflict }

// The reasons to refuse a valid request.
var (
	ErrIdempotencyConflict = errors.New("idempotency conflict")
	ErrUnknownVerb         = errors.New("unknown verb")
	ErrErased              = errors.New("its activity was erased")
)

// Err returns why the request was refused, or nil.
func (r *Request) Err() error { return cmp.Or(r.Invalid, r.Refused) }
