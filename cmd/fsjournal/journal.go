package main

import (
	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/journalfs"
)

func init() { commands = append(commands, (*app).journalCommand) }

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
	}
	cmd.PersistentFlags().StringVar(&j.options.Class, "class", journalfs.DefaultClass, "the `class` that holds the journal")
	cmd.AddCommand(j.recordCommand(), j.cancelCommand(), j.importCommand(), j.listCommand(), j.totalsCommand(),
		j.exportCommand(), j.eraseCommand(), j.trimCommand(), j.statusCommand(), j.checkpointCommand(), j.forgetCommand())
	for _, sub := range cmd.Commands() {
		sub.Args = takes
		if sub.Name() != "import" {
			sub.ValidArgsFunction = cobra.NoFileCompletions
		}
	}
	cmd.AddCommand(j.projectionCommand())
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("class", func(cmd *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		return a.completeWith(classesWhere(journalfs.Exists))(cmd, nil, typed)
	}))
	return withSubcommands(cmd)
}
