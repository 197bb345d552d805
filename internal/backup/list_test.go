package backup

import (
	"bytes"
	"io"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/disk"
)

type checksums map[string]disk.Checksum

var someList = checksums{filepath.Join("c", "a \"b\"\n\xff.txt"): {CRC: 7, Size: 3}, "é": {}}

func encode(t *testing.T, files checksums) []byte {
	var list List
	defer list.Close()
	for name, sum := range files {
		require.NoError(t, list.put(name, sum))
	}
	text, err := io.ReadAll(list.text())
	require.NoError(t, err)
	return text
}

func parse(text []byte) (checksums, error) {
	files := checksums{}
	return files, parseList(bytes.NewReader(text), func(name string, sum disk.Checksum) error {
		files[name] = sum
		return nil
	})
}

func TestAListSurvivesNoCutAndNoChangedByte(t *testing.T) {
	text := encode(t, someList)
	for _, saved := range [][]byte{text, append([]byte("\xef\xbb\xbf"), bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))...)} {
		parsed, err := parse(saved)
		require.NoError(t, err)
		require.Equal(t, someList, parsed)
	}
	for i := range text {
		_, err := parse(text[:i])
		require.ErrorIs(t, err, errListChanged, "cut at %d", i)
		text[i] ^= 1
		_, err = parse(text)
		require.ErrorIs(t, err, errListChanged, "changed at %d", i)
		text[i] ^= 1
	}
}

func FuzzList(f *testing.F) {
	f.Add([]byte("00000007 3 \"c/a\"\n"))
	f.Add([]byte("00000007 3 \"../a\"\n"))
	f.Fuzz(func(t *testing.T, lines []byte) {
		var sum disk.Checksum
		_, _ = sum.Write(lines)
		list, err := parse(append(lines, lastLine(sum)...))
		if err != nil {
			return
		}
		for name := range list {
			require.True(t, filepath.IsLocal(name))
		}
		again, err := parse(encode(t, list))
		require.NoError(t, err)
		require.Equal(t, list, again)
	})
}
