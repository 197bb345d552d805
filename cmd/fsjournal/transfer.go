package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/keys"
	"github.com/fsjournal/fsjournal/persist"
)

func init() { register(groupOperations, importCommand, exportCommand) }

func importCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "import CLASS FOLDER",
		Short:   "Store a tree of ordinary files",
		Long:    "Store each file below FOLDER, with its relative path as the key.\nAn unchanged file adds no version, so it is safe to run again.",
		Example: "  fsjournal import site ./public",
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := keys.CheckClass(args[0]); err != nil { // before a store is made for it
				return err
			}
			if info, err := os.Stat(args[1]); err != nil {
				return err
			} else if !info.IsDir() {
				return adviceError{fmt.Errorf("%s is not a folder", args[1]), "one file goes in with 'put --file', and activities with 'journal import'"}
			}
			db, err := a.open(creating)
			if err != nil {
				return err
			}
			update, done := a.progress("importing")
			result, err := db.Import(cmd.Context(), args[0], args[1], update)
			done()
			return a.printTransfer(result, err)
		},
	}
}

func exportCommand(a *app) *cobra.Command {
	var at timeFlag
	var prefix string
	cmd := &cobra.Command{
		Use:   "export CLASS FOLDER",
		Short: "Write a class as a tree of ordinary files",
		Long:  "Write each key's value to a file of that name below FOLDER. It overwrites nothing.",
		Example: `  fsjournal export site ./public
  fsjournal export pages ./last-week --at 2026-12-26`,
		RunE: a.withStore(copying, func(ctx context.Context, db *persist.DB, args []string) error {
			if err := cmp.Or(keys.CheckClass(args[0]), requireClass(ctx, db, args[0])); err != nil {
				return err
			}
			update, done := a.progress("exporting")
			result, err := db.Export(ctx, persist.Query{Class: args[0], Prefix: prefix, At: at.Time}, args[1], update)
			done()
			return a.printTransfer(result, err)
		}),
	}
	cmd.Flags().Var(&at, "at", "the class as it was then")
	cmd.Flags().StringVar(&prefix, "prefix", "", "only keys that start with this `text`")
	return cmd
}

func (a *app) printTransfer(t persist.Transfer, err error) error {
	for _, name := range slices.Sorted(maps.Keys(t.Renamed)) {
		a.message("%q became %q", name, t.Renamed[name])
	}
	for _, skipped := range t.Skipped {
		a.message("skipped: %v", skipped)
	}
	if err != nil {
		return err
	}
	counts := map[string]int{"written": t.Written, "unchanged": t.Unchanged, "skipped": len(t.Skipped)}
	if err := a.printEither(counts, "%d written, %d unchanged, %d skipped", t.Written, t.Unchanged, len(t.Skipped)); err != nil || len(t.Skipped) == 0 {
		return err
	}
	return fmt.Errorf("%s left out; the rest is done, and running it again is safe", counted(len(t.Skipped), "file"))
}
