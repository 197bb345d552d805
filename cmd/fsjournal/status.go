package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

// Exit statuses.
const (
	exitFailed = 1 + iota
	exitUsage
	exitNotFound
	exitConflict
	exitDamage

	exitOutputClosed = 141 // as a shell reports SIGPIPE
)

// usageError means that the command line itself is wrong.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// outcomes gives each kind of error its exit status, and what to do next. The
// first that matches counts.
var outcomes = []struct {
	err    error
	status int
	advice string
}{
	{persist.ErrUnknownOutcome, exitFailed, "mend the cause, then read the key to see whether it was written"},
	{persist.ErrDamaged, exitDamage, "'fsjournal check' lists all damage, and what to do about it"},
	{persist.ErrConflict, exitConflict, ""},
	{journalfs.ErrIdempotencyConflict, exitConflict, "a different activity needs a key of its own"},
	{persist.ErrCollected, exitNotFound, "'fsjournal history' shows what is kept, and 'fsjournal retain' keeps more from now on"},
	{persist.ErrNotFound, exitNotFound, ""},
	{persist.ErrFormat, exitFailed, "use the release of fsjournal that wrote it, or a later one"},
	{fs.ErrPermission, exitFailed, "run it as the user who owns those files"},
}

// adviceError is an error with its own word on what to do next.
type adviceError struct {
	error
	advice string
}

func (e adviceError) Unwrap() error { return e.error }

// withHint adds the likely reason why a key was not found, if there is one.
func withHint(ctx context.Context, db *persist.DB, err error) error {
	missing, ok := errors.AsType[*persist.NotFoundError](err)
	if _, advised := errors.AsType[adviceError](err); !ok || advised {
		return err
	}
	if noClass, ok := errors.AsType[noClassError](requireClass(ctx, db, missing.Class)); ok {
		return adviceError{err, noClass.Error()}
	}
	for _, searchErr := range db.Search(ctx, persist.Query{Class: missing.Class, Prefix: missing.Key + "/", Limit: 1}) {
		if searchErr == nil {
			return adviceError{err, "that is a folder; 'fsjournal ls' lists its keys, and rm and mv take it with --recursive"}
		}
	}
	return err
}

// report prints a command's error, and returns the exit status.
func (a *app) report(cmd *cobra.Command, err error) int {
	if err == nil {
		return 0
	}
	name := strings.TrimPrefix(strings.TrimPrefix(cmd.CommandPath(), "fsjournal"), " ")
	if _, ok := errors.AsType[usageError](err); ok {
		if strings.HasPrefix(err.Error(), "unknown shorthand flag") {
			err = fmt.Errorf("%w; put -- before a key or value that starts with a dash", err)
		}
		a.messageLines(err.Error(), fmt.Sprintf("see '%s --help'", cmd.CommandPath()))
		return exitUsage
	}
	if errors.Is(err, context.Canceled) {
		if errors.Is(context.Cause(a.ctx), errOutputClosed) {
			return exitOutputClosed
		}
		a.message("%s: interrupted; what it had finished is kept", name)
		return exitFailed
	}
	status, advice := exitFailed, ""
	for _, outcome := range outcomes {
		if errors.Is(err, outcome.err) {
			status, advice = outcome.status, outcome.advice
			break
		}
	}
	if own, ok := errors.AsType[adviceError](err); ok {
		advice = own.advice
	} else if vfs.IsFull(err) {
		advice = "free some space; 'fsjournal rm' and 'fsjournal gc' work on a full disk"
	}
	separator := ": "
	if aboutKey(err) {
		separator = " " // as in "get orders/B99: not found"
	}
	a.messageLines(name+separator+err.Error(), advice)
	return status
}

// aboutKey reports whether an error's text starts with its class and key.
func aboutKey(err error) bool {
	if e, ok := errors.AsType[*persist.NotFoundError](err); ok {
		return strings.HasPrefix(err.Error(), e.Error())
	}
	e, ok := errors.AsType[*persist.ConflictError](err)
	return ok && strings.HasPrefix(err.Error(), e.Error())
}

func (a *app) messageLines(texts ...string) {
	for line := range strings.Lines(strings.Join(texts, "\n")) {
		line = strings.TrimSpace(line)
		if line != "" {
			a.message("%s", line)
		}
	}
}

// takes checks the number of arguments against the names in a command's Use.
// Those in brackets may be left out.
func takes(cmd *cobra.Command, args []string) error {
	names := strings.Fields(cmd.Use)[1:]
	switch {
	case len(args) > len(names):
		return fmt.Errorf("%s: %q is one argument too many; quote text that has spaces", cmd.Name(), args[len(names)])
	case len(args) < len(names) && !strings.HasPrefix(names[len(args)], "["):
		return fmt.Errorf("%s: %s is missing; usage: %s", cmd.Name(), names[len(args)], strings.TrimSuffix(cmd.UseLine(), " [flags]"))
	}
	return nil
}
