package persist_test

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
)

// copyInPlace writes a folder's files into those of another, which keep their inodes. It truncates
// none, so that an open store cannot notice the copy by a fault in its shared page.
func copyInPlace(t *testing.T, from, to string) {
	t.Helper()
	source := os.DirFS(from)
	require.NoError(t, fs.WalkDir(source, ".", func(name string, entry fs.DirEntry, err error) error {
		require.NoError(t, err)
		if entry.IsDir() {
			return os.MkdirAll(filepath.Join(to, name), 0o700)
		}
		data, err := fs.ReadFile(source, name)
		require.NoError(t, err)
		f, err := os.OpenFile(filepath.Join(to, name), os.O_WRONLY|os.O_CREATE, 0o600)
		require.NoError(t, err)
		_, err = f.Write(data)
		require.NoError(t, err)
		return f.Close()
	}))
}

func TestAnOlderCopyWrittenInPlaceFailsTheHandle(t *testing.T) {
	for name, c := range map[string]struct{ readOnly, writerStays bool }{
		"writable":                  {},
		"read-only":                 {readOnly: true},
		"read-only beside a writer": {readOnly: true, writerStays: true},
	} {
		t.Run(name, func(t *testing.T) {
			writer, dir := newStore(t)
			put(t, writer, "a", "1")
			require.NoError(t, writer.Close())
			older := t.TempDir()
			copyInPlace(t, dir, older)
			writer, err := persist.Open(dir, nil)
			require.NoError(t, err)
			defer func() { _ = writer.Close() }()
			put(t, writer, "a", "2")
			if !c.writerStays {
				require.NoError(t, writer.Close())
			}
			db, err := persist.Open(dir, &persist.Options{ReadOnly: c.readOnly})
			require.NoError(t, err)
			defer func() { _ = db.Close() }()
			require.Equal(t, "2", text(t, db, "a"))

			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			defer cancel()
			for set, followErr := range db.Changes(ctx, persist.Cursor{}, persist.ChangeQuery{Follow: true}) {
				err = followErr
				if set.CaughtUp {
					copyInPlace(t, older, dir)
				}
			}
			require.ErrorIs(t, err, persist.ErrMustReopen)
			_, err = db.Get(t.Context(), "c", "a")
			require.ErrorIs(t, err, persist.ErrMustReopen)
			if !c.readOnly {
				_, err = db.Store(t.Context(), "c", "b", "1")
				require.ErrorIs(t, err, persist.ErrMustReopen)
			}
		})
	}
}
