package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/persist"
)

func init() { register(groupKeys, revertCommand) }

func revertCommand(a *app) *cobra.Command {
	var c conditions
	var tree bool
	var opts persist.RevertOptions
	cmd := &cobra.Command{
		Use:   "revert CLASS KEY TIME",
		Short: "Store an earlier value again",
		Long:  "Store again what a key held at TIME, which may be a version from history.\nThe key may have had another name then.",
		Example: `  fsjournal revert pages FrontPage 20270102T143605_123456789Z
  fsjournal revert pages FrontPage "2027-01-02 14:00"
  fsjournal revert pages Drafts 10m --recursive`,
		ValidArgsFunction: a.completeWith(classNames, keyNames, versionNames),
		RunE: a.withStore(changing, func(ctx context.Context, db *persist.DB, args []string) error {
			t, err := parseTime(args[2])
			switch {
			case err != nil:
				return usageError{err}
			case opts.Delete && !tree:
				return usagef("--delete needs --recursive")
			case tree && args[1] == "": // probably an unset shell variable
				return usagef("KEY is empty")
			case tree:
				return a.printReverted(db.RevertTree(ctx, args[0], args[1], t, &opts))
			}
			return a.revertKey(ctx, db, args[0], args[1], t, c.options())
		}),
	}
	cmd.Flags().BoolVarP(&tree, "recursive", "r", false, "revert the keys that the folder KEY had then, all at once")
	cmd.Flags().BoolVar(&opts.Delete, "delete", false, "with --recursive, also delete the keys that it did not have")
	c.addVersionFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("recursive", "if-version")
	return cmd
}

func (a *app) revertKey(ctx context.Context, db *persist.DB, class, key string, t time.Time, opts []persist.WriteOption) error {
	old, err := openEarlier(ctx, db, class, key, t)
	if errors.Is(err, persist.ErrNotFound) {
		return adviceError{err, "it had no value at that time; 'fsjournal history' shows its versions, and a folder needs --recursive"}
	} else if err != nil {
		return err
	}
	return a.printIfJSON(db.Store(ctx, class, key, old, append(opts, persist.Ext(old.Ext))...))
}

func (a *app) printReverted(done persist.Restored, err error) error {
	if errors.Is(err, persist.ErrNotFound) {
		return adviceError{err, "'fsjournal log' shows when its keys changed"}
	} else if err != nil {
		return err
	}
	counts := map[string]int{"written": done.Written, "deleted": done.Deleted, "unchanged": done.Unchanged, "kept": done.Kept}
	err = a.printEither(counts, "%d written, %d deleted, %d unchanged", done.Written, done.Deleted, done.Unchanged)
	if done.Kept > 0 {
		a.messageAfterOutput("kept %s that the folder did not have then; --delete removes such keys", counted(done.Kept, "key"))
	}
	return err
}
