package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/gc"
	"github.com/fsjournal/fsjournal/keys"
	"github.com/fsjournal/fsjournal/persist"
)

func init() { commands = append(commands, retainCommand, gcCommand, statsCommand) }

func retainCommand(a *app) *cobra.Command {
	var given persist.Retention
	cmd := &cobra.Command{
		Use:     "retain CLASS",
		GroupID: groupOperations,
		Short:   "Show or set how much history a class keeps",
		Long: `Show or set which versions a class keeps. By default that is the newest only.

--versions, --for and --all together replace the old rule, and a version stays
if any of them keeps it. --expire is set apart from them.`,
		Example: `  fsjournal retain pages --all
  fsjournal retain orders --versions 5 --for 30d
  fsjournal retain sessions --expire 12h`,
		Args:              takes,
		ValidArgsFunction: a.completeKeys(0),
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
		if err := keys.CheckClass(args[0]); err != nil { // before a store is made for it
			return err
		}
		if !keep && !expire {
			return a.withStore(reading, a.showRetention)(cmd, args)
		}
		if given.Expire == 0 {
			a.class = "" // only expiry touches keys, so a journal may have any other setting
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
	err := db.UpdateRetention(ctx, class, func(r *persist.Retention) {
		edit(r)
		stored = *r
	})
	if err != nil {
		return err
	}
	if _, ok := errors.AsType[noClassError](requireClass(ctx, db, class)); ok {
		a.message("there is no class %q yet; the setting applies once it has keys", class)
	}
	return a.printRetention(class, stored)
}

func (a *app) printRetention(class string, r persist.Retention) error {
	spelt := func(d time.Duration) string { return (*durationFlag)(&d).String() }
	rule := "the newest version"
	if r.Versions > 1 {
		rule = fmt.Sprintf("the newest %d versions", r.Versions)
	}
	if r.For > 0 {
		rule += ", and others for " + spelt(r.For) + " after they are superseded"
	}
	if r.All {
		rule = "every version"
	}
	if r.Expire > 0 {
		rule += "; a key expires " + spelt(r.Expire) + " after its last write"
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
	}{class, max(r.Versions, 1), spelt(r.For), r.All, spelt(r.Expire), r.Permanent}, "%s keeps %s", class, rule)
}

func gcCommand(a *app) *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:     "gc",
		GroupID: groupOperations,
		Short:   "Remove the versions that retention gives up",
		Long:    "Remove the versions that retention gives up. No other command does; a running\napplication does it by itself.",
		Example: "  fsjournal gc --dry-run\n  fsjournal gc",
		Args:    takes,
		RunE: func(cmd *cobra.Command, args []string) error {
			if dryRun {
				return a.withStore(reading, a.foreseeGC)(cmd, args)
			}
			return a.withStore(changing, func(ctx context.Context, db *persist.DB, _ []string) error {
				report, err := db.GC(ctx)
				if err != nil {
					return err
				}
				return a.printReport("removed", report)
			})(cmd, args)
		},
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only count them")
	return cmd
}

func (a *app) foreseeGC(ctx context.Context, db *persist.DB, _ []string) error {
	stats, err := db.Stats(ctx)
	if err != nil {
		return err
	}
	var report gc.Report
	for _, class := range stats {
		report.Versions += class.Garbage
		report.Bytes += class.GarbageBytes
	}
	return a.printReport("would remove", report)
}

func (a *app) printReport(verb string, r gc.Report) error {
	parts := []string{fmt.Sprintf("%s %s (%s)", verb, counted(r.Versions, "version"), counted(r.Bytes, "byte"))}
	if r.Aside > 0 {
		parts = append(parts, fmt.Sprintf("kept %d of them in .fsjournal/aside, as a person may have edited them", r.Aside))
	}
	if r.Leftovers > 0 {
		parts = append(parts, "cleared "+counted(r.Leftovers, "leftover file"))
	}
	if r.Skipped > 0 {
		parts = append(parts, counted(r.Skipped, "key")+" in use, or changed by hand in the last minute, must wait")
	}
	return a.printEither(map[string]int64{"versions": int64(r.Versions), "bytes": r.Bytes, "aside": int64(r.Aside), "leftovers": int64(r.Leftovers), "skipped": int64(r.Skipped)},
		"%s", strings.Join(parts, "; "))
}

func statsCommand(a *app) *cobra.Command {
	type statsJSON struct {
		Class        string `json:"class"`
		Keys         int    `json:"keys"`
		Versions     int    `json:"versions"`
		Bytes        int64  `json:"bytes"`
		Garbage      int    `json:"garbage"`
		GarbageBytes int64  `json:"garbage_bytes"`
	}
	return &cobra.Command{
		Use:     "stats",
		GroupID: groupOperations,
		Short:   "Count each class's keys, versions, garbage and bytes",
		Example: "  fsjournal stats",
		Args:    takes,
		RunE: a.withStore(reading, func(ctx context.Context, db *persist.DB, _ []string) error {
			stats, err := db.Stats(ctx)
			t := a.table("CLASS", ">KEYS", ">VERSIONS", ">GARBAGE", ">BYTES")
			defer t.flush()
			for i := 0; i < len(stats) && err == nil; i++ {
				if s := stats[i]; a.json {
					err = a.printJSON(statsJSON(s))
				} else {
					t.row(s.Class, strconv.Itoa(s.Keys), strconv.Itoa(s.Versions), strconv.Itoa(s.Garbage), strconv.FormatInt(s.Bytes, 10))
				}
			}
			return err
		}),
	}
}
