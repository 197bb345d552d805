package persist_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
)

// writeOddNames writes 日本.txt into a folder, and files whose names no key can keep. It returns those names.
func writeOddNames(t *testing.T, tree string) (lost []string) {
	const eucJP = "\xc6\xfc\xcb\xdc"
	lost = []string{eucJP + ".txt", eucJP + "/a.txt", "tab\tbed.txt", strings.Repeat("日", 82) + ".txt"}
	if err := os.MkdirAll(filepath.Join(tree, eucJP), 0o700); err != nil {
		t.Skip("the file system takes only Unicode names:", err)
	}
	for _, name := range append(lost, "日本.txt") {
		if err := os.WriteFile(filepath.Join(tree, name), []byte("text"), 0o600); err != nil {
			t.Skip("the file system refuses the name:", err)
		}
	}
	return lost
}

func TestImportKeepsANameOrSkipsTheFile(t *testing.T) {
	tree := t.TempDir()
	lost := writeOddNames(t, tree)
	db, err := persist.Open(t.TempDir(), nil)
	require.NoError(t, err)
	defer func() { require.NoError(t, db.Close()) }()
	result, err := db.Import(t.Context(), "files", tree, nil)
	require.NoError(t, err)
	assert.Equal(t, 1, result.Written)
	require.Len(t, result.Skipped, len(lost))
	for _, skipped := range result.Skipped {
		require.ErrorContains(t, skipped, "rename it")
	}
	out := t.TempDir()
	_, err = db.Export(t.Context(), persist.Query{Class: "files"}, out, nil)
	require.NoError(t, err)
	assert.FileExists(t, filepath.Join(out, "日本.txt"))
}

func TestAdoptKeepsANameOrLeavesTheFile(t *testing.T) {
	db, dir := newStore(t)
	lost := writeOddNames(t, filepath.Join(dir, "c"))
	done, err := db.Adopt(t.Context(), "c", nil)
	require.NoError(t, err)
	require.Len(t, done, len(lost)+1)
	for _, file := range done {
		if file.Key != "日本.txt" {
			require.ErrorIs(t, file.Err, persist.ErrInvalidKey)
			require.ErrorContains(t, file.Err, "rename it")
			assert.FileExists(t, file.Path)
		}
	}
	assert.Equal(t, []string{"日本.txt"}, found(t, db, persist.Query{Class: "c"}))
}
