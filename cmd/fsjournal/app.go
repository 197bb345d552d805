package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/fsjournal/fsjournal/persist"
)

// app is what every command shares.
type app struct {
	ctx    context.Context // the command's
	cancel context.CancelCauseFunc

	args  []string // the whole command line
	class string   // the one whose keys the command works on, if any

	dir  string // --dir
	json bool   // --json

	in       io.Reader     // standard input; a read ends at Ctrl-C
	out      *bufio.Writer // standard output; flushed at the end
	terminal bool          // whether that is a terminal

	started bool           // the arguments were accepted
	closers []func() error // for finish to call, last first
}

func newApp(ctx context.Context, args []string) *app {
	a := &app{args: args, out: bufio.NewWriterSize(os.Stdout, 64<<10), terminal: isTerminal(os.Stdout)}
	a.ctx, a.cancel = context.WithCancelCause(ctx)
	a.in = &interruptible{a.ctx, os.Stdin}
	return a
}

var errOutputClosed = errors.New("nothing reads standard output any more")

// endWithReader cancels the command once its output's reader has gone. Without
// it, a command would only notice at its next write, which may never come.
func (a *app) endWithReader() {
	go func() {
		if awaitClosedOutput() {
			a.cancel(errOutputClosed)
		}
	}()
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// atExit has closer called when the command ends.
func (a *app) atExit(closer func() error) { a.closers = append(a.closers, closer) }

// finish closes before it prints, so that a closed pipe cannot cut that short.
func (a *app) finish() (err error) {
	for _, closer := range slices.Backward(a.closers) {
		err = errors.Join(err, closer())
	}
	return errors.Join(err, a.out.Flush())
}

func (a *app) storeDir() (string, error) {
	if dir := cmp.Or(a.dir, os.Getenv("FSJOURNAL_DIR")); dir != "" {
		return dir, refuseNearMiss(dir)
	}
	return "", usagef("name the store with --dir or FSJOURNAL_DIR")
}

// access is what a command may do to the store.
type access int

const (
	reading  access = iota // create and change nothing; the output is all that it is for
	copying                // read the store, and write files elsewhere
	changing               // write to a store that exists
	creating               // make the store if need be
)

// open opens the store until the command ends. No command collects garbage
// unless asked to, and none changes the keys of a journal.
func (a *app) open(how access) (*persist.DB, error) {
	dir, err := a.storeDir()
	if err != nil {
		return nil, err
	}
	if how != creating {
		if err := requireStore(dir); err != nil {
			return nil, err
		}
	}
	readOnly := how == reading || how == copying
	db, err := persist.Open(dir, &persist.Options{ReadOnly: readOnly, NoGC: true, Logger: slog.New(messageHandler{a})})
	if err != nil {
		return nil, err
	}
	a.atExit(db.Close)
	if how == reading {
		a.endWithReader()
	}
	if !readOnly && a.class != "" {
		return db, refuseJournal(a.ctx, db, a.class)
	}
	return db, nil
}

// withStore is a command's work on the open store.
func (a *app) withStore(how access, work func(context.Context, *persist.DB, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		db, err := a.open(how)
		if err != nil {
			return err
		}
		return withHint(cmd.Context(), db, work(cmd.Context(), db, args))
	}
}

func requireStore(dir string) error {
	ok, err := persist.IsStore(dir)
	if !ok && (err == nil || errors.Is(err, fs.ErrNotExist)) {
		return fmt.Errorf("there is no store in %s; check --dir, or make one with put or an import", dir)
	}
	return err
}

// messageHandler prints the library's warnings as messages.
type messageHandler struct{ app *app }

func (messageHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn
}
func (h messageHandler) WithAttrs([]slog.Attr) slog.Handler { return h }
func (h messageHandler) WithGroup(string) slog.Handler      { return h }

func (h messageHandler) Handle(_ context.Context, r slog.Record) error {
	parts := []string{r.Message}
	r.Attrs(func(attr slog.Attr) bool {
		parts = append(parts, attr.String())
		return true
	})
	h.app.message("%s", strings.Join(parts, "; "))
	return nil
}

// interruptible gives up a blocked read when its context ends.
type interruptible struct {
	ctx    context.Context
	source io.Reader
}

func (r *interruptible) Read(p []byte) (int, error) {
	var n int
	buf, done := make([]byte, len(p)), make(chan error, 1) // the read may outlast p
	go func() {
		var err error
		n, err = r.source.Read(buf)
		done <- err
	}()
	select {
	case err := <-done:
		return copy(p, buf[:n]), err
	case <-r.ctx.Done():
		return 0, r.ctx.Err()
	}
}
