package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/replica"
)

func init() { register(groupKeys, rmCommand, mvCommand) }

func rmCommand(a *app) *cobra.Command {
	var c conditions
	var purge, tree, dryRun, yes bool
	cmd := &cobra.Command{
		Use:   "rm CLASS KEY",
		Short: "Delete a key",
		Long: `Delete a key by adding a tombstone. Its versions stay until gc gives them up.
On a terminal, it asks before it deletes a folder.`,
		Example: `  fsjournal rm pages Old
  fsjournal rm pages Drafts --recursive --dry-run
  fsjournal rm secrets token --purge`,
	}
	remove := a.withStore(changing, func(ctx context.Context, db *persist.DB, args []string) error {
		switch class, key := args[0], args[1]; {
		case purge:
			return purgeKey(ctx, db, class, key)
		case tree:
			return a.removeFolder(ctx, db, args, !yes && canAsk())
		default:
			v, err := db.Delete(ctx, class, key, c.options()...)
			return a.printIfJSON(v, err)
		}
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case tree && args[1] == "": // probably an unset shell variable
			return usagef("KEY is empty")
		case dryRun && !tree:
			return usagef("--dry-run needs --recursive")
		case dryRun:
			return a.withStore(dryRunning, a.listFolder)(cmd, args)
		}
		return remove(cmd, args)
	}
	cmd.Flags().BoolVar(&purge, "purge", false, "remove every version for good, also from the commit log")
	cmd.Flags().BoolVarP(&tree, "recursive", "r", false, "delete the keys in the folder KEY, all at once")
	cmd.Flags().BoolVarP(&dryRun, "dry-run", "n", false, "only list the keys that --recursive would delete")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	c.addVersionFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("purge", "recursive", "if-version")
	return cmd
}

// eachInFolder visits the keys of the folder that args name, and counts them. A folder without keys is not found.
func eachInFolder(ctx context.Context, db *persist.DB, args []string, visit func(persist.Version) error) (count int, err error) {
	prefix, err := db.ValidateKeys(strings.TrimSuffix(args[1], "/") + "/")
	if err != nil {
		return 0, err
	}
	for v, err := range db.Search(ctx, persist.Query{Class: args[0], Prefix: prefix[0]}) {
		if err == nil {
			err = visit(v)
		}
		if err != nil {
			return 0, err
		}
		count++
	}
	if count == 0 {
		return 0, &persist.NotFoundError{Class: args[0], Key: prefix[0]}
	}
	return count, nil
}

func (a *app) listFolder(ctx context.Context, db *persist.DB, args []string) error {
	count, err := eachInFolder(ctx, db, args, func(v persist.Version) error { return a.printEither(jsonOf(v), "%s", v.Key) })
	if err == nil {
		a.messageAfterOutput("would delete %s", counted(count, "key"))
	}
	return err
}

func (a *app) removeFolder(ctx context.Context, db *persist.DB, args []string, ask bool) error {
	if ask {
		count, err := eachInFolder(ctx, db, args, func(persist.Version) error { return nil })
		if err != nil {
			return err
		}
		retention, err := db.Retention(args[0])
		if err != nil {
			return err
		}
		question := fmt.Sprintf("delete %s in %s/%s?", counted(count, "key"), args[0], args[1])
		if !retention.All && retention.For == 0 && retention.Versions <= 1 {
			question = "the class keeps no history; " + question
		}
		if err := a.confirm(escaped(question), "nothing was deleted"); err != nil {
			return err
		}
	}
	count, err := db.DeleteTree(ctx, args[0], args[1])
	return a.printCount("deleted", count, args, err)
}

// purgeKey returns NotFound for a key without versions, unless it has been synced, since the purge then
// reaches other stores. It purges the key all the same, to finish a purge that was interrupted.
func purgeKey(ctx context.Context, db *persist.DB, class, key string) error {
	var absent error = &persist.NotFoundError{Class: class, Key: key}
	for _, err := range db.History(ctx, class, key) {
		absent = err
		break
	}
	if err := db.Purge(ctx, class, key); err != nil {
		return err
	}
	if errors.Is(absent, persist.ErrNotFound) {
		if synced, err := replica.New(db, nil).Knows(ctx, class, key); err != nil || synced {
			return err
		}
	}
	return absent
}

func (a *app) printIfJSON(v persist.Version, err error) error {
	if err != nil || !a.json {
		return err
	}
	return a.printJSON(jsonOf(v))
}

// printCount prints what was done to the folder that args name.
func (a *app) printCount(done string, count int, args []string, err error) error {
	if err != nil {
		return err
	} else if count == 0 {
		return &persist.NotFoundError{Class: args[0], Key: strings.TrimSuffix(args[1], "/") + "/"}
	}
	return a.printEither(map[string]int{done: count}, "%s %s", done, counted(count, "key"))
}

func mvCommand(a *app) *cobra.Command {
	var c conditions
	var tree bool
	cmd := &cobra.Command{
		Use:   "mv CLASS FROM TO",
		Short: "Rename a key",
		Example: `  fsjournal mv pages Draft Help/Editing
  fsjournal mv pages Help Manual --recursive`,
		RunE: a.withStore(changing, func(ctx context.Context, db *persist.DB, args []string) error {
			if tree && args[1] == "" { // probably an unset shell variable
				return usagef("FROM is empty")
			}
			if tree {
				count, err := db.RenameTree(ctx, args[0], args[1], args[2])
				return a.printCount("moved", count, args, err)
			}
			v, err := db.Rename(ctx, args[0], args[1], args[2], c.options()...)
			if conflict, ok := errors.AsType[*persist.ConflictError](err); ok && conflict.Key == args[2] {
				return adviceError{err, "mv overwrites nothing; remove that key first, or choose another"}
			}
			return a.printIfJSON(v, err)
		}),
	}
	cmd.Flags().BoolVarP(&tree, "recursive", "r", false, "move the keys in the folder FROM, all at once")
	c.addVersionFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("recursive", "if-version")
	return cmd
}
