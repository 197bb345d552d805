package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/internal/syncnames"
	"github.com/fsjournal/fsjournal/keys"
	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/replica"
)

func init() { register(groupOperations, syncCommand, serveSyncCommand, conflictsCommand) }

// The pause before --follow connects again doubles between these.
const (
	firstPause = time.Second
	longPause  = time.Minute
)

// anySize lifts the limit on values, since whoever may run the command may fill the disk anyway.
var anySize = &replica.Options{MaxValue: math.MaxInt64}

// syncGCPercent keeps the heap closer to what is live, since a sync holds a record of every key.
const syncGCPercent = 50

func syncCommand(a *app) *cobra.Command {
	var other otherStore
	var push, pull, follow, create bool
	var only []string
	var plan replica.Plan
	cmd := &cobra.Command{
		Use:   "sync OTHER",
		Short: "Exchange changes with another store",
		Long: `Bring this store and OTHER up to date with each other, while both may be in use.
OTHER is a directory, or [USER@]HOST:PATH over ssh. A store's first sync makes it, if its
parent exists. Later ones need --create for that.
If both have changed a key, 'fsjournal conflicts' lists the value that lost.`,
		Example: `  fsjournal sync /media/stick/shop
  fsjournal sync office:/srv/shop --pull --only prices
  fsjournal sync office:/srv/shop --follow`,
		RunE: func(cmd *cobra.Command, args []string) error {
			scope, err := scopeOf("only", only)
			if err := cmp.Or(err, other.parse(args[0])); err != nil {
				return err
			} else if len(only) == 0 {
				scope = replica.All()
			}
			if push || !pull {
				plan.Push, other.create = scope, true
			}
			how := changing
			if pull || !push {
				plan.Pull, how = scope, creating
			}
			if plan.DryRun {
				how, other.dryRun = copying, true
			}
			if err := other.check(a, how == creating); err != nil {
				return err
			}
			db, err := a.open(how)
			if err != nil {
				return err
			}
			// Once a store has synced, an unknown OTHER is most likely mistyped, or on a disk that is not mounted.
			classes, err := db.Classes(cmd.Context())
			if err != nil {
				return err
			}
			other.create = other.create && (create || !slices.Contains(classes, syncnames.StateClass))
			if os.Getenv("GOGC") == "" {
				defer debug.SetGCPercent(debug.SetGCPercent(syncGCPercent))
			}
			checkOnly := func(report replica.Report) error { return checkClasses(cmd.Context(), db, only, report, plan.DryRun) }
			if follow {
				return a.followSync(cmd.Context(), replica.New(db, anySize), &other, &plan, checkOnly)
			}
			return a.syncOnce(cmd.Context(), replica.New(db, anySize), &other, &plan, checkOnly)
		},
	}
	cmd.Flags().BoolVar(&push, "push", false, "only send changes")
	cmd.Flags().BoolVar(&pull, "pull", false, "only fetch changes")
	cmd.Flags().StringArrayVar(&only, "only", nil, "only this `CLASS[/PREFIX]`; may be repeated")
	cmd.Flags().BoolVar(&plan.DryRun, "dry-run", false, "say what would change, and change nothing")
	cmd.Flags().BoolVar(&follow, "follow", false, "go on until Ctrl-C, and connect again after a failure")
	cmd.Flags().BoolVar(&create, "create", false, "make OTHER although this store has synced before")
	cmd.Flags().StringVar(&other.ssh, "ssh", "ssh", "the ssh `command`, with any options")
	cmd.Flags().StringVar(&other.program, "remote-command", "fsjournal", "the `command` that runs fsjournal on HOST")
	cmd.MarkFlagsMutuallyExclusive("follow", "dry-run")
	return cmd
}

func scopeOf(flag string, ranges []string) (replica.Scope, error) {
	for _, text := range ranges {
		class, _, _ := strings.Cut(text, "/")
		if err := keys.CheckClass(class); err != nil {
			return replica.Scope{}, usagef("--%s: %v", flag, err)
		}
	}
	return replica.Only(ranges...), nil
}

// checkClasses fails for a class of --only that this store lacks even after a sync, since it is probably misspelt.
func checkClasses(ctx context.Context, db *persist.DB, only []string, report replica.Report, dryRun bool) error {
	if dryRun && report.Received != (replica.Counts{}) { // the class may be among what would arrive
		return nil
	}
	for _, text := range only {
		class, _, _ := strings.Cut(text, "/")
		if lacksClass(ctx, db, class) {
			return fmt.Errorf("--only %s: this store has no class %q, and has received nothing for it", text, class)
		}
	}
	return nil
}

func (a *app) syncOnce(ctx context.Context, r *replica.Replica, other *otherStore, plan *replica.Plan, check func(replica.Report) error) error {
	// Each direction has a total of its own, and so a bar of its own.
	update, done := a.progress("syncing")
	var lastTotal int64
	plan.Progress = func(moved, total int64) {
		if total != lastTotal {
			done()
			update, done = a.progress("syncing")
			lastTotal = total
		}
		update(moved, total)
	}
	var report replica.Report
	err := other.connected(ctx, a, func(conn io.ReadWriter) (err error) {
		report, err = r.Sync(ctx, conn, plan)
		return err
	})
	done()
	if err == nil || errors.Is(err, replica.ErrIncomplete) || moved(report) {
		a.noteLocal(report)
		err = cmp.Or(err, a.printSynced(report, plan.DryRun), check(report))
	}
	return err
}

func moved(report replica.Report) bool {
	return report.Sent != replica.Counts{} || report.Received != replica.Counts{}
}

