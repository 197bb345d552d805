package journalfs_test

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

func TestRecordGoesOnAfterAFileIsTouched(t *testing.T) {
	for _, prefix := range []string{"manifest", "recent/"} {
		t.Run(prefix, func(t *testing.T) {
			db, err := persist.Open(t.TempDir(), nil)
			require.NoError(t, err)
			defer func() { require.NoError(t, db.Close()) }()
			j, err := journalfs.Open(db, nil)
			require.NoError(t, err)
			defer func() { require.NoError(t, j.Close()) }()
			_, err = j.Record(t.Context(), activity(1))
			require.NoError(t, err)

			require.NoError(t, db.Checkpoint(t.Context()))
			touched := 0
			for v, err := range db.Search(t.Context(), persist.Query{Prefix: prefix}) {
				require.NoError(t, err)
				require.NoError(t, os.Chtimes(db.Path(v), time.Time{}, time.Now()))
				touched++
			}
			require.Equal(t, 1, touched)
			_, err = j.Record(t.Context(), activity(2))
			require.NoError(t, err)
		})
	}
}
