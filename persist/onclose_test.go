package persist_test

import (
	"errors"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
)

func TestOnCloseRunsWhileTheStoreStillWorks(t *testing.T) {
	db, err := persist.Open(t.TempDir(), nil)
	require.NoError(t, err)
	require.NoError(t, db.OnClose(func() error {
		_, err := db.Store(t.Context(), "c", "k", "last words")
		require.NoError(t, err)
		require.ErrorIs(t, db.OnClose(func() error { return errors.New("too late") }), persist.ErrClosed)
		return io.EOF
	}))
	require.EqualError(t, db.Close(), io.EOF.Error())
}
