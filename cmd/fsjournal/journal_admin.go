package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

func (a *journalApp) eraseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "erase MEMBER",
		Short: "Remove a member from the journal for good",
		Long: `Remove a member's entries, and clear the object of entries that point at the member.
Importing them again does not bring them back. Backups, archives and earlier exports still hold them.

Projections' state in the store is deleted, and their next catch-up builds it again.
State that would need trimmed entries for that is kept, and the command fails and names it.
If the command is interrupted, run it again. It fails if a file that is not the journal's
own, such as an editor's backup, may still hold the member; it names that file and leaves it.`,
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
		if errors.Is(err, persist.ErrCopies) || errors.Is(err, journalfs.ErrStateKept) {
			return err // it says what to do
		}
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
		entries++
		if err != nil {
			return err
		}
	}
	return a.confirm(fmt.Sprintf("erase %s for good (entries: %d)?", escaped(member), entries), "nothing was erased")
}

func (a *journalApp) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "status",
		Short:   "Show the last position, and how far each projection and sync peer has come",
		Example: "  fsjournal journal status --json",
		RunE: a.with(reading, func(cmd *cobra.Command, j *journalfs.Journal, _ []string) error {
			status, err := j.Status(cmd.Context())
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(status)
			}
			summary := fmt.Sprintf("last position %d, entries %d", status.LastPosition, status.Entries)
			if status.TrimmedThrough > 0 {
				summary += fmt.Sprintf(", trimmed through position %d", status.TrimmedThrough)
			}
			a.line(summary)
			for _, p := range status.Peers {
				a.line(fmt.Sprintf("peer %s has read through position %d", p.Name, p.Position))
			}
			for _, gap := range status.Gaps {
				a.line(fmt.Sprintf("peer %s has trimmed entries that this journal lacks: %d", gap.Peer, gap.Entries))
			}
			a.printProjections(status.Projections)
			return nil
		}),
	}
}

func (a *app) printProjections(projections []journalfs.ProjectionStatus) {
	t := a.table("PROJECTION", ">POSITION", ">LAG", "UPDATED", "STATE")
	for _, p := range projections {
		t.row(p.Name, decimal(p.Position), decimal(p.Lag), p.UpdatedAt.Format(time.RFC3339), projectionState(p))
	}
	t.flush()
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
	var create bool
	cmd := &cobra.Command{
		Use:   "checkpoint NAME POSITION",
		Short: "Declare how far a projection has come",
		Long: `Declare that a projection has applied every entry up to a position.
This is for state kept outside the store, as after a move from an SQL table.
A projection that has never run needs --create.`,
		Example: "  fsjournal journal checkpoint search-index 120000 --create",
		RunE: a.with(changing, func(cmd *cobra.Command, j *journalfs.Journal, args []string) error {
			var position decimalFlag
			if err := position.Set(args[1]); err != nil {
				return usagef("checkpoint: POSITION is %q; %v", args[1], err)
			}
			if !create {
				if err := requireProjection(cmd.Context(), j, args[0], "; for one that has never run, pass --create"); err != nil {
					return err
				}
			}
			return j.SetCheckpoint(cmd.Context(), args[0], int64(position))
		}),
	}
	cmd.Flags().BoolVar(&create, "create", false, "accept the name of a projection that has never run")
	return cmd
}

func requireProjection(ctx context.Context, j *journalfs.Journal, name, moreAdvice string) error {
	status, err := j.Status(ctx)
	if err != nil || slices.ContainsFunc(status.Projections, func(p journalfs.ProjectionStatus) bool { return p.Name == name }) {
		return err
	}
	return adviceError{
		fmt.Errorf("projection %q: %w", name, journalfs.ErrNotFound),
		"'fsjournal journal status' lists the projections" + moreAdvice,
	}
}
