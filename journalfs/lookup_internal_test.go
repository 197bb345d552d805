package journalfs

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTableOfKeysIsBounded(t *testing.T) {
	keys := &keyIndex{}
	v := &view{starts: []int64{maxKeysInMemory}, keys: keys}
	v.trimCaches()
	assert.Same(t, keys, v.keys)
	v.starts[0]++
	v.trimCaches()
	assert.Equal(t, v.count(), v.keys.from, "the packs' indexes are searched instead")
}
