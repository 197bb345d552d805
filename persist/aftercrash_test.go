package persist_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
)

func TestAReaderReportsALoggedValueWhoseFileWasRemoved(t *testing.T) {
	db, dir := newStore(t)
	put(t, db, "large", strings.Repeat("x", 200<<10))
	crashed := t.TempDir()
	require.NoError(t, os.CopyFS(crashed, os.DirFS(dir)))
	files, err := os.ReadDir(filepath.Join(crashed, "c"))
	require.NoError(t, err)
	for _, f := range files {
		require.NoError(t, os.Remove(filepath.Join(crashed, "c", f.Name())))
	}
	_, err = open(t, crashed, persist.Options{ReadOnly: true}).Get(t.Context(), "c", "large")
	require.ErrorIs(t, err, persist.ErrDamaged)
}
