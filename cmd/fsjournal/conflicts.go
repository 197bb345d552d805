package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/replica"
)

// conflictJSON is a conflict as --json prints it.
type conflictJSON struct {
	ID      string `json:"id"`
	Class   string `json:"class"`
	Key     string `json:"key"`
	Loser   string `json:"loser"`
	Journal bool   `json:"journal,omitzero"`
	Removed bool   `json:"removed,omitzero"`
}

func conflictsCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "conflicts",
		Short: "List and resolve the conflicts of syncs",
		Long: `List the values that lost when two stores had changed a key apart: an ID, the class,
the key, and the file that holds the loser. The key itself holds the winner.
A value whose file was removed by hand in another store is listed too.
To merge the two, put the merged value and then discard the loser.`,
		Example: `  fsjournal conflicts
  fsjournal conflicts discard 3f9a1c07b2e4
  fsjournal conflicts use 3f9a1c07b2e4`,
		RunE: a.withStore(reading, func(ctx context.Context, db *persist.DB, _ []string) error {
			all, err := replica.New(db, nil).Conflicts(ctx)
			t := a.table("ID", "CLASS", "KEY", "LOSER")
			defer t.flush()
			for i := 0; i < len(all) && err == nil; i++ {
				if c := all[i]; a.json {
					err = a.printJSON(conflictJSON{c.ID(), c.Class, c.Key, db.Path(c.Loser), c.Journal, c.Removed})
				} else {
					t.row(c.ID(), c.Class, c.Key, db.Path(c.Loser))
				}
			}
			return err
		}),
	}
	cmd.AddCommand(&cobra.Command{
		Use:     "discard ID...",
		Short:   "Keep the key as it is, and delete the loser",
		Example: "  fsjournal conflicts | cut -f1 | xargs fsjournal conflicts discard",
		Args:    cobra.MinimumNArgs(1),
		RunE: a.resolving(func(ctx context.Context, _ *persist.DB, r *replica.Replica, c replica.Conflict) error {
			return r.Discard(ctx, c)
		}),
	}, &cobra.Command{
		Use:     "use ID",
		Short:   "Make the loser the key's value",
		Example: "  fsjournal conflicts use 3f9a1c07b2e4",
		Args:    takes,
		RunE: a.resolving(func(ctx context.Context, db *persist.DB, r *replica.Replica, c replica.Conflict) error {
			loser, err := db.Open(ctx, c.Loser.Class, c.Loser.Key)
			if err != nil {
				return err
			}
			defer loser.Close() //nolint:errcheck // it was only read
			return r.Resolve(ctx, c, loser, persist.Ext(loser.Ext))
		}),
	})
	return cmd
}

// resolving returns a RunE that resolves the conflicts that its arguments name, if they all exist.
func (a *app) resolving(resolve func(context.Context, *persist.DB, *replica.Replica, replica.Conflict) error) func(*cobra.Command, []string) error {
	return a.withStore(changing, func(ctx context.Context, db *persist.DB, ids []string) error {
		r := replica.New(db, nil)
		all, err := r.Conflicts(ctx)
		if err != nil {
			return err
		}
		byID := map[string]replica.Conflict{}
		for _, c := range all {
			byID[c.ID()] = c
		}
		for _, id := range ids {
			if _, exists := byID[id]; !exists {
				return adviceError{fmt.Errorf("conflict %q: %w", id, persist.ErrNotFound), "nothing was changed; 'fsjournal conflicts' lists the IDs"}
			}
		}
		for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
			if err := resolve(ctx, db, r, byID[id]); err != nil {
				return err
			}
		}
		return nil
	})
}
