package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

func (a *journalApp) projectionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "projection",
		Aliases: []string{"projections"},
		Short:   "Show, rebuild and drop projections",
		Example: "  fsjournal journal projection list\n  fsjournal journal projection show balances member:44",
	}
	cmd.AddCommand(a.projectionShowCommand(), a.projectionRebuildCommand(), a.projectionDropCommand())
	for _, sub := range cmd.Commands() {
		sub.Args, sub.ValidArgsFunction = takes, a.completeWith(a.projectionNames)
	}
	cmd.AddCommand(a.projectionListCommand())
	return withSubcommands(cmd)
}

func (a *journalApp) projectionNames(ctx context.Context, db *persist.DB, _ []string, _ string) (names []string) {
	j, err := journalfs.Open(db, &a.options)
	if err != nil {
		return nil
	}
	a.atExit(j.Close)
	status, _ := j.Status(ctx)
	for _, p := range status.Projections {
		names = append(names, p.Name)
	}
	return names
}

// withProjection is with for a command whose first argument names a projection that has run.
func (a *journalApp) withProjection(how access, work func(context.Context, *journalfs.Journal, []string) error) func(*cobra.Command, []string) error {
	return a.with(how, func(cmd *cobra.Command, j *journalfs.Journal, args []string) error {
		if err := requireProjection(cmd.Context(), j, args[0], ""); err != nil {
			return err
		}
		return work(cmd.Context(), j, args)
	})
}

func (a *journalApp) projectionListCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "list",
		Aliases:           []string{"ls"},
		Short:             "List the projections, and how far each has come",
		Example:           "  fsjournal journal projection list",
		Args:              takes,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.with(reading, func(cmd *cobra.Command, j *journalfs.Journal, _ []string) error {
			status, err := j.Status(cmd.Context())
			if !a.json {
				a.printProjections(status.Projections)
				return err
			}
			for _, p := range status.Projections {
				err = errors.Join(err, a.printJSON(p))
			}
			return err
		}),
	}
}

func (a *journalApp) projectionShowCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "show NAME [PREFIX]",
		Short:   "Print a projection's state",
		Long:    "Print the keys and values of a projection's state, as they were at one moment.",
		Example: "  fsjournal journal projection show balances member:4",
		RunE: a.withProjection(reading, func(ctx context.Context, j *journalfs.Journal, args []string) error {
			state, err := j.ListState(ctx, args[0], arg(args, 1))
			if errors.Is(err, journalfs.ErrNeedsRebuild) {
				return adviceError{err, "the program that runs it builds it again"}
			} else if err != nil {
				return err
			}
			t := a.table("KEY", "VALUE")
			defer t.flush()
			for _, key := range slices.Sorted(maps.Keys(state)) {
				if !a.json {
					t.row(key, a.textCell(string(state[key])))
				} else if err := a.printJSON(struct {
					Key   string          `json:"key"`
					Value json.RawMessage `json:"value"`
				}{key, state[key]}); err != nil {
					return fmt.Errorf("the key %q: %w", key, err)
				}
			}
			return nil
		}),
	}
}

func (a *journalApp) projectionRebuildCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rebuild NAME",
		Short: "Have a projection rebuilt when its program next runs it",
		Long: `Mark a projection, so that its program rebuilds it from the first entry when it next runs it.
Its state stays readable until then. What it does outside the store, such as sending mail, happens again.`,
		Example: "  fsjournal journal projection rebuild balances",
	}
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask")
	cmd.RunE = a.withProjection(changing, func(ctx context.Context, j *journalfs.Journal, args []string) error {
		if !*yes {
			question := fmt.Sprintf("have %s apply every entry again, and repeat what it does outside the store?", escaped(args[0]))
			if err := a.confirm(question, "nothing was marked"); err != nil {
				return err
			}
		}
		err := j.MarkForRebuild(ctx, args[0])
		if errors.Is(err, journalfs.ErrTrimmed) {
			return adviceError{err, "nothing was marked; import the trim's archives, or run the projection with SkipTrimmed first"}
		} else if err != nil {
			return err
		}
		return a.printEither(map[string]string{"marked": args[0]}, "%s is rebuilt when its program next runs it", args[0])
	})
	return cmd
}

func (a *journalApp) projectionDropCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drop NAME",
		Short: "Delete a retired projection's state and checkpoint",
		Long: `Delete a retired projection's state and checkpoint, so that it takes no space and holds up no trim.
A program that still runs it starts from the first entry. If the command is interrupted, run it again.`,
		Example: "  fsjournal journal projection drop old-balances",
	}
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask")
	cmd.RunE = a.withProjection(changing, func(ctx context.Context, j *journalfs.Journal, args []string) error {
		if !*yes {
			if err := a.confirmDrop(ctx, j, args[0]); err != nil {
				return err
			}
		}
		if err := j.ForgetProjection(ctx, args[0]); err != nil {
			return err
		}
		return a.printEither(map[string]string{"dropped": args[0]}, "dropped %s", args[0])
	})
	return cmd
}

func (a *journalApp) confirmDrop(ctx context.Context, j *journalfs.Journal, name string) error {
	trimmed, err := j.TrimmedThrough(ctx)
	if err != nil {
		return err
	}
	if trimmed > 0 {
		a.message("the journal is trimmed, so the state can be built again only from the entries after position %d", trimmed)
	}
	return a.confirm(fmt.Sprintf("delete the state and checkpoint of %s?", escaped(name)), "nothing was dropped")
}