func (a *app) noteLocal(report replica.Report) {
	if len(report.Local) > 0 {
		a.message("queues, indexes, copies of journals and the state of projections stay local: %s", strings.Join(report.Local, ", "))
	}
}

func (a *app) followSync(ctx context.Context, r *replica.Replica, other *otherStore, plan *replica.Plan, check func(replica.Report) error) error {
	for pause := firstPause; ; pause = min(2*pause, longPause) {
		first, told := true, map[string]bool{}
		err := other.connected(ctx, a, func(conn io.ReadWriter) error {
			return r.Follow(ctx, conn, plan, func(report replica.Report) {
				// From here on, a store that has gone is on a disk that was taken out.
				pause, other.create = firstPause, false
				if first {
					a.noteLocal(report)
				}
				if first || moved(report) {
					if err := errors.Join(a.printSynced(report, false), a.out.Flush()); err != nil {
						a.cancel(err)
					}
				}
				if err := check(report); err != nil {
					report.Problems = append(report.Problems, err)
				}
				problems := map[string]bool{}
				for _, problem := range report.Problems {
					problems[problem.Error()] = true
					if !told[problem.Error()] {
						a.message("not synced: %v", problem)
					}
				}
				first, told = false, problems
			})
		})
		switch {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // Ctrl-C is the normal end
		case errors.Is(err, replica.ErrRefused), errors.Is(err, replica.ErrProtocol), errors.Is(err, persist.ErrMustReopen):
			return err
		}
		a.message("%v; trying again in %v", err, pause)
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil
		}
	}
}

// countsJSON is [replica.Counts] as --json prints it.
type countsJSON struct {
	Stored    int64 `json:"stored"`
	Deleted   int64 `json:"deleted"`
	Purged    int64 `json:"purged"`
	Entries   int64 `json:"entries"`
	Erased    int64 `json:"erased"`
	Conflicts int64 `json:"conflicts"`
	Bytes     int64 `json:"bytes"`
}

func (a *app) printSynced(report replica.Report, dryRun bool) error {
	sent, received := "sent", "received"
	if dryRun {
		sent, received = "would send", "would receive"
	} else if report.Sent.Conflicts+report.Received.Conflicts > 0 {
		a.message("keys were changed in both stores, or removed by hand; 'fsjournal conflicts' lists what lost")
	}
	counts := map[string]countsJSON{"sent": countsJSON(report.Sent), "received": countsJSON(report.Received)}
	return a.printEither(counts, "%s %s; %s %s", sent, describeCounts(report.Sent), received, describeCounts(report.Received))
}

func describeCounts(c replica.Counts) string {
	var parts []string
	if c.Stored > 0 {
		parts = append(parts, fmt.Sprintf("%s (%s)", counted(c.Stored, "value"), counted(c.Bytes, "byte")))
	}
	if c.Deleted > 0 {
		parts = append(parts, counted(c.Deleted, "delete"))
	}
	if c.Purged > 0 {
		parts = append(parts, counted(c.Purged, "purge"))
	}
	entries := func(n int64) string { return strings.Replace(counted(n, "journal entry"), "ys", "ies", 1) }
	if c.Entries > 0 {
		parts = append(parts, entries(c.Entries))
	}
	if c.Erased > 0 {
		parts = append(parts, "the erasure of "+entries(c.Erased))
	}
	if c.Conflicts > 0 {
		parts = append(parts, counted(c.Conflicts, "conflict"))
	}
	return cmp.Or(strings.Join(parts, ", "), "nothing")
}

func serveSyncCommand(a *app) *cobra.Command {
	var other otherStore
	var all bool
	var read, write []string
	cmd := &cobra.Command{
		Use:   "serve-sync",
		Short: "Answer one sync on standard input and output",
		Long: `Answer one sync on standard input and output. 'fsjournal sync' runs this over ssh.
As the forced command of a key in authorized_keys, it limits what that key may sync.`,
		Example: "  fsjournal serve-sync --dir /srv/shop --read prices --write sales/till1/",
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			var access replica.Access
			var readErr, writeErr error
			access.Read, readErr = scopeOf("read", read)
			access.Write, writeErr = scopeOf("write", write)
			other.path, err = a.storeDir()
			if err := cmp.Or(readErr, writeErr, err); err != nil {
				return err
			}
			// Standard error goes to the peer too, and may name files that it is not allowed to know of.
			other.discreet = !all
			if all {
				access = everything
			}
			ctx, hangUp := context.WithCancel(cmd.Context())
			defer hangUp()
			return other.withStore(a, func(db *persist.DB) error {
				_, err := replica.New(db, anySize).Serve(ctx, pipes{&interruptible{ctx, os.Stdin}, os.Stdout, hangUp}, access)
				if err != nil && other.discreet && !errors.Is(err, replica.ErrRefused) && !errors.Is(err, replica.ErrProtocol) {
					return errors.New("the sync has failed")
				}
				return err
			})
		},
	}
	cmd.Flags().StringArrayVar(&read, "read", nil, "let the peer read this `CLASS[/PREFIX]`; may be repeated")
	cmd.Flags().StringArrayVar(&write, "write", nil, "let the peer write this `CLASS[/PREFIX]`; may be repeated")
	cmd.Flags().BoolVar(&all, "all", false, "let the peer read and write everything")
	cmd.Flags().BoolVar(&other.create, "create", false, "make the store if its parent directory exists")
	cmd.Flags().BoolVar(&other.dryRun, "dry-run", false, "answer only a dry run, and make nothing")
	cmd.MarkFlagsOneRequired("all", "read", "write")
	cmd.MarkFlagsMutuallyExclusive("all", "read")
	cmd.MarkFlagsMutuallyExclusive("all", "write")
	return cmd
}
