package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/persist"
)

func init() { register(groupOperations, adoptCommand) }

func adoptCommand(a *app) *cobra.Command {
	var opts persist.AdoptOptions
	cmd := &cobra.Command{
		Use:   "adopt CLASS",
		Short: "Turn plain files in a class's folder into keys",
		Long: `Store each plain file that lies in a class's folder, with its path there as the key,
print the key, and remove the file. It replaces no value, and is safe to run again.
It leaves links, hidden files, editors' backups and unfinished downloads alone.`,
		Example:           "  cp *.png data/photos/\n  fsjournal adopt photos --dry-run\n  fsjournal adopt photos",
		ValidArgsFunction: a.completeWith(classNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			how := changing
			if opts.DryRun {
				how = dryRunning
			}
			return a.withStore(how, func(ctx context.Context, db *persist.DB, args []string) error {
				files, err := db.Adopt(ctx, args[0], &opts)
				if err == nil && len(files) == 0 {
					err = requireClass(ctx, db, args[0])
				}
				return cmp.Or(err, a.printAdoptions(files))
			})(cmd, args)
		},
	}
	cmd.Flags().BoolVarP(&opts.DryRun, "dry-run", "n", false, "only print the keys")
	return cmd
}

func (a *app) printAdoptions(files []persist.Adoption) error {
	var failed failures
	for _, f := range files {
		switch {
		case f.Ignored != "":
			a.messageAfterOutput("ignored %s: %s", f.Path, f.Ignored)
		case errors.Is(f.Err, persist.ErrConflict):
			failed.add(a, summaryError{fmt.Sprintf("%s: the key %q has another value; rename the file, or use 'fsjournal put --file'", f.Path, f.Key), f.Err})
		case f.Err != nil:
			failed.add(a, fmt.Errorf("%s: %w", f.Path, f.Err))
		default:
			if err := a.printEither(map[string]string{"path": f.Path, "key": f.Key}, "%s", f.Key); err != nil {
				return err
			}
		}
	}
	return failed.summary("file", "left in place")
}
