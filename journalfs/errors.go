package journalfs

import (
	"errors"

	"github.com/fsjournal/fsjournal/internal/moment"
	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/importer"
	"github.com/fsjournal/fsjournal/journalfs/internal/peer"
	"github.com/fsjournal/fsjournal/journalfs/internal/projection"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
	"github.com/fsjournal/fsjournal/journalfs/internal/writer"
	"github.com/fsjournal/fsjournal/persist"
)

var (
	// ErrInvalidActivity is matched by every [ActivityError].
	ErrInvalidActivity = entry.ErrInvalidActivity
	// ErrIdempotencyConflict is matched by every [ConflictError].
	ErrIdempotencyConflict = writer.ErrIdempotencyConflict
	// ErrUnknownVerb means that [Options.Verbs] does not declare the verb.
	ErrUnknownVerb = writer.ErrUnknownVerb
	// ErrErased means that the key's activity was erased and cannot be recorded again.
	ErrErased = writer.ErrErased
	// ErrUnknownColumn means that an import has a column that is neither known nor skipped.
	ErrUnknownColumn = importer.ErrUnknownColumn
	// ErrMissingColumn means that an import lacks a required column, or one that its Map names.
	ErrMissingColumn = importer.ErrMissingColumn
	// ErrEncoding means that an import's text is not UTF-8, or not in its Encoding.
	ErrEncoding = importer.ErrEncoding
	// ErrAmbiguousDate means that a row needs a [DateOrder].
	ErrAmbiguousDate = moment.ErrNeedsOrder
	// ErrAmbiguousBackslash means that a row needs [Backslashes].
	ErrAmbiguousBackslash = importer.ErrAmbiguousBackslash
	// ErrInvalidArgument means that a filter, pattern, name or position is malformed.
	ErrInvalidArgument = entry.ErrInvalidArgument
	// ErrNeedsRebuild means that an erasure removed a projection's state, and no catch-up has rebuilt it.
	ErrNeedsRebuild = projection.ErrNeedsRebuild
	// ErrStateKept means that an erasure is not finished, because a projection's state needs trimmed entries to be
	// built again. See [Journal.ReviseState].
	ErrStateKept = projection.ErrStateKept
	// ErrTrimmed means that the answer depends on entries that [Journal.Trim] has dropped.
	ErrTrimmed = segment.ErrTrimmed
	// ErrBadStream means that a peer's stream is cut off, malformed, oversized or from a newer release.
	ErrBadStream = peer.ErrBadStream
	// ErrNotFound is the store's own [persist.ErrNotFound].
	ErrNotFound = persist.ErrNotFound
)

// ActivityError has the Part of an activity that breaks a rule, as named in JSON, and the Reason.
type ActivityError = entry.ActivityError

// ConflictError means that a different activity has the key. Stored is its [Entry], and Part is the first
// field that differs, as named in JSON. If that entry was trimmed, Stored has only its key.
type ConflictError = writer.ConflictError

// ProjectionError has the Name of a projection, the Position (int64) that it could not apply, and the Err
// from Apply, which it wraps. The checkpoint is just before that position.
type ProjectionError = projection.Error

// RowError has the Line (int64, from 1) where a refused row of an import starts, and the Err that it wraps.
type RowError = importer.RowError

// DamageError says where a file of the journal is unreadable or missing. It wraps [persist.ErrDamaged].
//
//	File   string // its path, or its class and key if it is missing
//	Line   int    // from 1, or 0 if no single line is at fault
//	Field  string // empty if no single field is at fault
//	Reason string
type DamageError = segment.DamageError

// ObserverError means that entries are safely recorded or erased, but that an observer
// or a live projection then failed. It comes with valid results.
type ObserverError struct{ Err error }

func (e *ObserverError) Error() string {
	if errors.As(e.Err, new(afterErasure)) {
		return "erased, but a live projection failed and awaits its next catch-up: " + e.Err.Error()
	}
	return "recorded, but an observer failed: " + e.Err.Error()
}

// Unwrap returns what the observers returned.
func (e *ObserverError) Unwrap() error { return e.Err }

// afterErasure marks the failure of a live projection during Erase.
type afterErasure struct{ error }

func (e afterErasure) Unwrap() error { return e.error }
