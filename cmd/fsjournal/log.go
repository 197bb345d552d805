package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/persist"
)

func init() { register(groupKeys, logCommand) }

func logCommand(a *app) *cobra.Command {
	var since, until timeFlag
	var limit int
	cmd := &cobra.Command{
		Use:   "log [CLASS] [PREFIX]",
		Short: "List what has changed, newest first",
		Long: `List the store's last million or so changes, newest first, in the columns of watch.
It includes those whose versions gc has removed.`,
		Example: "  fsjournal log -n 20\n  fsjournal log pages Help/ --since yesterday",
		RunE: a.withStore(reading, func(ctx context.Context, db *persist.DB, args []string) error {
			if limit < 0 {
				return usagef("--limit must not be negative")
			}
			if err := checkPeriod(since.Time, until.Time); err != nil {
				return err
			}
			return a.listChanges(ctx, db, arg(args, 0), arg(args, 1), since.Time, until.Time, limit)
		}),
	}
	cmd.Flags().Var(&since, "since", "only changes at or after this time")
	cmd.Flags().Var(&until, "until", "only changes before this time")
	cmd.Flags().IntVarP(&limit, "limit", "n", 0, "list at most this many")
	return cmd
}

func (a *app) listChanges(ctx context.Context, db *persist.DB, class, prefix string, since, until time.Time, limit int) error {
	t, count := a.table("VERSION", "EXT", "CLASS", "KEY"), 0
	defer t.flush()
	at, missing := db.Now(), ""
	for change, err := range db.RecentChanges(ctx, class, prefix) {
		switch {
		case err != nil:
			return err
		case change.Key == "" && change.Class == "" && !at.Before(since):
			missing = "the change log does not reach further back"
		case change.Key == "" && change.Class != "":
			missing = "a purge has erased some changes"
		case change.Key == "" || change.Provisional: // a removal without a date counts with the change after it
		case change.Edited.IsZero():
			at = change.Time
		default:
			at = change.Edited
		}
		// A wrong clock may have dated any change, so an old one does not end the list.
		if change.Key == "" || at.Before(since) || !until.IsZero() && !at.Before(until) {
			continue
		}
		if err := a.printChange(t, change); err != nil {
			return err
		}
		count++
		if count == limit {
			return nil
		}
	}
	t.flush()
	if missing != "" {
		a.messageAfterOutput("%s", missing)
	}
	if count == 0 {
		return requireClass(ctx, db, class)
	}
	return nil
}
