package segment

import (
	"errors"
	"fmt"

	"github.com/fsjournal/fsjournal/persist"
)

// DamageError says where a file of the journal is unreadable or missing.
type DamageError struct {
	File   string
	Line   int
	Field  string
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

// Damaged returns a [DamageError].
func Damaged(file, format string, args ...any) error {
	return &DamageError{File: file, Reason: fmt.Sprintf(format, args...)}
}

// StaleError means that a file changed after the view was made. [Store.WithView] reloads, and reports the cause
// only if reloading does not help.
type StaleError struct {
	Cause    error
	progress bool // the next try will differ even if the files do not
}

func (e *StaleError) Error() string { return e.Cause.Error() }

func (e *StaleError) Unwrap() error { return e.Cause }

func isNotFound(err error) bool { return errors.Is(err, persist.ErrNotFound) }

// ErrStop ends a scan early.
var ErrStop = errors.New("enough entries")
