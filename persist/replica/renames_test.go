package replica_test

import (
	"bytes"
	"crypto/sha256"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/replica"
)

func (b *box) rename(from, to string) {
	b.t.Helper()
	b.ok(errorOf(b.Rename(b.t.Context(), "c", from, to)))
}

func TestAPurgeReachesTheOldNameOfARenameThatWasSynced(t *testing.T) {
	for name, rename := range map[string]func(a *box){
		"alone":     func(a *box) { a.rename("old", "new") },
		"collected": func(a *box) { a.rename("old", "new"); a.gc() },
		"twice":     func(a *box) { a.rename("old", "between"); a.rename("between", "new") },
		"twice, with a sync between": func(a *box) {
			a.rename("old", "between")
			a.sync(simBox(a.t.(*testing.T)))
			a.rename("between", "new")
		},
		"in a batch": func(a *box) {
			var batch persist.Batch
			batch.Store("c", "other", "v")
			batch.Rename("c", "old", "new")
			a.ok(errorOf(a.Commit(a.t.Context(), &batch)))
		},
		"deferred, in a batch": func(a *box) {
			var batch persist.Batch
			batch.Store("c", "other", "v")
			batch.Rename("c", "old", "new", persist.Deferred())
			a.ok(errorOf(a.Commit(a.t.Context(), &batch)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := newBox(t), newBox(t)
			a.put("c/old", "secret")
			a.sync(b)
			rename(a)
			a.sync(b)
			b.ok(b.Purge(t.Context(), "c", "new"))
			assert.Empty(t, b.mentions("secret"), "before any sync")
			a.sync(b)
			assert.Empty(t, a.mentions("secret"))
		})
	}
}

func TestAPurgeReachesAnOldNameThatItsOwnStoreNeverHad(t *testing.T) {
	a, b, away := simBox(t), simBox(t), newBox(t)
	a.put("c/old", "secret")
	a.put("c/reused", "first")
	a.sync(away)
	a.rename("old", "new")
	a.rename("reused", "second")
	a.sync(b)
	b.ok(b.Purge(t.Context(), "c", "new", "second"))
	b.put("c/reused", "kept")
	assert.EqualValues(t, 1, b.sync(away).Sent.Purged)
	assert.Empty(t, away.mentions("secret"))
	assert.Equal(t, values{"c/reused": "kept"}, away.values())
}

func TestAPeerLearnsNothingOfANewNameOutsideItsScope(t *testing.T) {
	a, b := simBox(t), simBox(t)
	a.put("c/open/k", "v")
	a.sync(b)
	a.rename("open/k", "closed/k")
	var l link
	var heard bytes.Buffer
	wait := a.serving(&l, replica.Access{Read: replica.Only("c/open/")})
	_, err := b.Sync(t.Context(), replay{io.TeeReader(&l, &heard), &l}, nil)
	require.NoError(t, err)
	require.NoError(t, wait())
	assert.Empty(t, b.values())
	hash := sha256.Sum256([]byte("c/closed/k"))
	assert.False(t, bytes.Contains(heard.Bytes(), hash[:16]))
}
