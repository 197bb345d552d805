package table

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func texts(cells []Cell) (out []string) {
	for _, c := range cells {
		out = append(out, c.Text)
	}
	return out
}

func describe(src io.Reader) (rows []string) {
	var row Row
	for in := NewReader(src, nil); row.Next(in, ','); {
		if row.Fault != nil {
			rows = append(rows, fmt.Sprint(row.Line, " ", row.Fault))
		} else {
			rows = append(rows, fmt.Sprintf("%d %q", row.Line, texts(row.Cells)))
		}
	}
	return rows
}

func TestRows(t *testing.T) {
	for src, want := range map[string][]string{
		"a,b\r\nc\rd\n\ne,":          {`1 ["a" "b"]`, `2 ["c"]`, `3 ["d"]`, `4 [""]`, `5 ["e" ""]`},
		"\"a\r\n\"\"b\", \"c\" \nd":  {`1 ["a\r\n\"b" "c"]`, `3 ["d"]`},
		"\"stray\nb\n":               {"1 a quote is never closed", `2 ["b"]`},
		"\"stray\n\"b\",c\n":         {"1 text follows a closing quote", `2 ["b" "c"]`},
		"\xef\xbb\xbfa\xff":          {`1 ["a\xff"]`},
		"\xff\xfea\x00,\x00\xe9\x00": {`1 ["a" "é"]`},
	} {
		assert.Equal(t, want, describe(iotest.OneByteReader(strings.NewReader(src))), "%q", src)
	}
}

func TestLongLineIsRefusedWithoutBeingHeld(t *testing.T) {
	megabyte := strings.Repeat("x", MaxLine)
	var parts []io.Reader
	for range 64 {
		parts = append(parts, strings.NewReader(megabyte))
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	rows := describe(io.MultiReader(append(parts, strings.NewReader("\nnext\n"))...))
	runtime.ReadMemStats(&after)
	assert.Equal(t, []string{"1 longer than 1 MiB", `2 ["next"]`}, rows)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(8*MaxLine))

	line, _ := NewReader(strings.NewReader(megabyte+"\n"), nil).Line()
	assert.Len(t, line.Text, MaxLine)
}

func TestLineCutShortByAFailureIsNotGiven(t *testing.T) {
	broken := errors.New("broken")
	in := NewReader(io.MultiReader(strings.NewReader("whole\npar"), iotest.ErrReader(broken)), nil)
	line, _ := in.Line()
	assert.Equal(t, "whole", line.Text)
	_, ok := in.Line()
	assert.False(t, ok)
	assert.ErrorIs(t, in.Err(), broken)
}

func FuzzReadsWhatEncodingCSVWrites(f *testing.F) {
	f.Add("a,\"b\"", " c\r\n")
	f.Fuzz(func(t *testing.T, a, b string) {
		describe(strings.NewReader(a + b)) // whatever it is, it must end
		var file bytes.Buffer
		require.NoError(t, csv.NewWriter(&file).WriteAll([][]string{{"x", a, b}}))
		var row Row
		require.True(t, row.Next(NewReader(&file, nil), ','))
		assert.Equal(t, []string{"x", a, b}, texts(row.Cells))
	})
}
