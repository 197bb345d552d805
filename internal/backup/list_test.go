package backup

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

var someList = List{filepath.Join("c", "a \"b\"\n\xff.txt"): {CRC: 7, Size: 3}, "é": {}}

func TestAListSurvivesNoCutAndNoChangedByte(t *testing.T) {
	text := someList.encode()
	parsed, err := parseList(text)
	require.NoError(t, err)
	require.Equal(t, someList, parsed)
	for i := range text {
		_, err = parseList(text[:i])
		require.Error(t, err, "cut at %d", i)
		text[i] ^= 1
		_, err = parseList(text)
		require.Error(t, err, "changed at %d", i)
		text[i] ^= 1
	}
}

func FuzzList(f *testing.F) {
	f.Add([]byte("00000007 3 \"c/a\"\n"))
	f.Add([]byte("00000007 3 \"../a\"\n"))
	f.Fuzz(func(t *testing.T, lines []byte) {
		list, err := parseList(append(lines, lastLine(lines)...))
		if err != nil {
			return
		}
		for name := range list {
			require.True(t, filepath.IsLocal(name))
		}
		again, err := parseList(list.encode())
		require.NoError(t, err)
		require.Equal(t, list, again)
	})
}
