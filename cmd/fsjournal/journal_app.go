package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

// journalApp is what the journal's commands share.
type journalApp struct {
	*app
	options  journalfs.Options
	canStart bool // the command starts a journal in a class that has none
	create   bool // even if that looks like a typing slip
}

func (a *journalApp) addCreateFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&a.create, "create", false, "start a journal in a class whose name is close to another journal's")
}

// checkClass refuses a --class that holds no journal. A command that can start
// one is refused only where the name looks like a slip for another journal's.
func (a *journalApp) checkClass(ctx context.Context, db *persist.DB) error {
	class := a.options.Class
	if class == "" {
		return usagef("--class is empty")
	}
	if class == journalfs.DefaultClass || a.create {
		return nil
	}
	if exists, err := journalfs.Exists(ctx, db, class); err != nil || exists {
		return err
	}
	similar, err := similarJournal(ctx, db, class)
	missing := fmt.Errorf("the journal in class %q: %w", class, journalfs.ErrNotFound)
	switch {
	case err != nil:
		return err
	case a.canStart && similar == "":
		return nil
	case a.canStart:
		return adviceError{missing, fmt.Sprintf("did you mean %q? To start another journal, pass --create", similar)}
	case similar != "":
		return adviceError{missing, fmt.Sprintf("did you mean %q?", similar)}
	}
	return adviceError{missing, "'fsjournal ls' lists the classes"}
}

// similarJournal returns the class of a journal whose name is nearly the given
// one, or "". Names that differ only in their numbers are taken to be meant.
func similarJournal(ctx context.Context, db *persist.DB, class string) (string, error) {
	const digits = "0123456789"
	classes, err := db.Classes(ctx)
	if err != nil {
		return "", err
	}
	names := &cobra.Command{SuggestionsMinimumDistance: min(2, len(class)/3)}
	for _, other := range classes {
		if strings.Trim(other, digits) != strings.Trim(class, digits) {
			names.AddCommand(&cobra.Command{Use: other, Run: func(*cobra.Command, []string) {}})
		}
	}
	for _, other := range names.SuggestionsFor(class) {
		if exists, err := journalfs.Exists(ctx, db, other); err != nil || exists {
			return other, err
		}
	}
	return "", nil
}

// openJournal opens the journal until the command ends.
func (a *journalApp) openJournal(ctx context.Context, how access) (*journalfs.Journal, error) {
	db, err := a.open(how)
	if err != nil {
		return nil, err
	}
	if err := a.checkClass(ctx, db); err != nil {
		return nil, err
	}
	j, err := journalfs.Open(db, &a.options)
	if err == nil {
		a.atExit(j.Close)
	}
	return j, err
}

// with returns a command's function, which opens the journal and calls work.
func (a *journalApp) with(how access, work func(*cobra.Command, *journalfs.Journal, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		j, err := a.openJournal(cmd.Context(), how)
		if err == nil {
			err = work(cmd, j, args)
		}
		if errors.Is(err, journalfs.ErrInvalidArgument) {
			return usageError{err}
		}
		if gap, ok := errors.AsType[*journalfs.GapError](err); ok {
			return adviceError{err, "import the trim's archives and sync again, or do without them by 'fsjournal journal forget --gap " + gap.Peer + "'"}
		}
		if errors.Is(err, journalfs.ErrTrimmed) && cmd.Flags().Lookup("after") != nil {
			return adviceError{err, "to leave them out, pass --after with that position, or --since with a later time"}
		}
		if _, ok := errors.AsType[*journalfs.DamageError](err); ok {
			return adviceError{err, "fix that file in an editor, or restore it from a backup"}
		}
		return err
	}
}
