package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/keys"
	"github.com/fsjournal/fsjournal/persist"
)

func restoreCommand(a *app) *cobra.Command {
	var at timeFlag
	var only string
	var deleteOthers bool
	cmd := &cobra.Command{
		Use:   "restore BACKUP",
		Short: "Copy a backup into an empty directory, or some keys into the store",
		Long: `Copy a backup into an empty store directory. BACKUP is a folder from 'backup' or
'backup --follow', an archive from 'backup -', or - to read one from standard input.

With --only, write one key or class into the store, which may be in use. That is
one transaction. Keys that the backup lacks stay, unless you add --delete.`,
		Example: `  fsjournal restore /backups/monday --dir ./data
  zstd -dc monday.tar.zst | fsjournal restore - --dir ./data
  fsjournal restore /backups/live --at '2027-01-02 14:30:00' --dir ./data
  fsjournal restore /backups/live --only pages/FrontPage`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if deleteOthers && (only == "" || strings.Contains(only, "/")) {
				return usagef("--delete needs --only with a whole class")
			}
			from := persist.BackupSource{Path: args[0], At: at.Time}
			if args[0] == standardStream {
				if isTerminal(os.Stdin) {
					return usagef("standard input is a terminal; send an archive to it from a file or a pipe")
				}
				from.Path, from.Stream = "", a.in
			}
			if only != "" {
				return a.restoreKeys(cmd.Context(), from, only, deleteOthers)
			}
			dir, err := a.storeDir()
			if err != nil {
				return err
			}
			slog.SetDefault(slog.New(messageHandler{a})) // a restore has no store whose logger it could use
			update, done := a.progress("copying")
			copied, err := persist.RestoreFrom(cmd.Context(), from, dir, update)
			done()
			return a.printCopied(copied, withRestoreAdvice(err))
		},
	}
	cmd.Flags().Var(&at, "at", "the last state that a continuous backup had archived by then")
	cmd.Flags().StringVar(&only, "only", "", "write only this `class[/key]` into the store")
	cmd.Flags().BoolVar(&deleteOthers, "delete", false, "with --only, delete the class's keys that the backup lacks")
	return cmd
}

func (a *app) restoreKeys(ctx context.Context, from persist.BackupSource, only string, deleteOthers bool) error {
	class, key, hasKey := strings.Cut(only, "/")
	if hasKey && key == "" {
		return usagef("--only has no key after its slash; for the whole class, give only its name")
	}
	if err := keys.CheckClass(class); err != nil {
		return err
	}
	a.class = class // which must not be a journal's
	db, err := a.open(changing)
	if err != nil {
		return err
	}
	update, done := a.progress("reading")
	restored, err := db.RestoreKeys(ctx, from, class, key, &persist.RestoreOptions{Delete: deleteOthers, Progress: update})
	done()
	if err != nil {
		return withRestoreAdvice(err)
	}
	counts := map[string]int{"written": restored.Written, "deleted": restored.Deleted, "unchanged": restored.Unchanged, "kept": restored.Kept}
	if restored.Kept > 0 {
		a.message("kept %s that the backup lacks; --delete deletes such keys", counted(restored.Kept, "key"))
	}
	return a.printEither(counts, "%d written, %d deleted, %d unchanged", restored.Written, restored.Deleted, restored.Unchanged)
}

func withRestoreAdvice(err error) error {
	if errors.Is(err, persist.ErrDamaged) {
		return adviceError{err, "nothing was restored; use another copy or, in a continuous backup, an earlier time with --at"}
	}
	return err
}
