package mention

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func mayBeIn(t *testing.T, name, text string) bool {
	found, err := New(name).MayBeIn(t.Context(), strings.NewReader(text))
	require.NoError(t, err)
	return found
}

func TestSpellings(t *testing.T) {
	const name = `u:"a\b"&c`
	for _, text := range []string{name, `"u:\"a\\b\"&c"`, `"u:\"a\\b\"\u0026c"`, `,"u:""a\b""&c",`, "u%3A%22a%5Cb%22&c.json", "\x1f\x8b"} {
		assert.True(t, mayBeIn(t, name, text), text)
	}
	for _, text := range []string{"", name + "d", "x" + name} {
		assert.False(t, mayBeIn(t, name, text), text)
	}
}

func TestMatchAtTheEdgeOfAChunk(t *testing.T) {
	for at := chunkSize - 8; at < chunkSize+3; at++ {
		padding := strings.Repeat(" ", at)
		assert.True(t, mayBeIn(t, "u:4", padding+"u:4"), at)
		assert.False(t, mayBeIn(t, "u:4", padding+"u:44"), at)
		assert.False(t, mayBeIn(t, "u:4", padding+"xu:4"), at)
	}
}
