package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/journalfs"
)

func (a *journalApp) trimCommand() *cobra.Command {
	var opts journalfs.TrimOptions
	var before timeFlag
	var yes bool
	cmd := &cobra.Command{
		Use:   "trim",
		Short: "Drop the oldest entries, to free disk space",
		Long: `Drop the oldest entries, to free disk space. It works on a full disk. If it is interrupted, run it again.

A trimmed activity still counts as a duplicate, but cannot be listed, totalled or cancelled.
It refuses to drop entries that a projection or a sync peer still lacks, or that a projection
would need to build its state again after an erasure.`,
		Example: `  fsjournal journal trim --before 2027-01-01 --archive /mnt/usb/2026.jsonl
  fsjournal journal trim --through 120000 --yes`,
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("archive") && opts.Archive == "" {
				return errors.New("--archive is empty")
			}
			if opts.Archive == "-" {
				return errors.New("--archive needs a file, which is flushed before any entry is dropped")
			}
			return nil
		},
		RunE: a.with(changing, func(cmd *cobra.Command, j *journalfs.Journal, _ []string) error {
			opts.Before = before.Time
			trimmed, err := a.trim(cmd.Context(), j, opts, yes)
			if errors.Is(err, journalfs.ErrStillNeeded) {
				return adviceError{err, "catch up or sync first, retire a peer with 'fsjournal journal forget' or a projection with 'fsjournal journal projection drop', or pass --force"}
			}
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(trimmed)
			}
			text := fmt.Sprintf("%d trimmed, through position %d", trimmed.Entries, trimmed.Through)
			if opts.DryRun {
				text += " (dry run: nothing was written)"
			}
			a.line(text)
			return nil
		}),
	}
	flags := cmd.Flags()
	flags.Var(&before, "before", "up to the first entry that happened at or after this time")
	flags.Var((*decimalFlag)(&opts.Through), "through", "up to and including this position")
	flags.StringVar(&opts.Archive, "archive", "", "first write the entries to this new `file`, as JSON Lines")
	flags.BoolVar(&opts.Force, "force", false, "also drop what a projection or a peer still lacks")
	flags.BoolVar(&opts.DryRun, "dry-run", false, "check and count, but write nothing")
	flags.BoolVarP(&yes, "yes", "y", false, "do not ask")
	cmd.MarkFlagsOneRequired("before", "through")
	cmd.MarkFlagsMutuallyExclusive("before", "through")
	return cmd
}

// trim asks unless told not to, and then drops no more than it has asked about.
func (a *journalApp) trim(ctx context.Context, j *journalfs.Journal, opts journalfs.TrimOptions, yes bool) (journalfs.Trimmed, error) {
	if yes || opts.DryRun {
		return j.Trim(ctx, opts)
	}
	dryRun := opts
	dryRun.DryRun = true
	plan, err := j.Trim(ctx, dryRun)
	if err != nil || plan.Through == 0 {
		return plan, err
	}
	if plan.Entries > 0 {
		status, err := j.Status(ctx)
		if err != nil {
			return plan, err
		}
		if len(status.Projections) > 0 && opts.Archive == "" {
			a.message("without an --archive, the projections can never be built from these entries again, as an erasure requires")
		}
		question := fmt.Sprintf("trim the journal through position %d for good (entries: %d)?", plan.Through, plan.Entries)
		if err := a.confirm(question, "nothing was trimmed"); err != nil {
			return plan, err
		}
	}
	opts.Before, opts.Through = time.Time{}, plan.Through
	return j.Trim(ctx, opts)
}

func (a *journalApp) forgetCommand() *cobra.Command {
	var gap bool
	cmd := &cobra.Command{
		Use:     "forget NAME",
		Short:   "Stop keeping entries for a sync peer that is retired",
		Long:    "Stop keeping entries for a sync peer that is retired. 'fsjournal journal status' lists the peers.",
		Example: "  fsjournal journal forget PEER",
		RunE: a.with(changing, func(cmd *cobra.Command, j *journalfs.Journal, args []string) error {
			if gap {
				return j.ForgetGap(cmd.Context(), args[0])
			}
			return j.ForgetPeer(cmd.Context(), args[0])
		}),
	}
	cmd.Flags().BoolVar(&gap, "gap", false, "keep the peer, and do without the entries that it has trimmed")
	return cmd
}

// afterTrim returns the position through which the journal is trimmed, and says so if a filter starts before that.
func (a *journalApp) afterTrim(ctx context.Context, j *journalfs.Journal, f journalfs.Filter) (int64, error) {
	through, err := j.TrimmedThrough(ctx)
	if through > 0 && f.After == 0 {
		a.message("the entries through position %d were trimmed", through)
	}
	return through, err
}
