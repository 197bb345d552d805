package replica_test

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/queue"
	"github.com/fsjournal/fsjournal/persist/replica"
)

func TestTooManyWritersOfAKeyStopNoOtherKey(t *testing.T) {
	office, first, second, till := simBox(t), simBox(t), simBox(t), simBox(t)
	for _, peer := range []*box{first, second} {
		peer.put("c/crowded", "v")
		peer.sync(simBox(t))
		peer.AddWriters("c", "crowded", 3000)
	}
	first.syncWith(office, push("c"))
	second.put("c/other", "v")
	_, err := second.trySync(office, push("c"), everything, new(link))
	require.ErrorIs(t, err, replica.ErrIncomplete)
	require.ErrorContains(t, err, "c/crowded: it would have over 4096 writers")
	till.sync(office)
	assert.Equal(t, values{"c/crowded": "v", "c/other": "v"}, till.values())
}

type replacing struct {
	io.Writer
	old, with string
}

func (r replacing) Write(p []byte) (int, error) {
	return r.Writer.Write(bytes.ReplaceAll(p, []byte(r.old), []byte(r.with)))
}

func TestAPeerCannotMakeAClassLocal(t *testing.T) {
	const manifest = `{"format":2,"through":0,"erasures":0,"packs":[]}`
	for _, c := range []struct {
		key, ext, value string
		permanent       bool
	}{
		{queue.Marker, "txt", "v", false},
		{"manifest", "json", manifest, false},
		{"manifest", "json", manifest + strings.Repeat(" ", 200<<10), false},
		{"recent/000000000001", "jsonl", "v", false},
		{"manifest", "txt", "v", true},
		{"jobs/1", "txt", "v", true},
		{"peers/1", "txt", "v", true},
	} {
		office, peer := simBox(t), simBox(t)
		office.ok(office.SetRetention(t.Context(), "c", persist.Retention{Permanent: c.permanent}))
		office.put("c/z", "v")
		// A store sends no such key from a class like the office's, so the key gets its name on the way.
		standIn := strings.Repeat("x", len(c.key))
		peer.put("c/"+standIn, []byte(c.value), persist.Ext(c.ext))
		var l link
		wait := office.serving(&l, everything)
		_, err := peer.Sync(t.Context(), replay{&l, replacing{&l, "c/" + standIn, "c/" + c.key}}, push("c"))
		require.NoError(t, wait())
		require.ErrorContains(t, err, "it would make its class a queue or a journal", c.key)
		assert.EqualValues(t, 1, office.sync(simBox(t)).Sent.Stored)
	}

	office, peer := simBox(t), simBox(t)
	peer.put("c/manifest", []byte(`{"format":2}`), persist.Ext("json"))
	peer.put("c/jobs/1", "v")
	assert.EqualValues(t, 2, peer.sync(office).Sent.Stored)
}

func TestSlowPeersHoldOffGCOnlyForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		office := simBox(t)
		office.put("c/k", "old")
		proceed, ended := make(chan struct{}), make(chan error)
		stall := func() {
			slow := &replica.Plan{Pull: replica.All(), Progress: func(int64, int64) { <-proceed }}
			till := simBox(t)
			go func() { ended <- errorOf(till.trySync(office, slow, everything, new(link))) }()
			synctest.Wait()
		}
		versions := func() (n int) {
			office.gc()
			for _, err := range office.History(t.Context(), "c", "k") {
				office.ok(err)
				n++
			}
			return n
		}
		stall()
		office.put("c/k", "new")
		time.Sleep(9 * time.Minute)
		stall()
		assert.Equal(t, 2, versions())
		time.Sleep(45 * time.Second)
		stall()
		assert.Equal(t, 1, versions())
		close(proceed)
		for range 3 {
			assert.NoError(t, <-ended)
		}
	})
}

func TestAPeerHearsOfNoFileOutsideItsScope(t *testing.T) {
	limited := replica.Access{Read: replica.Only("prices"), Write: replica.Only("sales/till1/")}
	t.Run("scan", func(t *testing.T) {
		office, till := newBox(t), newBox(t)
		office.offline(func() { crashtest.Symlink(t, filepath.Join(t.TempDir(), "away"), filepath.Join(office.dir, "layoffs")) })
		_, err := till.trySync(office, nil, limited, new(link))
		require.ErrorContains(t, err, "its side of the sync has failed")
		assert.NotContains(t, err.Error(), "layoffs")

		var l link
		wait := till.serving(&l, everything)
		_, err = office.Sync(t.Context(), &l, push("prices"))
		require.ErrorContains(t, err, "layoffs")
		assert.NotContains(t, wait().Error(), "layoffs")

		_, err = till.trySync(office, nil, everything, new(link))
		require.ErrorContains(t, err, "layoffs")
	})
	t.Run("purge", func(t *testing.T) {
		office, other, till := newBox(t), newBox(t), newBox(t)
		office.putAll("v", "wages/ann", "sales/till2/secret")
		office.sync(other)
		for _, name := range []string{"wages/ann", "sales/till2/secret"} {
			require.NoError(t, os.WriteFile(office.path(name)+".bak", []byte("draft"), 0o600))
			class, key := split(name)
			other.ok(other.Purge(t.Context(), class, key))
		}
		_, err := other.trySync(office, nil, everything, new(link))
		require.ErrorContains(t, err, "secret")
		_, err = till.trySync(office, nil, limited, new(link))
		require.ErrorContains(t, err, `a purge in class "sales" has failed`)
		assert.NotRegexp(t, "wages|secret", err.Error())
	})
}
