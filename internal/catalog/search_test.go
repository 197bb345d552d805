package catalog

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestASearchListsNoFolderPastBefore(t *testing.T) {
	x := newFixture(t, 0, true)
	x.put("a/1", "m", "z/1")
	assert.Equal(t, []string{"m"}, x.search(Range{Prefix: "m"})) // lists the class's own folder
	listed := false
	x.afterList = func() { listed = true }
	assert.Equal(t, []string{"m"}, x.search(Range{After: "b", Before: "z/"}))
	assert.Equal(t, []string{"m"}, x.search(Range{After: "y", Before: "b", Reverse: true}))
	assert.False(t, listed)
	assert.Equal(t, []string{"m", "z/1"}, x.search(Range{After: "b", Before: "z/2"}))
	assert.True(t, listed)
}
