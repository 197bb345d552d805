package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/persist"
)

func init() { register(groupKeys, pathCommand) }

// A running program makes a deferred file within about a second.
const (
	fileWait = 5 * time.Second
	filePoll = 50 * time.Millisecond
)

func pathCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "path CLASS KEY",
		Short:   "Print the file that holds a key's value",
		Long:    "Print the file that holds a key's value. If a running program has yet to make that file, wait for it.",
		Example: `  ls -l "$(fsjournal path pages FrontPage)"`,
		RunE: a.withStore(reading, func(ctx context.Context, db *persist.DB, args []string) error {
			v, err := awaitFile(ctx, db, args[0], args[1])
			if err != nil {
				return err
			}
			path := db.Path(v)
			return a.printEither(struct {
				versionJSON
				Path string `json:"path"`
			}{jsonOf(v), path}, "%s", path)
		}),
	}
}

// awaitFile returns the key's present version once that has a file. Appending to the path of
// a file that is still to come would replace the value.
func awaitFile(ctx context.Context, db *persist.DB, class, key string) (persist.Version, error) {
	for began := time.Now(); ; time.Sleep(filePoll) {
		health, err := db.Health(ctx) // first, since the last writer makes its files before it leaves
		if err != nil {
			return persist.Version{}, err
		}
		value, err := db.Open(ctx, class, key)
		if err != nil {
			return persist.Version{}, err
		}
		_, err = os.Lstat(db.Path(value.Version))
		if closeErr := value.Close(); !errors.Is(err, fs.ErrNotExist) {
			return value.Version, errors.Join(err, closeErr)
		}
		err = fmt.Errorf("%s/%s: the value is in the commit log, and has no file yet", class, key)
		if health.Writers == 0 {
			return persist.Version{}, adviceError{err, "'fsjournal get' prints it, and 'fsjournal gc' makes the file"}
		} else if time.Since(began) > fileWait {
			return persist.Version{}, adviceError{err, "the key may be changing too often, or the disk is full; use 'fsjournal get' or 'fsjournal edit'"}
		}
	}
}
