package journalfs

import (
	"errors"
	"fmt"

	"github.com/fsjournal/fsjournal/internal/moment"
	"github.com/fsjournal/fsjournal/persist"
)

var (
	// ErrInvalidActivity is matched by every [ActivityError].
	ErrInvalidActivity = errors.New("invalid activity")
	// ErrIdempotencyConflict is matched by every [ConflictError].
	ErrIdempotencyConflict = errors.New("idempotency conflict")
	// ErrUnknownVerb means that [Options.Verbs] does not declare the verb.
	ErrUnknownVerb = errors.New("unknown verb")
	// ErrErased means that the key's activity was erased and may not return.
	ErrErased = errors.New("its activity was erased")
	// ErrUnknownColumn means that an import has a column that is neither known nor skipped.
	ErrUnknownColumn = errors.New("unknown column")
	// ErrAmbiguousDate means that a row needs a DateOrder in [ImportOptions].
	ErrAmbiguousDate = moment.ErrNeedsOrder
	// ErrInvalidArgument means that a filter, pattern, name or position is malformed.
	ErrInvalidArgument = errors.New("invalid argument")
	// ErrNeedsRebuild means that an erasure removed a projection's state, and
	// that no catch-up has yet built it again.
	ErrNeedsRebuild = errors.New("its state awaits a rebuild")
	// ErrNotFound is the store's own [persist.ErrNotFound].
	ErrNotFound = persist.ErrNotFound
)

// ActivityError names the part of an activity that breaks a rule.
type ActivityError struct {
	Part   string // as named in JSON, such as "occurred_at"
	Reason string
}

func (e *ActivityError) Error() string {
	return fmt.Sprintf("%v: %s: %s", ErrInvalidActivity, e.Part, e.Reason)
}

// Unwrap returns [ErrInvalidActivity].
func (e *ActivityError) Unwrap() error { return ErrInvalidActivity }

func invalid(part, format string, args ...any) error {
	return &ActivityError{part, fmt.Sprintf(format, args...)}
}

func badArgument(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalidArgument, fmt.Sprintf(format, args...))
}

func keyError(key string, err error) error { return fmt.Errorf("key %q: %w", key, err) }

// ConflictError means that a key is already used by a different activity.
type ConflictError struct {
	Part   string // the first that differs, as named in JSON
	Stored Entry
}

func (e *ConflictError) Error() string {
	return fmt.Sprintf("%v: key %q is at position %d with a different %s",
		ErrIdempotencyConflict, e.Stored.Key, e.Stored.Position, e.Part)
}

// Unwrap returns [ErrIdempotencyConflict].
func (e *ConflictError) Unwrap() error { return ErrIdempotencyConflict }

// ObserverError means that entries are safely recorded, but that an observer
// or a live projection then failed. It comes with valid results.
type ObserverError struct{ Err error }

func (e *ObserverError) Error() string { return "recorded, but an observer failed: " + e.Err.Error() }

// Unwrap returns what the observers returned.
func (e *ObserverError) Unwrap() error { return e.Err }

// ProjectionError means that a projection could not apply an entry. Its
// checkpoint stands just before that entry.
type ProjectionError struct {
	Name     string
	Position int64
	Err      error
}

func (e *ProjectionError) Error() string {
	return fmt.Sprintf("projection %s at position %d: %v", e.Name, e.Position, e.Err)
}

// Unwrap returns what Apply returned.
func (e *ProjectionError) Unwrap() error { return e.Err }

// DamageError says where a file of the journal is unreadable or missing.
type DamageError struct {
	File   string // its path, or its class and key if it is missing
	Line   int    // from 1, or 0 if no one line is at fault
	Field  string // empty if no one field is at fault
	Reason string
}

func (e *DamageError) Error() string {
	where := e.File
	if e.Line > 0 {
		where += fmt.Sprintf(": line %d", e.Line)
	}
	if e.Field != "" {
		where += ": " + e.Field
	}
	return fmt.Sprintf("damaged journal: %s: %s", where, e.Reason)
}

// Unwrap returns [persist.ErrDamaged].
func (e *DamageError) Unwrap() error { return persist.ErrDamaged }

func damaged(file, format string, args ...any) error {
	return &DamageError{File: file, Reason: fmt.Sprintf(format, args...)}
}

func damagedLine(file string, line int, cause error) error {
	if part, ok := errors.AsType[*ActivityError](cause); ok {
		return &DamageError{file, line, part.Part, part.Reason}
	}
	return &DamageError{File: file, Line: line, Reason: cause.Error()}
}
