package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/journalfs"
)

func (a *journalApp) listCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List entries in the order they were recorded",
		Example: `  fsjournal journal list --member member:44 --reverse --limit 10
  fsjournal journal list --verb 'order.*' --since 2027-01-01 --json
  fsjournal journal list --after 1200 --follow`,
	}
	filter := filterFlags(cmd, "entries")
	follow := cmd.Flags().BoolP("follow", "f", false, "go on as entries arrive, until Ctrl-C")
	cmd.MarkFlagsMutuallyExclusive("follow", "reverse")
	cmd.RunE = a.with(reading, func(cmd *cobra.Command, j *journalfs.Journal, _ []string) error {
		f, zone := filter(), zoneOf(cmd)
		trimmed, err := a.afterTrim(cmd.Context(), j, f)
		if err != nil {
			return err
		}
		f.After = cmp.Or(f.After, trimmed)
		t := a.table(">POSITION", "OCCURRED", "KIND", "MEMBER", "VERB", "OBJECT", ">QUANTITY", "KEY", "CONTEXT")
		defer t.flush()
		entries := j.Read(cmd.Context(), f)
		if *follow {
			entries = a.following(cmd.Context(), j, f, t)
		}
		if a.json {
			return journalfs.Export(a.out, entries, journalfs.JSONLines)
		}
		for e, err := range entries {
			if err != nil {
				return err
			}
			t.row(decimal(e.Position), e.OccurredAt.In(zone).Format(time.RFC3339), string(e.Kind), e.Member, e.Verb, e.Object,
				decimal(e.Quantity), e.Key, contextText(e.Context))
		}
		return nil
	})
	return cmd
}

// following is Follow for a screen or a pipe. It prints the entries that are
// there in bulk and later ones as they come, and takes Ctrl-C for the end.
func (a *journalApp) following(ctx context.Context, j *journalfs.Journal, f journalfs.Filter, t *table) iter.Seq2[journalfs.Entry, error] {
	return func(yield func(journalfs.Entry, error) bool) {
		var backlogEnd int64
		newest := f
		newest.Reverse, newest.Limit = true, 1
		for e, err := range j.Read(ctx, newest) {
			if err != nil {
				yield(e, err)
				return
			}
			backlogEnd = e.Position
		}
		for e, err := range j.Follow(ctx, f) {
			if errors.Is(err, context.Canceled) || !yield(e, err) {
				return
			}
			if e.Position < backlogEnd {
				continue
			}
			t.flush()
			if a.out.Flush() != nil {
				return // finish reports it
			}
		}
	}
}

func (a *journalApp) exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Write entries as JSON Lines or CSV, ready to import",
		Long: `Write entries as JSON Lines or CSV, ready to import.

Rows of digests come first, if the journal has had an erasure or a trim, so that an import undoes neither.
They are left out with --member or --object.`,
		Example: `  fsjournal journal export > activity.jsonl
  fsjournal journal export --csv --member member:44 > member-44.csv`,
	}
	filter := filterFlags(cmd, "entries")
	csv := cmd.Flags().Bool("csv", false, "write CSV")
	cmd.RunE = a.with(reading, func(cmd *cobra.Command, j *journalfs.Journal, _ []string) error {
		format := journalfs.JSONLines
		if *csv {
			format = journalfs.CSV
		}
		if *csv && a.json {
			return usagef("choose either --csv or --json")
		}
		if _, err := a.afterTrim(cmd.Context(), j, filter()); err != nil {
			return err
		}
		if a.terminal {
			return j.Export(cmd.Context(), lineWriter{a.app}, filter(), format)
		}
		update, done := a.progress("exporting")
		defer done()
		return j.Export(cmd.Context(), io.MultiWriter(a.out, &meter{update: update, total: -1}), filter(), format)
	})
	return cmd
}

// lineWriter prints each write as one line of stored text.
type lineWriter struct{ app *app }

func (w lineWriter) Write(p []byte) (int, error) {
	w.app.line(strings.TrimSuffix(string(p), "\n"))
	return len(p), nil
}
