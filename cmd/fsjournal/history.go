package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/persist"
)

func historyCommand(a *app) *cobra.Command {
	var follow bool
	cmd := &cobra.Command{
		Use:     "history CLASS KEY",
		Short:   "List a key's versions, newest first",
		Long:    "List the versions of a key that are still kept, newest first. See retain.",
		Example: "  fsjournal history pages FrontPage\n  fsjournal history pages Manual/Editing --follow",
		RunE: a.withStore(reading, func(ctx context.Context, db *persist.DB, args []string) error {
			t, history := a.table("VERSION", "EXT", ">BYTES", "TTL"), db.History
			if follow {
				t, history = a.table("VERSION", "EXT", ">BYTES", "KEY", "TTL"), db.FollowHistory
			}
			defer t.flush()
			var result error = &persist.NotFoundError{Class: args[0], Key: args[1]}
			for v, err := range history(ctx, args[0], args[1]) {
				result = nil
				if err == nil && follow {
					err = a.printVersion(ctx, db, t, v, v.Key)
				} else if err == nil {
					err = a.printVersion(ctx, db, t, v)
				}
				if err != nil {
					return err
				}
			}
			return result
		}),
	}
	cmd.Flags().BoolVar(&follow, "follow", false, "go on across renames, and show the key of each version")
	return cmd
}

// openEarlier is [persist.DB.OpenAt] that follows renames if the key itself had no value at that time.
func openEarlier(ctx context.Context, db *persist.DB, class, key string, t time.Time) (*persist.Stream, error) {
	value, absence := db.OpenAt(ctx, class, key, t)
	if !errors.Is(absence, persist.ErrNotFound) {
		return value, absence
	}
	for v, err := range db.FollowHistory(ctx, class, key) {
		if err != nil {
			return nil, err
		}
		if !v.Time.After(t) {
			return db.OpenAt(ctx, class, v.Key, t)
		}
	}
	return nil, absence
}
