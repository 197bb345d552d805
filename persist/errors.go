package persist

import (
	"errors"
	"fmt"

	"github.com/fsjournal/fsjournal/internal/codec"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/wal"
	"github.com/fsjournal/fsjournal/keys"
)

// Errors to test for with [errors.Is].
var (
	// ErrNotFound comes in a [NotFoundError]. Damage is never reported as absence.
	ErrNotFound = errors.New("not found")
	// ErrConflict comes in a [ConflictError]. Nothing was written.
	ErrConflict = errors.New("conflict")
	// ErrInvalidKey comes in a [keys.Error], also for a class or an extension.
	ErrInvalidKey = keys.ErrInvalid
	// ErrUnserializable comes in an [UnserializableError].
	ErrUnserializable = codec.ErrUnserializable
	// ErrDamaged comes in a [DamageError].
	ErrDamaged = disk.ErrDamaged
	// ErrUnknownOutcome marks a write that failed after it reached the commit log.
	// It takes effect whole or not at all. Any other failed write has no effect.
	ErrUnknownOutcome = wal.ErrUnknownOutcome

	// ErrMustReopen means that the store's directory was moved, removed or overwritten
	// while it was open, or that its shared memory could not be used. Every later call
	// fails in the same way; close the store and open it again.
	ErrMustReopen = disk.ErrMustReopen

	// ErrCollected means that GC has removed the version asked for, or may have.
	ErrCollected = errors.New("what it held then is no longer kept")
	// ErrFormat means that a store is in a format that this release does not know.
	ErrFormat   = errors.New("unknown store format")
	ErrReadOnly = errors.New("the store is open read-only")
	ErrClosed   = errors.New("the store is closed")

	// ErrNoChange is for the function given to [DB.Update] to return, so that
	// nothing is written.
	ErrNoChange = errors.New("no change")
)

// UnserializableError names the part of a value that cannot be stored, and why.
type UnserializableError = codec.UnserializableError

// DamageError names a file that does not hold what it should.
type DamageError = disk.DamageError

// NotFoundError names a key that has no value.
type NotFoundError struct {
	Class, Key string
	MovedTo    string // the key that it was renamed to, while that is remembered
}

func (e *NotFoundError) Error() string {
	if e.MovedTo != "" {
		return fmt.Sprintf("%s/%s: not found: it was renamed to %q", e.Class, e.Key, e.MovedTo)
	}
	return e.Class + "/" + e.Key + ": not found"
}

// Unwrap returns [ErrNotFound].
func (e *NotFoundError) Unwrap() error { return ErrNotFound }

// ConflictError names a key whose condition did not hold.
type ConflictError struct {
	Class, Key string
	Current    Version // the zero Version if the key is absent
}

func (e *ConflictError) Error() string {
	if e.Current.Ext == "" {
		return e.Class + "/" + e.Key + ": conflict: the key is absent"
	}
	return e.Class + "/" + e.Key + ": conflict: the key is at version " + e.Current.String()
}

// Unwrap returns [ErrConflict].
func (e *ConflictError) Unwrap() error { return ErrConflict }

func keyError(k disk.Key, err error) error { return fmt.Errorf("%s/%s: %w", k.Class, k.Name, err) }
