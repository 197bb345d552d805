package main

import (
	"fmt"

	"github.com/fsjournal/fsjournal/persist"
)

// usageError means that the command line itself is wrong.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// adviceError is an error with its own advice on what to do next.
type adviceError struct {
	error
	advice string
}

func (e adviceError) Unwrap() error { return e.error }

type noClassError string

func (e noClassError) Error() string {
	return fmt.Sprintf("there is no class %q; 'fsjournal ls' lists the classes", string(e))
}

func (noClassError) Unwrap() error { return persist.ErrNotFound }
