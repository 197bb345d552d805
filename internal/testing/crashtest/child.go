package crashtest

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
)

// Role is what a child process does. Its context ends when the parent stops it
// or dies. An error means that a promise was broken.
type Role func(ctx context.Context, args []string) error

const roleVariable = "FSJOURNAL_TEST_ROLE"

// PlayRole belongs at the top of TestMain. In a child process it plays the role
// that the parent asked for, and exits.
func PlayRole(roles map[string]Role) {
	name := os.Getenv(roleVariable)
	if name == "" {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		_, _ = io.Copy(io.Discard, os.Stdin) // an error is the end of the input too
	}()
	if err := roles[name](ctx, os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Ready tells the parent that the child is at work, and may be killed or paused.
func Ready() { fmt.Println() }

// Child is the test binary, running again in a role.
type Child struct {
	role   string
	cmd    *exec.Cmd
	stdin  io.Closer
	stdout *bufio.Reader
	stderr bytes.Buffer
}

// Spawn starts a child, which must be ended with Stop or Kill.
func Spawn(role string, args ...string) (*Child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	c := &Child{role: role, cmd: exec.CommandContext(context.Background(), self, args...)}
	// The race detector would otherwise hold up each exit by a second.
	c.cmd.Env = append(os.Environ(), roleVariable+"="+role, "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	c.cmd.Stderr = &c.stderr
	if c.stdin, err = c.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	stdout, err := c.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	c.stdout = bufio.NewReader(stdout)
	return c, c.cmd.Start()
}

// AwaitReady waits for the child's next call of [Ready].
func (c *Child) AwaitReady() error {
	return Guard(func() error {
		if _, err := c.stdout.ReadString('\n'); err != nil {
			return fmt.Errorf("%s ended before it was ready: %w", c.role, err)
		}
		return nil
	})
}

// Stop asks the child to finish, and returns its failure if it had one.
func (c *Child) Stop() error { return c.stop(func() error { return Guard(c.cmd.Wait) }) }

// StopPatiently is Stop for a child whose work may take any time.
func (c *Child) StopPatiently() error { return c.stop(c.cmd.Wait) }

func (c *Child) stop(wait func() error) error {
	if err := errors.Join(c.stdin.Close(), wait()); err != nil {
		_ = c.cmd.Process.Kill() // in case it hangs
		return fmt.Errorf("%s: %w: %s", c.role, err, c.stderr.String())
	}
	return nil
}

// Kill ends the child at once, and returns its failure if it had one before.
func (c *Child) Kill() error {
	_ = c.cmd.Process.Kill() // it may have ended by itself
	if err := c.cmd.Wait(); err != nil && c.stderr.Len() > 0 {
		return fmt.Errorf("%s: %w: %s", c.role, err, c.stderr.String())
	}
	return nil
}
