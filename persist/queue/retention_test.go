package queue_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/queue"
)

func TestOpenKeepsTheClasssHistoryAndEndsItsExpiry(t *testing.T) {
	db, _ := open(t, t.TempDir(), nil)
	require.NoError(t, db.SetRetention(t.Context(), "mail", persist.Retention{Versions: 3, For: time.Hour, All: true, Expire: time.Minute}))
	_, err := queue.Open(t.Context(), db, "mail", nil)
	require.NoError(t, err)
	got, err := db.Retention("mail")
	require.NoError(t, err)
	require.Equal(t, persist.Retention{Versions: 3, For: time.Hour, All: true, Permanent: true}, got)
}
