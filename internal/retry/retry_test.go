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

func TestALongWaitPollsEveryTwoMilliseconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		attempts := 0
		err := While(ctx, isBusy, func() error {
			attempts++
			return errBusy
		})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.InDelta(t, 500, attempts, 10)
	})
}
