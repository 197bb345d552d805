package shm

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/vfs"
)

func newFile(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "page")
	require.NoError(t, os.WriteFile(path, make([]byte, Size), 0o600))
	return path
}

func attach(t *testing.T, path string, onFault func() bool) *Region {
	f, err := vfs.OS.OpenRW(path)
	require.NoError(t, err)
	r := New(onFault)
	require.NoError(t, r.Attach(f, true))
	t.Cleanup(func() { require.NoError(t, r.Close()) })
	return r
}

// eitherWay runs a test with this processor's way to reach a word, and with the lock.
func eitherWay(t *testing.T, test func(*testing.T)) {
	t.Run("native", test)
	defer func(before bool) { needsLock = before }(needsLock)
	needsLock = true
	t.Run("locked", test)
}

func TestWordsAreAtomicAcrossProcesses(t *testing.T) {
	const rounds, bothHalves = 20_000, 1<<32 + 1
	eitherWay(t, func(t *testing.T) {
		path, isChild := os.LookupEnv("SHM_TEST_FILE")
		var child *exec.Cmd
		if !isChild {
			path = newFile(t)
			child = exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name())
			child.Env = append(os.Environ(), "SHM_TEST_FILE="+path)
			require.NoError(t, child.Start())
		}
		r := attach(t, path, nil)
		word, arrived := WordAt[uint64](r, 8), WordAt[uint32](r, 4)
		for arrived.Add(1); arrived.Load() < 2; {
			runtime.Gosched()
		}
		for range rounds {
			word.Add(bothHalves)
			if value := word.Load(); value>>32 != value&(1<<32-1) {
				t.Fatalf("the halves of %x differ", value)
			}
		}
		if !isChild {
			require.NoError(t, child.Wait())
			require.Equal(t, uint64(2*rounds*bothHalves), word.Load())
		}
	})
}

func TestATruncatedFileIsAFaultAndNoCrash(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a mapped file cannot be truncated")
	}
	eitherWay(t, func(t *testing.T) {
		path, faults := newFile(t), 0
		word := WordAt[int64](attach(t, path, func() bool {
			faults++
			return faults == 1 && os.Truncate(path, Size) == nil
		}), 16)

		require.NoError(t, os.Truncate(path, 0))
		word.Store(-7)
		require.Equal(t, int64(-7), WordAt[int64](attach(t, path, nil), 16).Load(), "the owner cleared the fault")

		require.NoError(t, os.Truncate(path, 0))
		require.Zero(t, word.Load())
		word.Raise(3)
		require.Equal(t, int64(3), word.Load(), "the word is private")
		require.Equal(t, 2, faults)
	})
}
