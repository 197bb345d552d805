package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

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

// outcomes gives each kind of error its exit status, and what to do next. The
// first that matches counts.
var outcomes = []struct {
	err    error
	status int
	advice string
}{
	{persist.ErrUnknownOutcome, exitFailed, "fix the cause, then read the key to see whether it was written"},
	{persist.ErrDamaged, exitDamage, "'fsjournal check' lists all damage, and what to do about it"},
	{persist.ErrConflict, exitConflict, ""},
	{journalfs.ErrIdempotencyConflict, exitConflict, "a different activity needs a key of its own"},
	{persist.ErrCollected, exitNotFound, "'fsjournal history' shows what is kept, and 'fsjournal retain' keeps more from now on"},
	{persist.ErrNotFound, exitNotFound, ""},
	{persist.ErrFormat, exitFailed, "use the release of fsjournal that wrote it, or a later one"},
	{fs.ErrPermission, exitFailed, "run it as the user who owns those files"},
}

// report prints a command's error, and returns the exit status.
func (a *app) report(cmd *cobra.Command, err error) int {
	if err == nil {
		return 0
	} else if errors.Is(err, errAnswerIsNo) {
		return exitFailed
	}
	name := strings.TrimPrefix(strings.TrimPrefix(cmd.CommandPath(), "fsjournal"), " ")
	if usage, ok := errors.AsType[usageError](err); ok {
		if unknown, ok := errors.AsType[*pflag.NotExistError](usage.error); ok && unknown.GetSpecifiedShortnames() != "" {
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
		advice = "free some space on that disk; if it is the store's, 'fsjournal rm' and 'fsjournal gc' still work"
	}
	separator := ": "
	if aboutKey(err) {
		separator = " " // as in "get orders/B99: not found"
	}
	a.messageLines(name+separator+err.Error(), advice)
	return status
}

// aboutKey reports whether an error's message starts with its class and key.
func aboutKey(err error) bool {
	switch e := err.(type) { //nolint:errorlint // other wrappers put their own text first
	case *persist.NotFoundError, *persist.ConflictError:
		return true
	case adviceError:
		return aboutKey(e.error)
	case interface{ Unwrap() []error }:
		return aboutKey(e.Unwrap()[0])
	}
	return false
}

func (a *app) messageLines(texts ...string) {
	for line := range strings.Lines(strings.Join(texts, "\n")) {
		line = strings.TrimSpace(line)
		if line != "" {
			a.message("%s", line)
		}
	}
}
