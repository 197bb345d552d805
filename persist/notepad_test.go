package persist_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/fsjournal/fsjournal/persist"
)

func TestTheStoresTextFilesMayBeSavedOnWindows(t *testing.T) {
	for _, saved := range []encoding.Encoding{unicode.UTF8, unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)} {
		db, _, _ := newClockedStore(t, persist.Retention{Versions: 3})
		put(t, db, "schlüssel", "1")
		backup := filepath.Join(t.TempDir(), "backup")
		_, err := db.Backup(t.Context(), backup, nil)
		require.NoError(t, err)
		save := func(names ...string) {
			for _, name := range names {
				path := filepath.Join(backup, name)
				data, err := os.ReadFile(path)
				require.NoError(t, err)
				text, err := saved.NewEncoder().String(strings.ReplaceAll(string(data), "\n", "\r\n"))
				require.NoError(t, err)
				require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
			}
		}

		save(".fsjournal/files", ".fsjournal/format", ".fsjournal/clock.json")
		_, err = persist.Restore(t.Context(), backup, filepath.Join(t.TempDir(), "restored"), nil)
		require.NoError(t, err)
		save("c/.retention.json")
		retention, err := open(t, backup).Retention("c")
		require.NoError(t, err)
		assert.Equal(t, persist.Retention{Versions: 3}, retention)
	}
}
