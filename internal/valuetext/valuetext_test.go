package valuetext_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/fsjournal/fsjournal/internal/valuetext"
	"github.com/fsjournal/fsjournal/persist"
)

func TestIndented(t *testing.T) {
	for _, c := range []struct {
		ext, data, want string
		err             error
	}{
		{"txt", `{"a":1}`, `{"a":1}`, nil},
		{"json", "{\"a\":1}\n", "{\n  \"a\": 1\n}\n", nil},
		{"json", "{\n\t\"a\":1}", "{\n\t\"a\":1}", nil},
		{"json", `{"a":`, `{"a":`, nil},
		{"msgpack", "\x81\xa1a\x01", "{\n  \"a\": 1\n}\n", nil},
		{"msgpack", "\x81\xa1a", "", persist.ErrDamaged},
		{"bin", "a\x00", "", valuetext.ErrBinary},
		{"txt", "caf\xe9", "", valuetext.ErrBinary},
		{"", "", "", nil},
	} {
		got, err := valuetext.Indented(persist.Object{Version: persist.Version{Ext: c.ext}, Data: []byte(c.data)})
		require.ErrorIs(t, err, c.err, c.data)
		assert.Equal(t, c.want, got)
	}
}

func TestHunksTurnOneTextIntoTheOther(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.OneOf(rapid.StringOfN(rapid.SampledFrom([]rune("ab\n\n")), 0, 80, -1), rapid.StringOfN(rapid.SampledFrom([]rune("abcdefg\n\n")), 600, 700, -1))
		from, to := text.Draw(t, "from"), text.Draw(t, "to")
		old, got, next := strings.SplitAfter(from, "\n"), []string{}, 0
		for _, h := range valuetext.Diff(from, to, rapid.IntRange(0, 3).Draw(t, "context")) {
			got, next = append(got, old[next:h.From-1]...), h.From-1
			require.Len(t, got, h.To-1)
			for _, line := range h.Lines {
				if line.Op != valuetext.Added {
					require.Equal(t, old[next], line.Text)
					next++
				}
				if line.Op != valuetext.Removed {
					got = append(got, line.Text)
				}
			}
		}
		assert.Equal(t, to, strings.Join(append(got, old[next:]...), ""))
	})
}

func TestManyScatteredChangesShowOnlyTheirLines(t *testing.T) {
	var from, to strings.Builder
	for i := range 4000 {
		fmt.Fprintf(&from, "line %d\n\n", i)
		fmt.Fprintf(&to, "line %d%s\n\n", i, strings.Repeat("!", (i%10)/9))
	}
	hunks := valuetext.Diff(from.String(), to.String(), 1)
	require.Equal(t, 400, len(hunks)) //nolint:testifylint // Len would print them all
	assert.Equal(t, valuetext.Hunk{From: 4018, To: 4018, Lines: []valuetext.Line{
		{Op: valuetext.Kept, Text: "\n"}, {Op: valuetext.Removed, Text: "line 2009\n"},
		{Op: valuetext.Added, Text: "line 2009!\n"}, {Op: valuetext.Kept, Text: "\n"},
	}}, hunks[200])
}

func TestAUniqueLineMayMovePastOthers(t *testing.T) {
	zeros := strings.Repeat("0\n", 200)
	hunks := valuetext.Diff("x\n"+zeros, zeros+"x\n", 0)
	require.Len(t, hunks, 2)
	assert.Equal(t, "@@ -1 +0,0 @@ @@ -201,0 +201 @@", hunks[0].Header()+" "+hunks[1].Header())
}

func TestHeader(t *testing.T) {
	assert.Equal(t, "@@ -0,0 +1 @@", valuetext.Diff("", "a\n", 3)[0].Header())
	assert.Equal(t, "@@ -1,2 +1,3 @@", valuetext.Diff("a\nb\n", "a\nx\nb\n", 3)[0].Header())
}

func TestSearch(t *testing.T) {
	db, err := persist.Open(t.TempDir(), nil)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	var b persist.Batch
	b.Store("c", "bad", []byte("\x81"), persist.Ext("msgpack"))
	b.Store("c", "binary", []byte("tea\n\x00\ntea"))
	b.Store("c", "empty", "")
	b.Store("c", "packed", map[string]string{"item": "tea"})
	b.Store("c", "text", "tea\r\ncoffee\n\ngreen tea")
	b.Store("long", "line", "a"+strings.Repeat("-", valuetext.MaxLine+100_000)+"\na\n")
	_, err = db.Commit(t.Context(), &b)
	require.NoError(t, err)

	search := func(q valuetext.Query) (found []string) {
		for m, err := range valuetext.Search(t.Context(), db, q) {
			found = append(found, fmt.Sprintf("%s:%d:%.20s %t %t %t", m.Key, m.Line, m.Text, m.Binary, m.Cut, err != nil))
		}
		return found
	}
	assert.Equal(t, []string{
		"bad:0: false false true", "binary:1: true false false", `packed:1:{"item":"tea"} false false false`,
		"text:1:tea false false false", "text:4:green tea false false false",
	}, search(valuetext.Query{Keys: persist.Query{Class: "c"}, Pattern: regexp.MustCompile(`tea($|")`)}))
	assert.Equal(t, []string{"text:2:coffee false false false"},
		search(valuetext.Query{Keys: persist.Query{Class: "c", Prefix: "t"}, Pattern: regexp.MustCompile("tea"), Invert: true, MaxLines: 1}))
	assert.Equal(t, []string{"line:1:a------------------- false true false", "line:2:a false false false"},
		search(valuetext.Query{Keys: persist.Query{Class: "long"}, Pattern: regexp.MustCompile("^a")}))
}
