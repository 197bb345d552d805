package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/journalfs"
)

func (a *journalApp) eraseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "erase MEMBER",
		Short: "Remove a member from the journal for good",
		Long: `Remove a member's entries, and clear the object of entries that point at the member.
Importing them again does not bring them back. Backups and exports still hold them.

Projections' state in the store is deleted, and their next catch-up builds it again.
If the command is interrupted, run it again.`,
		Example: "  fsjournal journal erase member:44",
	}
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask")
	cmd.RunE = a.with(changing, func(cmd *cobra.Command, j *journalfs.Journal, args []string) error {
		if !*yes {
			if err := a.confirmErasure(cmd.Context(), j, args[0]); err != nil {
				return err
			}
		}
		erased, err := j.Erase(cmd.Context(), args[0])
		if err != nil {
			return adviceError{err, "run it again to finish"}
		}
		if a.json {
			return a.printJSON(map[string]int64{"removed": erased.Removed, "cleared": erased.Cleared})
		}
		a.line(fmt.Sprintf("%d removed, %d cleared", erased.Removed, erased.Cleared))
		return nil
	})
	return cmd
}

func (a *journalApp) confirmErasure(ctx context.Context, j *journalfs.Journal, member string) error {
	if member == "" {
		return usagef("erase: MEMBER is empty")
	}
	entries := 0
	for _, err := range j.Read(ctx, journalfs.Filter{Member: member}) {
		if entries++; err != nil {
			return err
		}
	}
	fmt.Fprintf(os.Stderr, "fsjournal: erase %s for good (entries: %d)? [y/N] ", escaped(member), entries)
	answer, err := bufio.NewReader(io.LimitReader(a.in, 100)).ReadString('\n')
	if err != nil || !isTerminal(os.Stdin) {
		fmt.Fprintln(os.Stderr)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return adviceError{errors.New("nothing was erased"), "answer y, or pass --yes"}
	}
	return nil
}

func (a *journalApp) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "status",
		Short:   "Show the last position, and how far each projection has come",
		Example: "  fsjournal journal status --json",
		RunE: a.with(reading, func(cmd *cobra.Command, j *journalfs.Journal, _ []string) error {
			status, err := j.Status(cmd.Context())
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(status)
			}
			a.line(fmt.Sprintf("last position %d, entries %d", status.LastPosition, status.Entries))
			t := a.table("PROJECTION", ">POSITION", ">LAG", "UPDATED", "STATE")
			for _, p := range status.Projections {
				t.row(p.Name, decimal(p.Position), decimal(p.Lag), p.UpdatedAt.Format(time.RFC3339), projectionState(p))
			}
			t.flush()
			return nil
		}),
	}
}

func projectionState(p journalfs.ProjectionStatus) string {
	switch {
	case p.NeedsRebuild:
		return "needs rebuild"
	case p.Rebuilding:
		return "rebuilding"
	case p.Lag > 0:
		return "behind"
	}
	return "current"
}

func (a *journalApp) checkpointCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "checkpoint NAME POSITION",
		Short: "Declare how far a projection has come",
		Long: `Declare that a projection has applied every entry up to a position.
This is for state kept outside the store, as after a move from an SQL table.`,
		Example: "  fsjournal journal checkpoint search-index 120000",
		RunE: a.with(changing, func(cmd *cobra.Command, j *journalfs.Journal, args []string) error {
			var position decimalFlag
			if err := position.Set(args[1]); err != nil {
				return usagef("checkpoint: POSITION is %q; %v", args[1], err)
			}
			return j.SetCheckpoint(cmd.Context(), args[0], int64(position))
		}),
	}
}
