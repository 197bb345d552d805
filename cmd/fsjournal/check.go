package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

func init() { register(groupOperations, checkCommand) }

func checkCommand(a *app) *cobra.Command {
	var repair bool
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Find damage and foreign files",
		Long: `Read every file, and every entry of every journal, and say what is damaged or
not the store's. It exits with 5 if damage remains.`,
		Example: "  fsjournal check\n  fsjournal check --repair",
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.check(cmd.Context(), repair) },
	}
	cmd.Flags().BoolVar(&repair, "repair", false, "move damaged files into .fsjournal/aside; it deletes nothing")
	return cmd
}

func (a *app) check(ctx context.Context, repair bool) error {
	dir, err := a.storeDir()
	if err == nil {
		err = requireStore(dir)
	}
	if err != nil {
		return err
	}
	update, done := a.progress("reading")
	findings, err := journalfs.Check(ctx, dir, &persist.CheckOptions{Repair: repair, Progress: update})
	done()
	remaining := 0
	for _, f := range findings {
		err = errors.Join(err, a.printFinding(f))
		if f.Damage && f.MovedTo == "" {
			remaining++
		}
	}
	if err == nil && remaining > 0 {
		advice := "follow the advice for each"
		if !repair {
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
		}(f))
	}
	kind, next := "note", f.Advice
	if f.Damage {
		kind = "damaged"
	}
	if f.MovedTo != "" {
		next = "moved to " + f.MovedTo
	}
	a.line(escaped(fmt.Sprintf("%s: %s: %s", kind, f.Path, f.Problem)))
	a.line(escaped("  " + next))
	return nil
}
