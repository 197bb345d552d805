package persist_test

import (
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
)

func TestChangesMissAndRepeatNothingBesideAWriter(t *testing.T) {
	const writes = 300
	db, dir := newStore(t)
	reader := open(t, dir, persist.Options{ReadOnly: true})
	_, cursor := changesSince(t, reader, persist.Cursor{})
	var writer sync.WaitGroup
	defer writer.Wait()
	var want, got []string
	for i := range writes {
		want = append(want, strconv.Itoa(i%7))
	}
	writer.Go(func() {
		for i, key := range want {
			_, err := db.Store(t.Context(), "c", key, i)
			assert.NoError(t, err)
			if i%3 == 0 {
				assert.NoError(t, db.Checkpoint(t.Context()))
			}
			if i%10 == 0 {
				_, err := db.GC(t.Context())
				assert.NoError(t, err)
			}
		}
	})
	for len(got) < writes && !t.Failed() {
		var sets []string
		sets, cursor = changesSince(t, reader, cursor)
		got = append(got, sets...)
	}
	require.Equal(t, want, got)
}
