package diskmap

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAMapAgreesWithAGoMapWithAndWithoutATemporaryFolder(t *testing.T) {
	temp := t.TempDir()
	for _, folder := range []string{temp, filepath.Join(temp, "missing")} {
		t.Setenv("TMPDIR", folder)
		t.Setenv("TMP", folder)
		rng := rand.New(rand.NewPCG(1, 2))
		anyKey := func() string { return strings.TrimPrefix(fmt.Sprint(rng.IntN(4000), "\x00\xff"[:rng.IntN(3)]), "0") }
		m, want := &Map{limit: 20 << 10}, map[string]string{}
		for step := range 8000 {
			key, value := anyKey(), strings.Repeat("v", rng.IntN(40))
			if step%1000 == 0 {
				value = strings.Repeat("large", blockSize)
			}
			require.NoError(t, m.Put(key, value))
			want[key] = value
			key = anyKey()
			got, found, err := m.Get(key)
			require.NoError(t, err)
			if value, exists := want[key]; got != value || found != exists {
				t.Fatalf("step %d: %q has %q, not %q", step, key, got, value)
			}
		}
		require.LessOrEqual(t, len(m.tables), 6)
		require.Equal(t, folder == temp, m.tables[0].blocks[0].data == nil)
		var keys []string
		require.NoError(t, m.Each(func(key, value string) error {
			require.Equal(t, want[key], value)
			keys = append(keys, key)
			return nil
		}))
		require.Equal(t, slices.Sorted(maps.Keys(want)), keys)
		c := m.Cursor()
		for i := 0; i < len(keys); i += 2 + rng.IntN(300) {
			c.SkipTo([]string{keys[i], keys[max(i-1, 0)] + strings.Repeat("\x00", min(i, 1))}[rng.IntN(2)])
			require.True(t, c.Next())
			require.Equal(t, entry{keys[i], want[keys[i]]}, entry{c.Key, c.Value})
		}
		c.SkipTo("\xff\xff")
		require.False(t, c.Next())
		m.Close()
		left, err := os.ReadDir(temp)
		require.NoError(t, err)
		require.Empty(t, left)
	}
}

func TestAFailedReadIsNoAbsence(t *testing.T) {
	m := &Map{limit: 1}
	defer m.Close()
	require.NoError(t, m.Put("a", "1"))
	require.NoError(t, m.tables[0].file.Truncate(0))
	_, err := m.Has("a")
	require.Error(t, err)
	require.Error(t, m.Each(func(string, string) error { return nil }))
	require.Error(t, m.Put("b", "2"))
}
