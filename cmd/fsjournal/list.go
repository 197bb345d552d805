package main

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/keys"
	"github.com/fsjournal/fsjournal/persist"
)

func init() { register(groupKeys, lsCommand, historyCommand, watchCommand) }

func lsCommand(a *app) *cobra.Command {
	var q persist.Query
	var at timeFlag
	var long, values bool
	cmd := &cobra.Command{
		Use:   "ls [CLASS] [PREFIX]",
		Short: "List keys, or the classes",
		Long:  "List a class's keys in byte order, one a line.\nWithout a class it lists the classes, or with a filter searches them all.",
		Example: `  fsjournal ls
  fsjournal ls pages Help/ --long
  fsjournal ls orders --values
  fsjournal ls --contains invoice`,
		RunE: a.withStore(reading, func(ctx context.Context, db *persist.DB, args []string) error {
			q.Class, q.Prefix, q.At = arg(args, 0), arg(args, 1), at.Time
			if q == (persist.Query{}) && !long && !values {
				return a.listClasses(ctx, db)
			}
			if values {
				return a.listValues(ctx, db, q, long)
			}
			return a.listKeys(ctx, db, q, long)
		}),
	}
	cmd.Flags().StringVar(&q.Contains, "contains", "", "only keys that hold this `text`")
	cmd.Flags().StringVar(&q.Glob, "glob", "", "only keys that match this `pattern`; * stops at a slash")
	cmd.Flags().StringVar(&q.After, "after", "", "start past this `key`")
	cmd.Flags().StringVar(&q.Before, "before", "", "stop short of this `key`")
	cmd.Flags().IntVar(&q.Limit, "limit", 0, "list at most this many")
	cmd.Flags().BoolVar(&q.Reverse, "reverse", false, "last key first")
	cmd.Flags().Var(&at, "at", "the keys as they were then")
	cmd.Flags().BoolVarP(&long, "long", "l", false, "also show version, extension, size and any TTL")
	cmd.Flags().BoolVar(&values, "values", false, "also show each value, on one line")
	return cmd
}

func (a *app) listClasses(ctx context.Context, db *persist.DB) error {
	classes, err := db.Classes(ctx)
	for _, class := range classes {
		err = errors.Join(err, a.printEither(map[string]string{"class": class}, "%s", class))
	}
	return err
}

func (a *app) listKeys(ctx context.Context, db *persist.DB, q persist.Query, long bool) error {
	t, none := a.table("VERSION", "EXT", ">BYTES", "KEY", "TTL"), true
	defer t.flush()
	for v, err := range db.Search(ctx, q) {
		name := nameIn(q.Class, v)
		none = false
		switch {
		case err != nil:
		case long:
			err = a.printVersion(ctx, db, t, v, name)
		case a.json:
			err = a.printJSON(jsonOf(v))
		default:
			a.line(name)
		}
		if err != nil {
			return err
		}
	}
	if none {
		return requireClass(ctx, db, q.Class)
	}
	return nil
}

// nameIn returns a version's key, after its class unless the command was given one.
func nameIn(class string, v persist.Version) string {
	if class == "" {
		return v.Class + "/" + v.Key
	}
	return v.Key
}

// ttlText returns a version's TTL, or "".
func ttlText(v persist.Version) string {
	if v.TTL == 0 {
		return ""
	}
	return strings.Replace(keys.FormatTTL(v.TTL), "_", ".", 1)
}

// printVersion prints a version with its size and any TTL, unless it has just been collected.
func (a *app) printVersion(ctx context.Context, db *persist.DB, t *table, v persist.Version, more ...string) error {
	info, err := db.Stat(ctx, v)
	switch {
	case errors.Is(err, persist.ErrCollected):
	case err != nil:
		return err
	case a.json:
		printed := jsonOf(v)
		printed.Size = new(info.Size())
		return a.printJSON(printed)
	default:
		cells := append([]string{v.String(), v.Ext, strconv.FormatInt(info.Size(), 10)}, more...)
		if v.TTL > 0 {
			cells = append(cells, ttlText(v))
		}
		t.row(cells...)
	}
	return nil
}
