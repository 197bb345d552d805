package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/keys"
	"github.com/fsjournal/fsjournal/persist"
)

func init() { register(groupOperations, retainCommand) }

func retainCommand(a *app) *cobra.Command {
	var given persist.Retention
	cmd := &cobra.Command{
		Use:   "retain [CLASS]",
		Short: "Show or set how much history a class keeps",
		Long: `Show or set which versions a class keeps. By default that is the newest only.
Without a class, it shows the rule of each.

--versions, --for and --all together replace the old rule, and a version stays
if any of them keeps it. --expire is set apart from them.`,
		ValidArgsFunction: a.completeWith(classNames),
		Example: `  fsjournal retain
  fsjournal retain pages --all
  fsjournal retain orders --versions 5 --for 30d
  fsjournal retain sessions --expire 12h`,
	}
	flags := cmd.Flags()
	flags.IntVar(&given.Versions, "versions", 0, "keep this many of each key's newest versions")
	flags.Var((*durationFlag)(&given.For), "for", "keep a version this long after it was superseded")
	flags.BoolVar(&given.All, "all", false, "keep every version")
	flags.Var((*durationFlag)(&given.Expire), "expire", "remove a key this long after its last write; 0 for never")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		keep, expire := flags.Changed("versions") || flags.Changed("for") || flags.Changed("all"), flags.Changed("expire")
		if flags.Changed("versions") && given.Versions < 1 {
			return usagef("--versions must be at least 1; to keep every version, use --all")
		}
		if len(args) == 0 && (keep || expire) {
			return usagef("retain: CLASS is missing; a setting is for one class")
		} else if len(args) == 0 {
			return a.withStore(reading, a.listRetentions)(cmd, args)
		}
		if err := keys.CheckClass(args[0]); err != nil { // before a store is made for it
			return err
		}
		if !keep && !expire {
			return a.withStore(reading, a.showRetention)(cmd, args)
		}
		if given.Expire != 0 {
			a.class = args[0] // only expiry touches keys, so a journal may have any other setting
		}
		return a.withStore(creating, func(ctx context.Context, db *persist.DB, args []string) error {
			return a.changeRetention(ctx, db, args[0], func(r *persist.Retention) {
				if keep {
					r.Versions, r.For, r.All = given.Versions, given.For, given.All
				}
				if expire {
					r.Expire = given.Expire
				}
			})
		})(cmd, args)
	}
	return cmd
}

func (a *app) listRetentions(ctx context.Context, db *persist.DB, _ []string) error {
	classes, err := db.Classes(ctx)
	if err != nil {
		return err
	}
	var failed failures
	for _, class := range classes {
		if err := a.showRetention(ctx, db, []string{class}); err != nil {
			failed.add(a, err)
		}
	}
	return failed.summary("setting", "could not be read")
}

func (a *app) showRetention(ctx context.Context, db *persist.DB, args []string) error {
	r, err := db.Retention(args[0])
	if err == nil && r == (persist.Retention{}) {
		err = requireClass(ctx, db, args[0])
	}
	if err != nil {
		return err
	}
	return a.printRetention(args[0], r)
}

func (a *app) changeRetention(ctx context.Context, db *persist.DB, class string, edit func(*persist.Retention)) error {
	var stored persist.Retention
	isNew := lacksClass(ctx, db, class)
	err := db.UpdateRetention(ctx, class, func(r *persist.Retention) {
		edit(r)
		stored = *r
	})
	if err != nil {
		return err
	}
	if isNew {
		a.message("there is no class %q yet; the setting applies once it has keys", class)
	}
	return a.printRetention(class, stored)
}

func (a *app) printRetention(class string, r persist.Retention) error {
	format := func(d time.Duration) string { return (*durationFlag)(&d).String() }
	rule := "the newest version"
	if r.Versions > 1 {
		rule = fmt.Sprintf("the newest %d versions", r.Versions)
	}
	if r.For > 0 {
		rule += ", and others for " + format(r.For) + " after they are superseded"
	}
	if r.All {
		rule = "every version"
	}
	if r.Expire > 0 {
		rule += "; a key expires " + format(r.Expire) + " after its last write"
	}
	if r.Permanent {
		rule += "; its keys can never expire"
	}
	return a.printEither(struct {
		Class     string `json:"class"`
		Versions  int    `json:"versions"`
		For       string `json:"for"`
		All       bool   `json:"all"`
		Expire    string `json:"expire"`
		Permanent bool   `json:"permanent"`
	}{class, max(r.Versions, 1), format(r.For), r.All, format(r.Expire), r.Permanent}, "%s keeps %s", class, rule)
}
