package retry

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

var errBusy = errors.New("busy")

func isBusy(err error) bool { return errors.Is(err, errBusy) }

func TestTheFirstFinalResultIsReturned(t *testing.T) {
	for _, final := range []error{nil, io.ErrUnexpectedEOF} {
		results := []error{errBusy, errBusy, final, errBusy}
		err := While(t.Context(), isBusy, func() error {
			next := results[0]
			results = results[1:]
			return next
		})
		require.Equal(t, final, err)
		require.Len(t, results, 1)
	}
}

func TestNoAttemptFollowsTheEndOfTheContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	attempts := 0
	try := func() error {
		attempts++
		cancel()
		return errBusy
	}
	require.ErrorIs(t, While(ctx, isBusy, try), context.Canceled)
	require.ErrorIs(t, While(ctx, isBusy, try), context.Canceled)
	require.Equal(t, 1, attempts)
}

func TestALongWaitTriesSeldomAndEndsSoon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for wait, most := range map[time.Duration]int{time.Second: 100, time.Minute: 700} {
			tries, began := 0, time.Now()
			err := While(t.Context(), func(error) bool { return true }, func() error {
				tries++
				if time.Since(began) < wait {
					return errors.ErrUnsupported
				}
				return nil
			})
			require.NoError(t, err)
			require.Less(t, tries, most)
			require.LessOrEqual(t, time.Since(began), wait+min(wait/16, maxPause))
		}
	})
}
