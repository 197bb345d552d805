package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"slices"

	"golang.org/x/term"
)

// app is what every command shares.
type app struct {
	ctx    context.Context // the command's
	cancel context.CancelCauseFunc

	args  []string // the whole command line
	class string   // the class whose keys the command works on, if any

	dir  string // --dir
	json bool   // --json

	in       io.Reader     // standard input; a read ends at Ctrl-C
	out      *bufio.Writer // standard output; flushed at the end
	terminal bool          // whether that is a terminal

	started bool           // the arguments were accepted
	answers bool           // status 1 is the command's answer, so a failure gives 2
	closers []func() error // for finish to call, last first
}

func newApp(ctx context.Context, args []string) *app {
	a := &app{args: args, out: bufio.NewWriterSize(os.Stdout, 64<<10), terminal: isTerminal(os.Stdout)}
	a.ctx, a.cancel = context.WithCancelCause(ctx)
	a.in = &interruptible{a.ctx, os.Stdin}
	return a
}

var errOutputClosed = errors.New("nothing reads standard output any more")

// cancelOnClosedOutput cancels the command when nothing reads its output any more. Otherwise a command
// would only notice at its next write, which may never come.
func (a *app) cancelOnClosedOutput() {
	go func() {
		if awaitClosedOutput() {
			a.cancel(errOutputClosed)
		}
	}()
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// atExit has closer called when the command ends.
func (a *app) atExit(closer func() error) { a.closers = append(a.closers, closer) }

// finish runs the closers before it flushes the output, so that SIGPIPE cannot interrupt them.
func (a *app) finish() (err error) {
	for _, closer := range slices.Backward(a.closers) {
		err = errors.Join(err, closer())
	}
	return errors.Join(err, a.out.Flush())
}

// interruptible abandons a blocked read when its context ends.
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
