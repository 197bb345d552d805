package segment

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTableOfKeysIsBounded(t *testing.T) {
	keys := &keyIndex{}
	v := &View{Starts: []int64{maxKeysInMemory}, keys: keys}
	v.trimCaches()
	assert.Same(t, keys, v.keys)
	v.Starts[0]++
	v.trimCaches()
	assert.Equal(t, v.Count(), v.keys.from, "the packs' indexes are searched instead")
}
