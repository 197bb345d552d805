package ui

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
)

func TestAStoreOfFormat1IsShownAsItIs(t *testing.T) {
	for name, health := range map[string]string{"clean": "Writers0", "cut": "did not close the store"} {
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS("../../testdata/format1/"+name)))
		f := fixture{t: t, site: New(openStore(t, dir, &persist.Options{ReadOnly: true}), dir)}
		assert.Contains(t, f.ok("/folder?class=c").text(), "Final", name)
		assert.NotEmpty(t, f.ok("/journal?class=journal").all(barLabel), name)
		assert.Contains(t, f.ok("/health").text(), health, name)
		assert.Contains(t, f.ok("/usage").text(), "journal", name)
	}
}
