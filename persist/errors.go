package persist

import (
	"errors"

	"github.com/fsjournal/fsjournal/internal/codec"
	"github.com/fsjournal/fsjournal/internal/collector"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/internal/wal"
	"github.com/fsjournal/fsjournal/keys"
)

// Errors to test for with [errors.Is].
var (
	// ErrNotFound comes in a [NotFoundError]. Damage is never reported as absence.
	ErrNotFound = store.ErrNotFound
	// ErrConflict comes in a [ConflictError]. Nothing was written.
	ErrConflict = store.ErrConflict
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

	// ErrCopies means that a purge is not complete, because files that are not the
	// store's may hold copies. The error's text names them.
	ErrCopies = collector.ErrCopies
	// ErrCollected means that GC has removed the version asked for, or may have.
	ErrCollected = store.ErrCollected
	// ErrFormat means that a store is in a format that this release does not know.
	ErrFormat   = store.ErrFormat
	ErrReadOnly = store.ErrReadOnly
	ErrClosed   = store.ErrClosed

	// ErrOwnLock means that a write would wait for a lock that its own goroutine holds. See [Holding].
	ErrOwnLock = store.ErrOwnLock

	// ErrBadRow marks the error of one row of a table, which is damaged or does not decode. Others may be read.
	ErrBadRow = errors.New("a row cannot be read")
	// ErrCommitted marks the error of a function given to [Tx.OnCommit]. The transaction has
	// committed, whatever else the error matches, and must not be repeated.
	ErrCommitted = errors.New("the transaction has committed")

	// ErrNoChange is for the function given to [DB.Update] to return, so that
	// nothing is written.
	ErrNoChange = errors.New("no change")
)

// markedError is an error that also matches a sentinel.
type markedError struct {
	error
	mark error
}

func (e markedError) Unwrap() []error { return []error{e.error, e.mark} }

// UnserializableError names the part of a value that cannot be stored, and why.
type UnserializableError = codec.UnserializableError

// DamageError names a file that does not hold what it should.
type DamageError = disk.DamageError

// NotFoundError names a key that has no value, in its fields Class and Key. Its field
// MovedTo is the key that it was renamed to, while that is remembered.
type NotFoundError = store.NotFoundError
