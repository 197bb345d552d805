package collector

import (
	"context"
	"io/fs"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/gc"
	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/wal"
)

func TestAFailedExpiryHoldsBackOnlyTheExpiredKeysOfItsClass(t *testing.T) {
	withCollector(t, func(t *testing.T, x *fixture) {
		x.retain(gc.Retention{Expire: time.Hour})
		stuck := x.put("expired")
		other := disk.Version{Key: disk.Key{Class: "d", Name: "expired"}, Time: clock() + 1, Ext: "txt", TTL: time.Hour}
		require.NoError(t, x.log.Write(t.Context(), func(wal.Pos, int64) ([]wal.Op, int64, error) {
			return []wal.Op{{Version: other, Data: []byte("value")}}, other.Time, nil
		}))
		time.Sleep(2 * time.Hour)
		x.put("k")
		newest := x.put("k")
		x.checkpoint()
		x.expire = func(_ context.Context, versions []disk.Version, _ bool) error {
			if versions[0].Class == "c" {
				return fs.ErrPermission
			}
			return nil
		}
		_, err := x.Pass(t.Context(), "")
		require.ErrorIs(t, err, fs.ErrPermission)
		x.requireFiles(stuck, newest)
	})
}
