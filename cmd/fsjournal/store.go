package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/fsjournal/fsjournal/internal/store"
	"github.com/fsjournal/fsjournal/internal/syncnames"
	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

func (a *app) storeDir() (string, error) {
	if dir := cmp.Or(a.dir, os.Getenv("FSJOURNAL_DIR")); dir != "" {
		return dir, store.RefuseNearStore(dir)
	}
	return "", usagef("name the store with --dir or FSJOURNAL_DIR")
}

// access is what a command may do to the store.
type access int

const (
	reading    access = iota // only print, and create or change nothing
	copying                  // read the store, and write files elsewhere
	dryRunning               // only print what changing would do, and be refused where that would be
	changing                 // write to a store that exists
	creating                 // make the store if need be
)

// open opens the store until the command ends. No command collects garbage
// unless asked to, and none changes the keys of a journal.
func (a *app) open(how access) (*persist.DB, error) {
	dir, err := a.storeDir()
	if err == nil && how != creating {
		err = requireStore(dir)
	}
	if err != nil {
		return nil, err
	}
	readOnly := how == reading || how == copying || how == dryRunning
	db, err := persist.Open(dir, &persist.Options{ReadOnly: readOnly, NoGC: true, Logger: slog.New(messageHandler{a})})
	if err != nil {
		return nil, err
	}
	a.atExit(func() error { return a.close(db) })
	if how == reading || how == dryRunning {
		a.cancelOnClosedOutput()
	}
	guarded := !readOnly || how == dryRunning
	if guarded && a.class == syncnames.StateClass {
		return db, fmt.Errorf("class %q holds the state of sync, which this command would damage", a.class)
	}
	if how == creating && a.class == syncnames.ConflictClass {
		return db, fmt.Errorf("class %q holds the conflicts of syncs; use 'fsjournal conflicts' to resolve them", a.class)
	}
	if guarded && a.class != "" {
		return db, refuseJournal(a.ctx, db, a.class)
	}
	return db, nil
}

// close only warns of a full disk. The command's writes have taken effect, and its status must not deny that.
func (a *app) close(db *persist.DB) error {
	err := db.Close()
	if !vfs.IsFull(err) {
		return err
	}
	a.messageAfterOutput("the disk is full, so some values stay in the commit log until there is room for their files")
	return nil
}

// withStore returns a command's RunE, which opens the store and calls work.
func (a *app) withStore(how access, work func(context.Context, *persist.DB, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		db, err := a.open(how)
		if err != nil {
			return err
		}
		return a.withHint(cmd.Context(), db, work(cmd.Context(), db, args))
	}
}

func requireStore(dir string) error {
	ok, err := persist.IsStore(dir)
	if !ok && (err == nil || errors.Is(err, fs.ErrNotExist)) {
		return fmt.Errorf("there is no store in %s; check --dir, or make one with put or an import", dir)
	}
	return err
}

// withHint adds the likely reason why a key was not found, if there is one.
func (a *app) withHint(ctx context.Context, db *persist.DB, err error) error {
	missing, ok := errors.AsType[*persist.NotFoundError](err)
	if _, advised := errors.AsType[adviceError](err); !ok || advised {
		return err
	}
	if lacksClass(ctx, db, missing.Class) {
		return adviceError{err, noClassError(missing.Class).Error()}
	}
	for _, searchErr := range db.Search(ctx, persist.Query{Class: missing.Class, Prefix: missing.Key + "/", Limit: 1}) {
		if searchErr == nil {
			return adviceError{err, "that is a folder; 'fsjournal ls' lists its keys, and rm, mv and revert take it with --recursive"}
		}
	}
	if dir, dirErr := a.storeDir(); dirErr == nil && filepath.IsLocal(missing.Key) {
		if file, statErr := os.Lstat(filepath.Join(dir, missing.Class, missing.Key)); statErr == nil && file.Mode().IsRegular() {
			return adviceError{err, "that is the name of a file; 'fsjournal ls' lists the keys, and 'fsjournal adopt' turns plain files into keys"}
		}
	}
	return err
}

// refuseJournal keeps the key commands from changing a journal or its projections' state, whose files
// must stay consistent with each other.
func refuseJournal(ctx context.Context, db *persist.DB, class string) error {
	role, err := journalfs.RoleOf(ctx, db, class)
	if err != nil || role == journalfs.OrdinaryClass {
		return err
	}
	what := "a journal"
	if role == journalfs.StateClass {
		what = "the state of a journal's projections"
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

func lacksClass(ctx context.Context, db *persist.DB, class string) bool {
	return errors.Is(requireClass(ctx, db, class), noClassError(class))
}
