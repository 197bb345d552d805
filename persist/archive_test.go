package persist_test

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/persist"
)

// variedStore has every kind of thing that a backup must hold.
func variedStore(t *testing.T) (db *persist.DB, dir string, now func() time.Time) {
	db, clock, dir := newClockedStore(t, persist.Retention{Versions: 3})
	clock.advance(123456789)
	put(t, db, "k", "old")
	put(t, db, "k", "new", persist.TTL(time.Hour))
	put(t, db, strings.Repeat("é", 90)+"/../con", strings.Repeat("large", 100<<10))
	put(t, db, "gone", "value")
	require.NoError(t, errorOf(db.Delete(t.Context(), "c", "gone")))
	require.NoError(t, os.WriteFile(db.Path(put(t, db, "edited", "value")), []byte("by hand"), 0o600))
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "c", ".git"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "c", ".git", "notes"), []byte("mine"), 0o600))
	if runtime.GOOS != "windows" {
		require.NoError(t, os.Symlink(filepath.Join(".git", "notes"), filepath.Join(dir, "c", "link")))
	}
	clock.advance(-10 * time.Minute)
	put(t, db, "under a clock that is behind", "value")
	return db, dir, clock.now
}

func requireSameStore(t *testing.T, db *persist.DB, dir, copied string, now func() time.Time) {
	t.Helper()
	require.Equal(t, files(t, dir), files(t, copied))
	clocks := make([]string, 2)
	for i, root := range []string{dir, copied} {
		data, err := os.ReadFile(filepath.Join(root, ".fsjournal", "clock.json"))
		require.NoError(t, err)
		clocks[i] = string(data)
	}
	require.Contains(t, clocks[0], "behind")
	require.Equal(t, clocks[0], clocks[1])
	if runtime.GOOS != "windows" {
		to, err := os.Readlink(filepath.Join(copied, "c", "link"))
		require.NoError(t, err)
		require.Equal(t, ".git/notes", to)
	}
	findings, err := persist.Check(t.Context(), copied, nil)
	require.NoError(t, err)
	for _, finding := range findings {
		require.False(t, finding.Damage && !strings.Contains(finding.Problem, "future"), "%+v", finding)
	}
	other := open(t, copied, persist.Options{NoGC: true, Clock: now})
	kept, err := other.Retention("c")
	require.NoError(t, err)
	require.Equal(t, 3, kept.Versions)
	require.Equal(t, collect(t, db.History(t.Context(), "c", "k")), collect(t, other.History(t.Context(), "c", "k")))
	put(t, other, "k", "it can be written")
}

func TestAStreamRestoresEverything(t *testing.T) {
	db, dir, now := variedStore(t)
	var stream bytes.Buffer
	var done, total int64
	written, err := db.BackupTo(t.Context(), &stream, func(d, of int64) { done, total = d, of })
	require.NoError(t, err)
	assert.Equal(t, []int64{written.Bytes, written.Bytes}, []int64{done, total})

	copied := filepath.Join(t.TempDir(), "copy")
	restored, err := persist.RestoreFrom(t.Context(), persist.BackupSource{Stream: &stream}, copied, nil)
	require.NoError(t, err)
	written.Time = now()
	assert.Equal(t, written, restored)
	for name := range files(t, dir) {
		want, err := os.Stat(filepath.Join(dir, name))
		require.NoError(t, err)
		got, err := os.Stat(filepath.Join(copied, name))
		require.NoError(t, err)
		assert.Equal(t, want.ModTime(), got.ModTime(), name)
	}
	requireSameStore(t, db, dir, copied, now)
}

func TestTarMakesAStoreOfAWholeStreamOnly(t *testing.T) {
	if _, err := exec.LookPath("tar"); err != nil {
		t.Skip(err)
	}
	db, dir, now := variedStore(t)
	var stream bytes.Buffer
	require.NoError(t, errorOf(db.BackupTo(t.Context(), &stream, nil)))
	unpack := func(size int) (string, error) {
		cmd := exec.CommandContext(t.Context(), "tar", "xf", "-")
		cmd.Dir, cmd.Stdin = t.TempDir(), bytes.NewReader(stream.Bytes()[:size])
		return cmd.Dir, cmd.Run()
	}
	whole, err := unpack(stream.Len())
	require.NoError(t, err)
	requireSameStore(t, db, dir, whole, now)

	lastContent := stream.Len() - 3*512
	for _, size := range []int{1024, 4096, 4100, stream.Len() / 3 &^ 511, lastContent - 512, lastContent, lastContent + 5} {
		part, _ := unpack(size) // tar misses a cut between two members
		_, err := persist.Open(part, nil)
		require.Error(t, err, "cut at %d of %d", size, stream.Len())
	}
}

