// Package retry repeats an attempt, with growing pauses, until it is done.
package retry

import (
	"context"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

const maxPause = 100 * time.Millisecond

// longestPause returns how long [While] may pause once it has waited for some time. That grows with
// the wait, or hundreds of waiters would take the processor from the one that they wait for.
func longestPause(waited time.Duration) time.Duration {
	return min(max(waited/16, 2*time.Millisecond), maxPause)
}

// While calls try for as long as its error satisfies again, or until ctx ends.
func While(ctx context.Context, again func(error) bool, try func() error) error {
	const first, short = 20 * time.Microsecond, time.Millisecond
	var waited time.Duration
	for pause := first; ; pause = min(2*pause, longestPause(waited)) {
		if err := ctx.Err(); err != nil {
			return err
		}
		err := try()
		if err == nil || !again(err) {
			return err
		}
		if waited < LongWait && waited+pause >= LongWait {
			report(err)
		}
		waited += pause
		if pause < short {
			vfs.Pause(pause)
		} else {
			time.Sleep(pause)
		}
	}
}
