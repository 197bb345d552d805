package keys_test

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/keys"
)

const stamp = "20270102T143605_123456789Z"

var moment = time.Date(2027, 1, 2, 14, 36, 5, 123456789, time.UTC)

func TestNames(t *testing.T) {
	for segment, want := range map[string]struct{ stem, folder string }{
		"Front Page":             {"Front Page", "Front Page"},
		"東京, Москва":             {"東京, Москва", "東京, Москва"},
		"":                       {"%", "%"},
		`%<>:"\|?*`:              {"%25%3C%3E%3A%22%5C%7C%3F%2A", "%25%3C%3E%3A%22%5C%7C%3F%2A"},
		".fsjournal":             {"%2Efsjournal", "%2Efsjournal"},
		"..":                     {"%2E.", "%2E%2E"},
		"x ":                     {"x ", "x%20"},
		"con":                    {"%63on", "%63on"},
		"Lpt1 .txt":              {"%4Cpt1 .txt", "%4Cpt1 .txt"},
		"console":                {"console", "console"},
		"a.LOCK":                 {"a.LOCK", "a%2ELOCK"},
		"a." + stamp + ".txt":    {"a." + stamp + ".txt", "a." + stamp + "%2Etxt"},
		"a.20270102T143605Z.txt": {"a.20270102T143605Z.txt", "a.20270102T143605Z.txt"},
	} {
		assert.Equal(t, want.stem+"."+stamp+".txt", keys.File{Leaf: segment, Time: moment, Ext: "txt"}.Name())
		assert.Equal(t, want.folder, keys.FolderName(segment))
	}
}

func TestForeignNamesDoNotParse(t *testing.T) {
	for _, name := range []string{
		"a.txt", "." + stamp + ".txt", "a." + stamp + ".TXT", "a." + stamp + ".txt~", "a." + stamp + ".lock",
		"%61." + stamp + ".txt", "a%3a." + stamp + ".txt", "a:b." + stamp + ".txt", "a%2Fb." + stamp + ".txt", "%00." + stamp + ".txt",
		"a.20270230T143605_123456789Z.txt", "a.20270102T243605_123456789Z.txt", "a.99990102T143605_123456789Z.txt",
	} {
		_, ok := keys.ParseFile(name)
		assert.False(t, ok, name)
	}
}

func TestValidate(t *testing.T) {
	for text, want := range map[string]string{
		"a//b/../c":              `^a//b/\.\./c$`,
		"ok/tab\there":           `^ok/tab_here~[0-9a-f]{32}$`,
		"\xff":                   `^_~[0-9a-f]{32}$`,
		strings.Repeat("x", 211): `^x{211}$`,
		strings.Repeat("x", 212): `^x{178}~[0-9a-f]{32}$`,
		strings.Repeat(":", 100): `^:{59}~[0-9a-f]{32}$`,
	} {
		key, err := keys.Validate(text)
		require.NoError(t, err)
		assert.Regexp(t, want, key)
	}
	for _, text := range []string{"", strings.Repeat("x", 1025), strings.Repeat("/", 32), strings.Repeat("\n/", 31)} {
		_, err := keys.Validate(text)
		assert.ErrorIs(t, err, keys.ErrInvalid)
	}
}

var illegalOnWindows = regexp.MustCompile(`[<>:"/\\|?*\x00-\x1f]|[. ]$|^\.|(?i)^(con|prn|aux|nul|com\d|lpt\d) *(\.|$)`)

// FuzzKey checks that a valid key is stable, and that its names are legal and lead back to it.
func FuzzKey(f *testing.F) {
	for _, seed := range []string{"a/b", "/", "../x", "nul/com1.x", "x./y ", "a.lock/b", "\x00\xff", "%41", strings.Repeat("é:", 200), "a." + stamp + ".md/x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		key, err := keys.Validate(text)
		if err != nil {
			require.ErrorIs(t, err, keys.ErrInvalid)
			return
		}
		again, err := keys.Validate(key)
		require.NoError(t, err)
		require.Equal(t, key, again)

		segments := strings.Split(key, "/")
		file := keys.File{Leaf: segments[len(segments)-1], Time: moment, Ext: strings.Repeat("x", keys.MaxExt)}
		parsed, ok := keys.ParseFile(file.Name())
		require.True(t, ok)
		require.Equal(t, file, parsed)
		names := []string{file.Name(), keys.LockName(file.Leaf)}
		for _, segment := range segments[:len(segments)-1] {
			name := keys.FolderName(segment)
			parsed, ok := keys.ParseFolder(name)
			require.True(t, ok)
			require.Equal(t, segment, parsed)
			_, isFile := keys.ParseFile(name)
			_, isLock := keys.ParseLock(name)
			require.False(t, isFile || isLock, name)
			names = append(names, name)
		}
		for _, name := range names {
			require.LessOrEqual(t, len(name), 255)
			require.NotRegexp(t, illegalOnWindows, name)
		}
	})
}

// FuzzName checks that whatever parses has one spelling, and a valid key.
func FuzzName(f *testing.F) {
	for _, seed := range []string{"a." + stamp + ".txt", "%." + stamp + ".deleted", "a%3Ab.lock", "%2E%2E", "a.20280229T000000_000000000Z.x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		valid := func(key string) {
			same, err := keys.Validate(key)
			require.NoError(t, err)
			require.Equal(t, key, same)
		}
		if file, ok := keys.ParseFile(name); ok {
			require.Equal(t, name, file.Name())
			valid("x/" + file.Leaf)
		}
		if leaf, ok := keys.ParseLock(name); ok {
			require.Equal(t, name, keys.LockName(leaf))
		}
		if segment, ok := keys.ParseFolder(name); ok {
			require.Equal(t, name, keys.FolderName(segment))
			valid(segment + "/x")
		}
	})
}
