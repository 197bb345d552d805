package main

import (
	"context"
	"errors"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/journalfs"
)

func init() { commands = append(commands, (*app).journalCommand) }

// journalApp is what the journal's commands share.
type journalApp struct {
	*app
	options  journalfs.Options
	canStart bool // the command starts a journal in a class that has none
	create   bool // even if that looks like a typing slip
}

func (a *app) journalCommand() *cobra.Command {
	j := &journalApp{app: a}
	cmd := &cobra.Command{
		Use:     "journal",
		Short:   "Record, list and total what members do",
		GroupID: groupJournal,
		Example: `  fsjournal journal record order:193:paid member:44 order.paid --quantity 42
  fsjournal journal import activity.csv
  fsjournal journal list --member member:44 --reverse --limit 10
  fsjournal journal totals --by day`,
		SuggestionsMinimumDistance: 2,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cmd.Help()
			}
			if similar := cmd.SuggestionsFor(args[0]); len(similar) > 0 {
				return usagef("journal: there is no command %q; did you mean %s?", args[0], similar[0])
			}
			return usagef("journal: there is no command %q", args[0])
		},
	}
	cmd.PersistentFlags().StringVar(&j.options.Class, "class", defaultJournal, "the `class` that holds the journal")
	cmd.AddCommand(j.recordCommand(), j.cancelCommand(), j.importCommand(), j.listCommand(), j.totalsCommand(),
		j.exportCommand(), j.eraseCommand(), j.statusCommand(), j.checkpointCommand())
	for _, sub := range cmd.Commands() {
		sub.Args = takes
		if sub.Name() != "import" {
			sub.ValidArgsFunction = cobra.NoFileCompletions
		}
	}
	return cmd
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

// with makes a command of work on the open journal.
func (a *journalApp) with(how access, work func(*cobra.Command, *journalfs.Journal, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		j, err := a.openJournal(cmd.Context(), how)
		if err == nil {
			err = work(cmd, j, args)
		}
		if errors.Is(err, journalfs.ErrInvalidArgument) {
			return usageError{err}
		}
		if _, ok := errors.AsType[*journalfs.DamageError](err); ok {
			return adviceError{err, "mend that file in an editor, or restore it from a backup"}
		}
		return err
	}
}

// decimalFlag is a whole number in which a leading zero does not mean octal.
type decimalFlag int64

func (*decimalFlag) Type() string     { return "number" }
func (f *decimalFlag) String() string { return decimal(int64(*f)) }

func (f *decimalFlag) Set(text string) error {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return errors.New("write a whole number in plain digits")
	}
	*f = decimalFlag(n)
	return nil
}

func decimal(n int64) string { return strconv.FormatInt(n, 10) }
