package main

import (
	"errors"
	"fmt"

	"github.com/fsjournal/fsjournal/persist"
)

// errAnswerIsNo gives status 1 without a message: grep has found nothing, or diff a difference.
var errAnswerIsNo = errors.New("the answer is no")

// failures counts the items that a command has reported and gone past.
type failures struct {
	count int
	first error
}

func (f *failures) add(a *app, err error) {
	a.messageAfterOutput("%v", err)
	f.count++
	if f.first == nil {
		f.first = err
	}
}

// summary returns nil, or an error that has the exit status of the first failure.
func (f *failures) summary(noun, outcome string) error {
	if f.count == 0 {
		return nil
	}
	return summaryError{counted(f.count, noun) + " " + outcome, f.first}
}

type summaryError struct {
	text  string
	cause error
}

func (e summaryError) Error() string { return e.text }

func (e summaryError) Unwrap() error { return e.cause }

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
