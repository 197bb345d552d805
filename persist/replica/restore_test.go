package replica_test

import (
	"bytes"
	"context"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/fsjournal/fsjournal/persist"
)

func TestAStoreFromEachKindOfBackupCatchesUpWithoutConflicts(t *testing.T) {
	for kind, backUp := range map[string]func(b *box, folder string) (persist.BackupSource, error){
		"folder": func(b *box, folder string) (persist.BackupSource, error) {
			_, err := b.Backup(t.Context(), folder, nil)
			return persist.BackupSource{Path: folder}, err
		},
		"stream": func(b *box, _ string) (persist.BackupSource, error) {
			var stream bytes.Buffer
			_, err := b.BackupTo(t.Context(), &stream, nil)
			return persist.BackupSource{Stream: &stream}, err
		},
		"continuous": func(b *box, folder string) (persist.BackupSource, error) {
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			return persist.BackupSource{Path: folder}, b.FollowBackup(ctx, folder, &persist.FollowOptions{Report: func(time.Time, error) { stop() }})
		},
	} {
		t.Run(kind, func(t *testing.T) {
			till, office := newBox(t), newBox(t)
			till.putAll("old", "c/changed", "c/deleted", "c/edited", "c/purged", "c/mine")
			till.put("c/session", "old", persist.TTL(time.Hour))
			till.edit("c/edited", "by hand")
			till.sync(office)
			from, err := backUp(till, t.TempDir())
			till.ok(err)

			till.putAll("new", "c/changed", "c/edited", "c/session", "c/added")
			till.del("c/deleted")
			till.ok(till.Purge(t.Context(), "c", "purged"))
			till.sync(office)
			till.offline(func() {
				till.ok(os.RemoveAll(till.dir))
				_, err := persist.RestoreFrom(t.Context(), from, till.dir, nil)
				till.ok(err)
			})
			till.put("c/mine", "after the restore")
			till.sync(office)

			want := map[string]string{"c/changed": "new", "c/edited": "new", "c/session": "new", "c/added": "new", "c/mine": "after the restore"}
			for _, b := range []*box{till, office} {
				assert.Equal(t, want, b.values())
				assert.Empty(t, b.losers())
			}
		})
	}
}
