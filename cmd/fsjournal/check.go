package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/internal/backup"
	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

func init() { register(groupOperations, checkCommand) }

func checkCommand(a *app) *cobra.Command {
	var opts persist.CheckOptions
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Find damage and foreign files",
		Long: `Read every file, and every entry of every journal, and say what is damaged or
not the store's. It exits with 5 if damage remains. In a backup, it also finds files
that are missing. In the folder of a continuous backup, it verifies every archive.`,
		Example: "  fsjournal check\n  fsjournal check --repair --from /backups/monday",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("from") && (opts.From == "" || !opts.Repair) {
				return usagef("--from takes a backup's folder, and needs --repair")
			}
			return a.check(cmd.Context(), opts)
		},
	}
	cmd.Flags().BoolVar(&opts.Repair, "repair", false, "move damaged files into .fsjournal/aside, and correct future dates; it deletes nothing")
	cmd.Flags().StringVar(&opts.From, "from", "", "with --repair, restore damaged files from this `backup`")
	return cmd
}

func (a *app) check(ctx context.Context, opts persist.CheckOptions) error {
	dir, err := a.storeDir()
	continuous := err == nil && backup.IsContinuous(dir)
	if err == nil && !continuous {
		err = requireStore(dir)
	}
	if err != nil {
		return err
	}
	update, done := a.progress("reading")
	unverified := 0
	opts.Progress, opts.Unverified = update, func(string) { unverified++ }
	findings, err := journalfs.Check(ctx, dir, &opts)
	done()
	if unverified > 0 {
		findings = append(findings, persist.Finding{
			Path:    dir,
			Problem: counted(unverified, "file") + " could not be verified",
			Advice:  "a file has no checksum if it was edited, or was written or copied without extended attributes",
		})
	}
	remaining := 0
	for _, f := range findings {
		err = errors.Join(err, a.printFinding(f))
		if f.Damage && f.MovedTo == "" {
			remaining++
		}
	}
	if err == nil && remaining > 0 {
		advice := "follow the advice for each"
		if !opts.Repair && !continuous {
			advice += ", or run 'fsjournal check --repair'"
		}
		return adviceError{fmt.Errorf("%s %w", counted(remaining, "path"), persist.ErrDamaged), advice}
	}
	if err == nil && !a.json && !slices.ContainsFunc(findings, func(f persist.Finding) bool { return f.Damage }) {
		a.line("no damage found")
	}
	return err
}

func (a *app) printFinding(f persist.Finding) error {
	if a.json {
		return a.printJSON(struct {
			Path    string `json:"path"`
			Damage  bool   `json:"damage"`
			Problem string `json:"problem"`
			Advice  string `json:"advice"`
			MovedTo string `json:"moved_to,omitzero"`
			Outcome string `json:"outcome,omitzero"`
		}(f))
	}
	kind, next := "note", f.Advice
	if f.Damage {
		kind = "damaged"
	}
	if f.MovedTo != "" {
		next = "moved to " + f.MovedTo
	}
	if f.Outcome != "" {
		next += "; " + f.Outcome
	}
	a.line(escaped(fmt.Sprintf("%s: %s: %s", kind, f.Path, f.Problem)))
	a.line(escaped("  " + next))
	return nil
}
