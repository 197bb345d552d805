package main

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
	"github.com/fsjournal/fsjournal/persist"
)

func TestADeleteSucceedsThoughDeferredFilesHaveNoRoom(t *testing.T) {
	disk := simfs.New(simfs.Options{})
	process := disk.Start(nil)
	t.Cleanup(process.Exit)
	a := newApp(t.Context(), nil)
	a.dir = process.Path("store")
	db, err := a.open(creating)
	require.NoError(t, err)
	var b persist.Batch
	for i := range 200 {
		b.Store("c", strconv.Itoa(i), "v", persist.Deferred())
	}
	_, err = db.Commit(t.Context(), &b)
	require.NoError(t, err)
	disk.SetCapacity(disk.Used())
	_, err = db.Delete(t.Context(), "c", "0")
	require.NoError(t, err)
	require.NoError(t, a.finish())
}
