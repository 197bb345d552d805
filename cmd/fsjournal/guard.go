package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

// classArgument returns the class that a command works on, if its Use starts with one.
func classArgument(cmd *cobra.Command, args []string) string {
	if arg(strings.Fields(cmd.Use), 1) == "CLASS" {
		return arg(args, 0)
	}
	return ""
}

// refuseJournal keeps commands for keys from changing a journal or its
// projections' state, whose files only make sense together.
func refuseJournal(ctx context.Context, db *persist.DB, class string) error {
	journal, err := journalfs.Exists(ctx, db, class)
	what := "a journal"
	if base, ok := strings.CutSuffix(class, ".state"); ok && base != "" && !journal && err == nil {
		journal, err = journalfs.Exists(ctx, db, base)
		what = "the state of a journal's projections"
	}
	if err != nil || !journal {
		return err
	}
	return adviceError{fmt.Errorf("class %q holds %s, which this command would damage", class, what),
		"nothing was changed; use 'fsjournal journal' to record, cancel, import or erase"}
}

// requireClass fails for a class that has no folder, which is probably misspelt.
func requireClass(ctx context.Context, db *persist.DB, class string) error {
	classes, err := db.Classes(ctx)
	if err != nil || class == "" || slices.Contains(classes, class) {
		return err
	}
	return noClassError(class)
}

type noClassError string

func (e noClassError) Error() string {
	return fmt.Sprintf("there is no class %q; 'fsjournal ls' lists the classes", string(e))
}

func (noClassError) Unwrap() error { return persist.ErrNotFound }

// refuseNearMiss fails for a directory that is no store, but is just above one or
// in one. Its version files would let it pass for a store with other classes.
func refuseNearMiss(dir string) error {
	isStore := func(dir string) bool {
		info, err := os.Stat(filepath.Join(dir, disk.MetaFolder))
		return err == nil && info.IsDir()
	}
	path, err := filepath.Abs(dir)
	if err != nil || isStore(path) {
		return err
	}
	children, _ := os.ReadDir(path) // opening the store reports any error
	for _, child := range children {
		if child.IsDir() && isStore(filepath.Join(path, child.Name())) {
			return fmt.Errorf("there is no store in %s; did you mean %s?", dir, filepath.Join(dir, child.Name()))
		}
	}
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if above := filepath.Dir(path); isStore(above) {
			return fmt.Errorf("%s lies in the store %s; name that, or a directory outside it", dir, above)
		}
	}
	return nil
}
