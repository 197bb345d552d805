// Command fsjournal reads and writes a store and its activity journal, also while an application has
// the store open. It may be interrupted or killed at any point, and keeps what it had finished.
//
// Data goes to standard output and messages to standard error. The exit status
// is 0 done, 1 failed, 2 usage, 3 not found, 4 conflict, 5 damage found. As with their
// namesakes, 1 from grep and diff is an answer, and their failures give 2.
package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/internal/retry"
)

func main() { os.Exit(run(os.Args[1:])) }

func run(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the process at once

	a := newApp(ctx, args)
	defer a.cancel(nil)
	retry.OnLongWait(a.sayWaiting)
	root := a.rootCommand()
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(a.ctx)
	if err != nil && !a.started {
		err = usageError{err}
	}
	// Report the two errors separately, so that an interrupt or a missing key cannot hide a failure to
	// close.
	finishErr := a.finish()
	status := a.report(cmd, err)
	status = cmp.Or(a.report(cmd, finishErr), status)
	if a.answers && status == exitFailed && (finishErr != nil || !errors.Is(err, errAnswerIsNo)) {
		return exitUsage
	}
	return status
}

// commands lists the root's subcommands. Each file adds its own in init.
var commands []func(*app) *cobra.Command

// register adds commands to one of the groups that help shows.
func register(group string, constructors ...func(*app) *cobra.Command) {
	for _, construct := range constructors {
		commands = append(commands, func(a *app) *cobra.Command {
			cmd := construct(a)
			cmd.GroupID = group
			if cmd.ValidArgsFunction == nil {
				cmd.ValidArgsFunction = a.completion(cmd)
			}
			if cmd.Args == nil {
				cmd.Args = takes
			}
			return cmd
		})
	}
}

// withSubcommands makes a command one that only has others below it.
func withSubcommands(cmd *cobra.Command) *cobra.Command {
	cmd.Args, cmd.SuggestionsMinimumDistance, cmd.ValidArgsFunction = cobra.ArbitraryArgs, 2, cobra.NoFileCompletions
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		if similar := cmd.SuggestionsFor(args[0]); len(similar) > 0 {
			return usagef("%s: there is no command %q; did you mean %s?", cmd.Name(), args[0], similar[0])
		}
		return usagef("%s: there is no command %q", cmd.Name(), args[0])
	}
	return cmd
}

// The groups that help shows commands in.
const (
	groupKeys       = "keys"
	groupJournal    = "journal"
	groupOperations = "operations"
)

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "fsjournal",
		Short: "A durable key-value store and activity journal in plain files",
		Example: `  export FSJOURNAL_DIR=./data
  fsjournal put pages FrontPage "Hello"
  fsjournal get pages FrontPage
  fsjournal journal record order:193:paid member:44 order.paid --quantity 42
  fsjournal journal totals --by verb`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().StringVar(&a.dir, "dir", "", "the store's `directory` (default $FSJOURNAL_DIR)")
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print one JSON object a line")
	cobra.CheckErr(root.MarkPersistentFlagDirname("dir"))
	root.AddGroup(
		&cobra.Group{ID: groupKeys, Title: "Keys:"},
		&cobra.Group{ID: groupJournal, Title: "Journal:"},
		&cobra.Group{ID: groupOperations, Title: "Operations:"},
	)
	for _, command := range commands {
		root.AddCommand(command(a))
	}
	a.checkBeforeWork(root)
	return root
}

// checkBeforeWork adds the checks that every command must pass. It then sets a.started, so that any
// earlier error counts as a usage error.
func (a *app) checkBeforeWork(cmd *cobra.Command) {
	if work := cmd.RunE; work != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			if err := cmp.Or(refuseRepeats(cmd, a.args), refuseEmpty(cmd)); err != nil {
				return err
			}
			a.started, a.class = true, classArgument(cmd, args)
			return work(cmd, args)
		}
	}
	for _, sub := range cmd.Commands() {
		a.checkBeforeWork(sub)
	}
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
