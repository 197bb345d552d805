package persist_test

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
)

func damagedPaths(t *testing.T, folder string) (paths []string) {
	findings, err := persist.Check(t.Context(), folder, nil)
	require.NoError(t, err)
	for _, f := range findings {
		require.True(t, f.Damage)
		paths = append(paths, f.Path)
	}
	return paths
}

func TestARestoreGetsPastADamagedBaseAndSaysSo(t *testing.T) {
	for _, at := range []int64{1100, 3000} { // in the header, and after it
		withFollowed(t, func(t *testing.T, f *followed) {
			stop := f.follow(persist.FollowOptions{Keep: time.Minute})
			f.write("a", "1")
			pass(time.Minute + 5*time.Second)
			f.write("b", "2")
			require.NoError(t, stop())
			require.Empty(t, damagedPaths(t, f.folder))
			// A copy in object storage keeps the older chain, as this folder does before it is pruned.
			bases := f.archives(".base.tar")
			require.Len(t, bases, 2)
			overwrite(t, bases[1], at, "?")
			require.Equal(t, bases[1:], damagedPaths(t, f.folder))

			defer slog.SetDefault(slog.Default())
			slog.SetDefault(slog.New(slog.NewTextHandler(f, nil)))
			f.holds(latest, "a=1", "b=2")
			assert.Contains(t, f.logged(), filepath.Base(bases[1]))

			overwrite(t, bases[0], at, "?")
			err := errorOf(f.restore(latest))
			require.ErrorIs(t, err, persist.ErrDamaged)
			require.ErrorContains(t, err, bases[0])
			require.ErrorContains(t, err, bases[1])
		})
	}
}

func TestAFailedRestoreNamesATimeThatWorks(t *testing.T) {
	withFollowed(t, func(t *testing.T, f *followed) {
		stop := f.follow(persist.FollowOptions{})
		for _, key := range []string{"a", "b", "c"} {
			f.write(key, "1")
		}
		require.NoError(t, stop())
		increments := f.archives(".increment.tar")
		require.NoError(t, f.vault.Remove(increments[1]))
		require.Equal(t, increments[2:], damagedPaths(t, f.folder))
		_, named, _ := strings.Cut(errorOf(f.restore(latest)).Error(), "the last state before that is from ")
		at, err := time.Parse(time.RFC3339Nano, named)
		require.NoError(t, err)
		f.holds(at, "a=1")
	})
}

func TestARestoreNamesAnArchiveThatWasCompressedInItsFolder(t *testing.T) {
	withFollowed(t, func(t *testing.T, f *followed) {
		stop := f.follow(persist.FollowOptions{})
		first := f.write("a", "1")
		f.write("b", "2")
		require.NoError(t, stop())
		archives := f.archives(".tar")
		for _, i := range []int{2, 0, 1} {
			require.NoError(t, f.vault.Rename(archives[i], archives[i]+".gz"))
			require.ErrorContains(t, errorOf(f.restore(latest)), "compressed with gzip")
			if i == 2 {
				f.holds(first, "a=1")
			}
		}
	})
}

func TestARestoreFromABlockedStreamEndsWithItsContext(t *testing.T) {
	db, _, _ := variedStore(t)
	var archive bytes.Buffer
	require.NoError(t, errorOf(db.BackupTo(t.Context(), &archive, nil)))
	dir := filepath.Join(t.TempDir(), "copy")
	for _, sent := range []int{0, archive.Len() / 2, archive.Len()} {
		synctest.Test(t, func(t *testing.T) {
			blocked, writer := io.Pipe()
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			_, err := persist.RestoreFrom(ctx, persist.BackupSource{Stream: io.MultiReader(bytes.NewReader(archive.Bytes()[:sent]), blocked)}, dir, nil)
			require.ErrorIs(t, err, context.DeadlineExceeded)
			assert.NoDirExists(t, dir)
			require.NoError(t, writer.Close())
		})
	}
}
