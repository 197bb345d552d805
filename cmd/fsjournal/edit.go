package main

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/replica"
)

func init() { register(groupKeys, rmCommand, mvCommand, revertCommand) }

func rmCommand(a *app) *cobra.Command {
	var c conditions
	var purge, tree bool
	cmd := &cobra.Command{
		Use:   "rm CLASS KEY",
		Short: "Delete a key",
		Long:  "Delete a key by adding a tombstone. Its versions stay until gc gives them up.",
		Example: `  fsjournal rm pages Old
  fsjournal rm pages Drafts --recursive
  fsjournal rm secrets token --purge`,
		RunE: a.withStore(changing, func(ctx context.Context, db *persist.DB, args []string) error {
			switch class, key := args[0], args[1]; {
			case purge:
				return purgeKey(ctx, db, class, key)
			case tree && key == "": // probably an unset shell variable
				return usagef("KEY is empty")
			case tree:
				count, err := db.DeleteTree(ctx, class, key)
				return a.printCount("deleted", count, args, err)
			default:
				v, err := db.Delete(ctx, class, key, c.options()...)
				return a.printIfJSON(v, err)
			}
		}),
	}
	cmd.Flags().BoolVar(&purge, "purge", false, "remove every version for good, also from the commit log")
	cmd.Flags().BoolVarP(&tree, "recursive", "r", false, "delete the keys in the folder KEY, all at once")
	c.addVersionFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("purge", "recursive", "if-version")
	return cmd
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

func revertCommand(a *app) *cobra.Command {
	var c conditions
	cmd := &cobra.Command{
		Use:   "revert CLASS KEY TIME",
		Short: "Store an earlier value again",
		Long:  "Store again what a key held at TIME, which may be a version from history.",
		Example: `  fsjournal revert pages FrontPage 20270102T143605_123456789Z
  fsjournal revert pages FrontPage "2027-01-02 14:00"`,
		RunE: a.withStore(changing, func(ctx context.Context, db *persist.DB, args []string) error {
			t, err := parseTime(args[2])
			if err != nil {
				return usageError{err}
			}
			v, err := db.Revert(ctx, args[0], args[1], t, c.options()...)
			if errors.Is(err, persist.ErrNotFound) {
				return adviceError{err, "it had no value at that time; 'fsjournal history' shows its versions"}
			}
			return a.printIfJSON(v, err)
		}),
	}
	c.addVersionFlag(cmd)
	return cmd
}
