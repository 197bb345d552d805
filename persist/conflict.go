package persist

import (
	"errors"

	"github.com/fsjournal/fsjournal/internal/store"
)

// ConflictError names a key whose condition did not hold.
//
// For a unique index, Class is the table's class, a dot and the index's name. Key is the
// fields, and Current is the row that has them.
type ConflictError struct {
	Class, Key string
	Current    Version // the zero Version if the key is absent
}

func (e *ConflictError) Error() string {
	if e.Current.Ext == "" {
		return e.Class + "/" + e.Key + ": conflict: the key is absent"
	}
	if e.Current.Class != e.Class && e.Current.Class != "" {
		return e.Class + "/" + e.Key + ": conflict: " + e.Current.Class + "/" + e.Current.Key + " already has it"
	}
	return e.Class + "/" + e.Key + ": conflict: the key is at version " + e.Current.String()
}

// Unwrap returns [ErrConflict].
func (e *ConflictError) Unwrap() error { return ErrConflict }

// publicError turns the engine's conflict into a [ConflictError], and returns any other error as it is.
func publicError(failure error) error {
	conflict, ok := errors.AsType[*store.ConflictError](failure)
	if !ok {
		return failure
	}
	current := conflict.Current
	err := &ConflictError{Class: current.Class, Key: current.Name}
	if current.Live() {
		err.Current = editedVersion(current, conflict.Edited)
	}
	return err
}
