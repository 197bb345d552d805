package main

import (
	"context"
	"errors"
	"os"
	"regexp"
	"time"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/persist"
)

func init() { register(groupOperations, backupCommand, restoreCommand) }

// standardStream is the name that stands for standard input or output.
const standardStream = "-"

var looksLikeArchive = regexp.MustCompile(`\.(tgz|tar(\.(gz|zst|xz|bz2))?)$`)

func backupCommand(a *app) *cobra.Command {
	var link string
	var follow bool
	var keep, interval durationFlag
	cmd := &cobra.Command{
		Use:   "backup FOLDER",
		Short: "Copy the store at one moment, or continuously",
		Long: `Copy the store, which may be in use, into a new FOLDER that opens as a store.
If FOLDER is -, write a tar archive to standard output.
With --follow, keep FOLDER up to date with archives of what changes, until Ctrl-C.`,
		Example: `  fsjournal backup /backups/monday
  fsjournal backup /backups/tuesday --link /backups/monday
  fsjournal backup - | zstd > monday.tar.zst
  fsjournal backup --follow /backups/live --keep 7d`,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, toStream := cmd.Context(), args[0] == standardStream
			for _, name := range []string{"keep", "interval"} {
				if f := cmd.Flags().Lookup(name); f.Changed && !follow {
					return usagef("--%s needs --follow", name)
				} else if f.Changed && f.Value.String() == "0" {
					return usagef("--%s must be more than 0", name)
				}
			}
			switch {
			case link != "" && (follow || toStream):
				return usagef("--link is only for a backup of one moment into a folder")
			case follow && toStream:
				return usagef("--follow needs a folder")
			case !follow && looksLikeArchive.MatchString(args[0]):
				return usagef("%s would be a folder; for an archive, use 'fsjournal backup - > FILE'", args[0])
			case follow:
				return a.followBackup(ctx, args[0], persist.FollowOptions{Keep: time.Duration(keep), Interval: time.Duration(interval)})
			case toStream && a.terminal:
				return usagef("an archive is not for a terminal; send it to a file or a pipe")
			}
			db, err := a.open(copying)
			if err != nil {
				return err
			}
			update, done := a.progress("copying")
			if toStream {
				_, err := db.BackupTo(ctx, os.Stdout, update)
				done()
				return noCopy(err)
			}
			copied, err := db.Backup(ctx, args[0], &persist.BackupOptions{Link: link, Progress: update})
			done()
			return a.printCopied(copied, err)
		},
	}
	cmd.Flags().StringVar(&link, "link", "", "share unchanged files with this earlier `backup`, as hard links")
	cmd.Flags().BoolVar(&follow, "follow", false, "write a base and then increments, until Ctrl-C")
	cmd.Flags().Var(&keep, "keep", "how far back a restore can go, with --follow (default 1d)")
	cmd.Flags().Var(&interval, "interval", "the pause between increments, with --follow (default 1s)")
	return cmd
}

// followBackup goes on with the store that takes the place of the first, as after a restore.
func (a *app) followBackup(ctx context.Context, folder string, opts persist.FollowOptions) error {
	announced := false
	opts.Report = func(_ time.Time, err error) {
		if err == nil && !announced {
			announced = true
			a.message("%s is up to date, and follows the store until Ctrl-C", folder)
		}
	}
	db, err := a.open(copying)
	for err == nil {
		err = db.FollowBackup(ctx, folder, &opts)
		if !errors.Is(err, persist.ErrMustReopen) {
			break
		}
		a.message("%v", err)
		_ = db.Close() // it has failed, and has written nothing
		announced = false
		db, err = a.awaitStore(ctx)
	}
	return err
}

// awaitStore opens the store once that is possible, and says every minute why it is not.
func (a *app) awaitStore(ctx context.Context) (*persist.DB, error) {
	for tries := 0; ; tries++ {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(time.Second):
		}
		db, err := a.open(copying)
		if err == nil {
			return db, nil
		}
		if tries%60 == 0 {
			a.message("the backup waits for the store: %v", err)
		}
	}
}

func noCopy(err error) error {
	if errors.Is(err, context.Canceled) {
		return errors.New("interrupted; no copy was made")
	}
	return err
}

func (a *app) printCopied(c persist.Copied, err error) error {
	if err != nil {
		return noCopy(err)
	}
	counts := map[string]any{"files": c.Files, "bytes": c.Bytes, "linked": c.Linked}
	files, bytes := counted(c.Files, "file"), counted(c.Bytes, "byte")
	if c.Time.IsZero() {
		return a.printEither(counts, "copied %s (%s), %d of them as links", files, bytes, c.Linked)
	}
	counts["time"] = c.Time
	return a.printEither(counts, "copied %s (%s), as they were at %s", files, bytes, c.Time.Format(time.RFC3339Nano))
}
