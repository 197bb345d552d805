package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/gc"
	"github.com/fsjournal/fsjournal/persist"
)

func init() { register(groupOperations, gcCommand, statsCommand) }

func gcCommand(a *app) *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:     "gc",
		Short:   "Remove the versions that retention gives up",
		Long:    "Remove the versions that retention gives up. No other command does; a running\napplication does it by itself.",
		Example: "  fsjournal gc --dry-run\n  fsjournal gc",
		RunE: func(cmd *cobra.Command, args []string) error {
			if dryRun {
				return a.withStore(reading, a.dryRunGC)(cmd, args)
			}
			return a.withStore(changing, a.runGC)(cmd, args)
		},
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only count them")
	return cmd
}

func (a *app) runGC(ctx context.Context, db *persist.DB, _ []string) error {
	report, err := db.GC(ctx)
	if err != nil {
		return err
	}
	return a.printReport("removed", report)
}

func (a *app) dryRunGC(ctx context.Context, db *persist.DB, _ []string) error {
	stats, err := db.Stats(ctx)
	if err != nil {
		return err
	}
	var report gc.Report
	for _, class := range stats {
		report.Versions += class.Garbage
		report.Bytes += class.GarbageBytes
	}
	return a.printReport("would remove", report)
}

func (a *app) printReport(verb string, r gc.Report) error {
	parts := []string{fmt.Sprintf("%s %s (%s)", verb, counted(r.Versions, "version"), counted(r.Bytes, "byte"))}
	if r.Aside > 0 {
		parts = append(parts, fmt.Sprintf("kept %d of them in .fsjournal/aside, as a person may have edited them", r.Aside))
	}
	if r.Leftovers > 0 {
		parts = append(parts, "cleared "+counted(r.Leftovers, "leftover file"))
	}
	if r.Skipped > 0 {
		parts = append(parts, counted(r.Skipped, "key")+" in use, or changed by hand in the last minute, must wait")
	}
	return a.printEither(map[string]int64{"versions": int64(r.Versions), "bytes": r.Bytes, "aside": int64(r.Aside), "leftovers": int64(r.Leftovers), "skipped": int64(r.Skipped)},
		"%s", strings.Join(parts, "; "))
}
