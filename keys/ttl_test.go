package keys_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/keys"
)

func TestATTLHasOneSpelling(t *testing.T) {
	for text, ttl := range map[string]time.Duration{
		"30d": 720 * time.Hour, "25h": 25 * time.Hour, "90m": 90 * time.Minute, "61s": 61 * time.Second,
		"1_5s": 1500 * time.Millisecond, "0_000000001s": 1,
	} {
		assert.Equal(t, text, keys.FormatTTL(ttl))
		name := "a+b.20270102T143605_123456789Z+" + text + ".txt"
		file, ok := keys.ParseFile(name)
		require.True(t, ok, name)
		assert.Equal(t, ttl, file.TTL)
		assert.Equal(t, name, file.Name())
	}
	for _, suffix := range []string{"+.txt", "+0s.txt", "+60s.txt", "+-1h.txt", "+1h30m.txt", "+01h.txt", "+1_50s.txt", "+999999d.txt", "+1h.deleted"} {
		_, ok := keys.ParseFile("k.20270102T143605_123456789Z" + suffix)
		assert.False(t, ok, suffix)
	}
}

func FuzzTTL(f *testing.F) {
	f.Add(int64(time.Hour), "1_5s")
	f.Fuzz(func(t *testing.T, nanos int64, text string) {
		if nanos > 0 {
			ttl, ok := keys.ParseTTL(keys.FormatTTL(time.Duration(nanos)))
			require.True(t, ok)
			require.EqualValues(t, nanos, ttl)
		}
		if ttl, ok := keys.ParseTTL(text); ok {
			require.Equal(t, text, keys.FormatTTL(ttl))
		}
	})
}
