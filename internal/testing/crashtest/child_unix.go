//go:build unix

package crashtest

import "syscall"

// Pause stops the child where it is, with the locks that it holds.
func (c *Child) Pause() error { return c.cmd.Process.Signal(syscall.SIGSTOP) }

// Resume lets a paused child go on.
func (c *Child) Resume() error { return c.cmd.Process.Signal(syscall.SIGCONT) }
