package scenario

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/keys"
	"github.com/fsjournal/fsjournal/persist"
)

const memoryLimit = 100_000_000

var manyKeys = flag.Int("keys", 1_000_000, "the size of the store that is copied in little memory")

func init() { roles["limited"] = limited }

// statusBytes returns a size from the kernel's description of this process.
func statusBytes(field string) (uint64, error) {
	status, err := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), field+":")
	var kilobytes uint64
	_, scanErr := fmt.Sscan(rest, &kilobytes)
	return kilobytes << 10, errors.Join(err, scanErr)
}

// limited runs a job in the folder of its first argument, under a limit that the kernel enforces.
// It leaves its peak resident memory in the file "peak".
func limited(_ context.Context, args []string) error {
	// The limit counts what is mapped, so it must allow for the runtime's tables that are never touched.
	mapped, mappedErr := statusBytes("VmData")
	resident, residentErr := statusBytes("VmRSS")
	limit := mapped - resident + memoryLimit
	if err := errors.Join(mappedErr, residentErr, os.Chdir(args[0]), unix.Setrlimit(unix.RLIMIT_DATA, &unix.Rlimit{Cur: limit, Max: limit})); err != nil {
		return err
	}
	files, err := runJob(context.Background(), args[1])
	if err != nil {
		return err
	}
	if strconv.Itoa(files) != args[2] {
		return fmt.Errorf("it has handled %d files, and not %s", files, args[2])
	}
	peak, err := statusBytes("VmHWM")
	return errors.Join(err, os.WriteFile("peak", fmt.Appendf(nil, "%d MB", peak/1e6), 0o600))
}

// runJob returns how many files the job has handled. Whatever no later job needs goes into "out".
func runJob(ctx context.Context, job string) (files int, err error) {
	progress := func(_, _ int64) {}
	switch job {
	case "check":
		findings, err := journalfs.Check(ctx, "store", &persist.CheckOptions{Unverified: func(string) { files++ }})
		return files - len(findings), err
	case "restore a folder", "restore a stream":
		from := map[string]string{"restore a folder": "backup", "restore a stream": "backup.tar"}[job]
		copied, err := persist.Restore(ctx, from, "out", progress)
		return copied.Files, err
	}
	dir, opts := "store", persist.Options{ReadOnly: true}
	if strings.HasPrefix(job, "import") {
		dir, opts = "imported", persist.Options{NoGC: true} // as the command opens it
	}
	db, err := persist.Open(dir, &opts)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	switch job {
	case "export":
		done, err := db.Export(ctx, persist.Query{Class: "orders"}, "exported", progress)
		return done.Written, err
	case "import":
		done, err := db.Import(ctx, "orders", "exported", progress)
		return done.Written, err
	case "import again":
		done, err := db.Import(ctx, "orders", "exported", progress)
		return done.Unchanged, errors.Join(err, os.Rename("exported", "out"))
	case "stats":
		stats, err := db.Stats(ctx)
		if err != nil {
			return 0, err
		}
		_, err = db.DiskUsage(ctx)
		return stats[0].Keys, err
	case "follow", "follow again":
		return backUpContinuously(ctx, db)
	case "back up to a folder":
		copied, err := db.Backup(ctx, "backup", &persist.BackupOptions{Progress: progress})
		return copied.Files, err
	}
	archive, err := os.Create("backup.tar")
	if err != nil {
		return 0, err
	}
	copied, err := db.BackupTo(ctx, archive, progress)
	return copied.Files, errors.Join(err, archive.Close())
}

// backUpContinuously runs a continuous backup until it has caught up, and returns the number of files that it holds.
func backUpContinuously(ctx context.Context, db *persist.DB) (files int, err error) {
	following, stop := context.WithCancel(ctx)
	defer stop()
	if err := db.FollowBackup(following, "archives", &persist.FollowOptions{Report: func(time.Time, error) { stop() }}); err != nil {
		return 0, err
	}
	copied, err := persist.Restore(ctx, "archives", "out", nil)
	return copied.Files, err
}

// makeStore writes the files of a store directly, which is quicker than a commit.
func makeStore(t *testing.T, dir string, keysPerFolder int) {
	db, err := persist.Open(dir, nil)
	require.NoError(t, err)
	require.NoError(t, db.Close())
	written := keys.FormatTime(time.Now().Add(-time.Hour))
	for i := range *manyKeys {
		folder := filepath.Join(dir, "orders", strconv.Itoa(i/keysPerFolder))
		if i%keysPerFolder == 0 {
			require.NoError(t, os.MkdirAll(folder, 0o700))
		}
		name := fmt.Sprintf("order-%016x.%s.txt", uint64(i)*0x9e3779b97f4a7c15, written)
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte("1"), 0o600))
	}
}

func TestALargeStoreIsCopiedInLittleMemory(t *testing.T) {
	if !crashtest.Long() {
		t.Skip("it needs -long, some minutes, and 15 GB in the temporary folder")
	}
	for name, keysPerFolder := range map[string]int{"one folder": *manyKeys, "many folders": 4} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			makeStore(t, filepath.Join(dir, "store"), keysPerFolder)
			for _, job := range []string{
				"check", "stats", "export", "import", "import again", "back up to a stream", "restore a stream",
				"back up to a folder", "restore a folder", "follow", "follow again",
			} {
				child, err := crashtest.Spawn("limited", dir, job, strconv.Itoa(*manyKeys))
				require.NoError(t, err)
				require.NoError(t, child.StopPatiently(), job)
				peak, err := os.ReadFile(filepath.Join(dir, "peak"))
				require.NoError(t, errors.Join(err, os.RemoveAll(filepath.Join(dir, "out"))))
				t.Logf("%-20s %s", job, peak)
			}
		})
	}
}
