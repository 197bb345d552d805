package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/persist"
)

// afterFlag is a time flag that also takes any version that a watch prints.
type afterFlag struct {
	timeFlag
	version persist.Version
}

func (f *afterFlag) Set(text string) error {
	v, err := persist.ParseVersion(text)
	if err != nil || v.IsZero() {
		err = f.timeFlag.Set(text)
		v = persist.Version{Time: f.Time}
	}
	f.Time, f.version = v.Time, v
	return err
}

func watchCommand(a *app) *cobra.Command {
	var after afterFlag
	cmd := &cobra.Command{
		Use:   "watch [CLASS] [PREFIX]",
		Short: "Print changes as they happen",
		Long: `Print the version, extension, class and key of each change, until Ctrl-C.
The extension of a key that has expired is shown as "expired". The version of a
file that a person has edited includes the time of the edit.`,
		Example: `  fsjournal watch pages
  fsjournal watch orders --json --after 20270102T143605_123456789Z`,
		RunE: a.withStore(reading, func(ctx context.Context, db *persist.DB, args []string) error {
			t := a.table("VERSION", "EXT    ", "CLASS", "KEY")
			changes := db.Watch(ctx, arg(args, 0), arg(args, 1), after.version)
			if lacksClass(ctx, db, arg(args, 0)) {
				a.message("there is no class %q yet; waiting for it", args[0])
			}
			if a.terminal {
				a.message("watching; end with Ctrl-C")
			}
			for change, err := range changes {
				if ctx.Err() != nil {
					break // Ctrl-C is the normal end of a watch
				}
				if err == nil {
					err = a.printChange(t, change)
				}
				t.flush()
				if err != nil || a.out.Flush() != nil {
					return err
				}
			}
			return nil
		}),
	}
	cmd.Flags().Var(&after, "after", "first print what has changed since this version was written")
	return cmd
}

// changeJSON is a change as --json prints it.
type changeJSON struct {
	versionJSON
	Expired bool `json:"expired,omitzero"`
}

func (a *app) printChange(t *table, change persist.Change) error {
	switch {
	case change.Key == "":
		a.message("some changes since then are not known, so keys may be gone without a line that says so")
	case a.json:
		printed := changeJSON{jsonOf(change.Version), change.Expired}
		printed.Skipped = change.Skipped
		return a.printJSON(printed)
	case change.Expired:
		t.row(change.String(), "expired", change.Class, change.Key)
	default:
		t.row(change.String(), change.Ext, change.Class, change.Key)
	}
	return nil
}