func TestAContinuousBackupRestoresEverything(t *testing.T) {
	db, dir, now := variedStore(t)
	folder, copied := t.TempDir(), t.TempDir()
	require.NoError(t, catchUp(t, db, folder))
	// A folder becomes a file, and a file a link.
	require.NoError(t, os.RemoveAll(filepath.Join(dir, "c", ".git")))
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "c", "x"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "c", "x", "y"), nil, 0o600))
	require.NoError(t, os.Remove(filepath.Join(dir, "c", "link")))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "c", "link"), nil, 0o600))
	require.NoError(t, catchUp(t, db, folder))
	require.NoError(t, os.RemoveAll(filepath.Join(dir, "c", "x")))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "c", "x"), nil, 0o600))
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "c", ".git"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "c", ".git", "notes"), []byte("again"), 0o600))
	require.NoError(t, os.Remove(filepath.Join(dir, "c", "link")))
	if runtime.GOOS != "windows" {
		require.NoError(t, os.Symlink(".git/notes", filepath.Join(dir, "c", "link")))
	}
	require.NoError(t, catchUp(t, db, folder))
	require.NoError(t, errorOf(persist.Restore(t.Context(), folder, copied, nil)))
	requireSameStore(t, db, dir, copied, now)
}

// catchUp runs a continuous backup until its first report, and returns the error of that.
func catchUp(t *testing.T, db *persist.DB, folder string) (reported error) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	err := db.FollowBackup(ctx, folder, &persist.FollowOptions{Report: func(_ time.Time, err error) {
		reported = err
		stop()
	}})
	if reported != nil {
		return reported
	}
	return err
}

func TestBackupsHoldNoValueInMemory(t *testing.T) {
	db, _ := newStore(t)
	size := int64(crashtest.Scale(32, 1024)) << 20
	put(t, db, "large", io.LimitReader(rand.NewChaCha8([32]byte{}), size))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)

	folder := t.TempDir()
	require.NoError(t, catchUp(t, db, folder))
	require.NoError(t, catchUp(t, db, folder))
	from, to := io.Pipe()
	go func() { to.CloseWithError(errorOf(db.BackupTo(t.Context(), to, nil))) }()
	copied, err := persist.RestoreFrom(t.Context(), persist.BackupSource{Stream: from}, t.TempDir(), nil)
	require.NoError(t, err)
	require.Equal(t, size, copied.Bytes)

	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(size/2))
}

func TestAStalledStreamDoesNotHoldUpClose(t *testing.T) {
	db, _ := newStore(t)
	put(t, db, "k", "value")
	from, to := io.Pipe()
	failed := make(chan error)
	go func() { failed <- errorOf(db.BackupTo(t.Context(), to, nil)) }()
	require.NoError(t, errorOf(from.Read(make([]byte, 1))))
	require.NoError(t, db.Close())
	require.ErrorIs(t, <-failed, persist.ErrClosed)
	require.NoError(t, from.Close())
}

func TestKeysThatWereBackedUpUnderAnUnsetClockDoNotExpireWhenItIsSet(t *testing.T) {
	db, clock, _ := newClockedStore(t, persist.Retention{})
	put(t, db, "earlier", "value")
	clock.advance(-time.Duration(epoch.UnixNano()))
	put(t, db, "k", "value", persist.TTL(time.Hour))
	copied := t.TempDir()
	require.NoError(t, errorOf(db.Backup(t.Context(), copied, nil)))
	clock.advance(time.Duration(epoch.UnixNano()) + 24*time.Hour)
	assert.Equal(t, "value", text(t, open(t, copied, persist.Options{Clock: clock.now}), "k"))
}
