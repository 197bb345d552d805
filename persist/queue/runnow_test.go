package queue_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/queue"
)

func TestRunNowEndsEveryKindOfWait(t *testing.T) {
	// A large job waits in its place.
	for _, value := range []string{"small", strings.Repeat("x", 200<<10)} {
		ctx, dir := t.Context(), t.TempDir()
		_, q := open(t, dir, &queue.Options{Attempts: 2})
		_, operator := open(t, dir, nil)
		id, err := q.Put(ctx, value, queue.Delay(time.Hour))
		require.NoError(t, err)
		for _, attempt := range []int{1, 2, 1} { // after a delay, a backoff and death
			_, err := q.TryTake(ctx)
			require.ErrorIs(t, err, queue.ErrEmpty)
			require.NoError(t, operator.RunNow(ctx, id))
			job := take(t, q, value, attempt)
			require.ErrorIs(t, operator.RunNow(ctx, id), queue.ErrRunning)
			require.NoError(t, job.Retry(ctx, errors.New("offline"), time.Hour))
		}
		require.ErrorIs(t, operator.RunNow(ctx, "typo"), persist.ErrNotFound)
	}
}
