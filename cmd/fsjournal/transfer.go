package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/keys"
	"github.com/fsjournal/fsjournal/persist"
)

func init() { register(groupOperations, importCommand, exportCommand, backupCommand, restoreCommand) }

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

func backupCommand(a *app) *cobra.Command {
	var link string
	cmd := &cobra.Command{
		Use:   "backup FOLDER",
		Short: "Copy the store as it is at one moment",
		Long:  "Copy the store, which may be in use, into a new FOLDER that opens as a store.",
		Example: `  fsjournal backup /backups/monday
  fsjournal backup /backups/tuesday --link /backups/monday`,
		RunE: a.withStore(copying, func(ctx context.Context, db *persist.DB, args []string) error {
			update, done := a.progress("copying")
			copied, err := db.Backup(ctx, args[0], &persist.BackupOptions{Link: link, Progress: update})
			done()
			return a.printCopied(copied, err)
		}),
	}
	cmd.Flags().StringVar(&link, "link", "", "share unchanged files with this earlier `backup`, as hard links")
	return cmd
}

func restoreCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "restore BACKUP",
		Short:   "Copy a backup into an empty store directory",
		Example: "  fsjournal restore /backups/monday --dir ./data",
		RunE: func(cmd *cobra.Command, args []string) error {
			dir, err := a.storeDir()
			if err != nil {
				return err
			}
			update, done := a.progress("copying")
			copied, err := persist.Restore(cmd.Context(), args[0], dir, update)
			done()
			return a.printCopied(copied, err)
		},
	}
}

func (a *app) printCopied(c persist.Copied, err error) error {
	if errors.Is(err, context.Canceled) {
		return errors.New("interrupted; no copy was made")
	} else if err != nil {
		return err
	}
	return a.printEither(map[string]int64{"files": int64(c.Files), "bytes": c.Bytes, "linked": int64(c.Linked)},
		"copied %s (%s), %d of them as links", counted(c.Files, "file"), counted(c.Bytes, "byte"), c.Linked)
}
