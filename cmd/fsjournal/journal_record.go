package main

import (
	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/journalfs"
)

func (a *journalApp) recordCommand() *cobra.Command {
	activity := journalfs.Activity{Quantity: 1, Context: journalfs.Context{}}
	var at timeFlag
	var anyAge bool
	cmd := &cobra.Command{
		Use:   "record KEY MEMBER VERB",
		Short: "Record an activity, once",
		Long: `Record an activity and print its position. The same key again records nothing, so a retry is safe.

A context value is a number or a boolean if it is written as one, and otherwise text.
Put it in double quotes to make it text in any case.`,
		Example: `  fsjournal journal record order:193:paid member:44 order.paid --object order:193 --quantity 42
  fsjournal journal record signup:44 member:44 member.joined --context invited=true --context 'zip="10115"'`,
		PreRun: func(*cobra.Command, []string) {
			a.canStart = true
			if anyAge {
				a.options.MaxAge = -1
			}
		},
		RunE: a.with(creating, func(cmd *cobra.Command, j *journalfs.Journal, args []string) error {
			activity.Key, activity.Member, activity.Verb, activity.OccurredAt = args[0], args[1], args[2], at.Time
			return a.printAppended(j.Record(cmd.Context(), activity))
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&activity.Object, "object", "", "what it was done to, as `kind:identifier`")
	flags.Var((*decimalFlag)(&activity.Quantity), "quantity", "how much, from 1 to 1000000000")
	flags.Var(contextFlag(activity.Context), "context", "a detail; may be repeated")
	flags.Var(&at, "at", "when it happened (default now)")
	flags.BoolVar(&anyAge, "any-age", false, "accept a time more than 30 days ago")
	a.addCreateFlag(cmd)
	return cmd
}

func (a *journalApp) cancelCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "cancel KEY",
		Short:   "Take an activity back, so that totals leave it out",
		Example: "  fsjournal journal cancel order:193:paid",
		RunE: a.with(changing, func(cmd *cobra.Command, j *journalfs.Journal, args []string) error {
			return a.printAppended(j.Cancel(cmd.Context(), args[0]))
		}),
	}
}

func (a *journalApp) printAppended(e journalfs.Appended, err error) error {
	switch {
	case err != nil:
		return err
	case a.json:
		return a.printJSON(e)
	case e.Position == 0:
		a.message("%s was already %s, and has been trimmed", e.Key, e.Kind)
	case !e.New && e.Kind == journalfs.Recorded && e.Cancelled:
		a.message("%s was already recorded, and has been cancelled", e.Key)
	case !e.New:
		a.message("%s was already %s", e.Key, e.Kind)
	}
	a.line(decimal(e.Position))
	return nil
}
