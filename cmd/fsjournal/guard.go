package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/internal/disk"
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
	journal, err := holdsJournal(ctx, db, class)
	what := "a journal"
	if base, ok := strings.CutSuffix(class, ".state"); ok && base != "" && !journal && err == nil {
		journal, err = holdsJournal(ctx, db, base)
		what = "the state of a journal's projections"
	}
	if err != nil || !journal {
		return err
	}
	return adviceError{fmt.Errorf("class %q holds %s, which this command would damage", class, what),
		"nothing was changed; use 'fsjournal journal' to record, cancel, import or erase"}
}

var journalFile = regexp.MustCompile(`^(recent/\d{12}|packs/\d{12}-\d{12}(-e\d+)?)$`)

// holdsJournal goes by the class's files, since a copied store may lack its settings.
func holdsJournal(ctx context.Context, db *persist.DB, class string) (bool, error) {
	if r, err := db.Retention(class); err != nil || r.Permanent && class == "journal" {
		return err == nil, err
	}
	for _, folder := range []string{"recent/0", "packs/0"} {
		for v, err := range db.Search(ctx, persist.Query{Class: class, Prefix: folder}) {
			if err != nil || v.Ext == "jsonl" && journalFile.MatchString(v.Key) {
				return err == nil, err
			}
		}
	}
	return hasManifest(ctx, db, class)
}

// hasManifest recognises a journal that has no entries left.
func hasManifest(ctx context.Context, db *persist.DB, class string) (bool, error) {
	value, err := db.Open(ctx, class, "manifest")
	if errors.Is(err, persist.ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer value.Close() //nolint:errcheck // it is only read
	var manifest struct{ Format, Through, Erasures *int64 }
	parsed := value.Ext == "json" && json.NewDecoder(value).Decode(&manifest) == nil
	return parsed && manifest.Format != nil && manifest.Through != nil && manifest.Erasures != nil, nil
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
