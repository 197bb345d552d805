//go:build unix

package main

import (
	"errors"

	"golang.org/x/sys/unix"
)

// awaitClosedOutput blocks until nothing reads standard output any more, and
// returns false if the system cannot tell. For a file it blocks for ever.
func awaitClosedOutput() bool {
	fds := []unix.PollFd{{Fd: int32(unix.Stdout), Events: unix.POLLHUP}}
	for {
		if _, err := unix.Poll(fds, -1); !errors.Is(err, unix.EINTR) {
			return err == nil && fds[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
		}
	}
}
