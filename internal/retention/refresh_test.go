package retention

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

type listCounter struct {
	vfs.FS
	lists int
}

func (c *listCounter) List(dir string, each func(string, vfs.Kind)) error {
	c.lists++
	return c.FS.List(dir, each)
}

// bareClasses returns the settings, all cached, of classes that have no settings file.
func bareClasses(t *testing.T, n int) (*Settings, *listCounter) {
	root := t.TempDir()
	for i := range n {
		require.NoError(t, os.MkdirAll(filepath.Join(root, fmt.Sprint("c", i), "folder"), 0o700))
	}
	d := disk.At(root)
	counter := &listCounter{FS: d.FS}
	d.FS = counter
	s, err := Load(d, func() int64 { return 0 })
	require.NoError(t, err)
	all, err := s.All()
	require.NoError(t, err)
	require.Len(t, all, n)
	counter.lists = 0
	return s, counter
}

func TestRefreshAllocatesInProportionToTheClasses(t *testing.T) {
	bytesEach := func(n int) uint64 {
		s, _ := bareClasses(t, n)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		require.NoError(t, s.Refresh())
		runtime.ReadMemStats(&after)
		return (after.TotalAlloc - before.TotalAlloc) / uint64(n)
	}
	assert.Less(t, bytesEach(400), 2*bytesEach(20))
}

func TestRefreshListsNoClassAndKeepsItCached(t *testing.T) {
	s, counter := bareClasses(t, 1)
	require.NoError(t, s.Refresh())
	class := fmt.Sprint("c", 0)
	var p Policy
	assert.Zero(t, testing.AllocsPerRun(10, func() { p, _ = s.Of(class) }))
	assert.True(t, p.All)
	assert.Zero(t, counter.lists)

	require.NoError(t, os.WriteFile(policyPath(s.dir, class), []byte("{}"), 0o600))
	require.NoError(t, s.Refresh())
	p, cached := s.Cached(class)
	assert.True(t, cached)
	assert.False(t, p.All)
}
