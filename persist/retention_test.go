package persist_test

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
)

func TestConcurrentUpdatesOfRetentionAllCount(t *testing.T) {
	db, dir := newStore(t)
	var updates sync.WaitGroup
	for _, handle := range []*persist.DB{db, open(t, dir), open(t, dir)} {
		updates.Go(func() {
			for range 5 {
				assert.NoError(t, handle.UpdateRetention(t.Context(), "c", func(r *persist.Retention) { r.Versions++ }))
			}
		})
	}
	updates.Wait()
	got, err := db.Retention("c")
	require.NoError(t, err)
	assert.Equal(t, 15, got.Versions)
}

func TestAMistakeInTheSettingsNeverReadsAsTheDefault(t *testing.T) {
	for _, settings := range []string{`null`, `{} {"c": {"all": true}}`, `{"c": {"versions": -1}}`} {
		db, dir := newStore(t)
		require.NoError(t, db.Close())
		writeFiles(t, dir, map[string]string{".fsjournal/format": "fsjournal 1\n", ".fsjournal/retention.json": settings})
		_, err := persist.Open(dir, nil)
		assert.ErrorIs(t, err, persist.ErrDamaged, settings)
	}
	for _, settings := range []string{`null`, `{} {"all": true}`, `{"versions": -1}`, `{"al": true}`} {
		db, dir := newStore(t)
		writeFiles(t, dir, map[string]string{"edited/.retention.json": settings})
		_, err := db.Retention("edited")
		assert.ErrorIs(t, err, persist.ErrDamaged, settings)
	}
}
