// Package retry repeats an attempt, with growing pauses, until it is done.
package retry

import (
	"context"
	"time"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

// While calls try for as long as its error satisfies again, or until ctx ends.
func While(ctx context.Context, again func(error) bool, try func() error) error {
	const first, short, longest = 20 * time.Microsecond, time.Millisecond, 2 * time.Millisecond
	var waited time.Duration
	for pause := first; ; pause = min(2*pause, longest) {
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
