package table

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStrayQuotesCostLinearWork(t *testing.T) {
	const rows = 4000
	for _, padding := range []int{10, 1000} { // the file is within MaxLine, and well beyond
		text := strings.Repeat(`5",`+strings.Repeat("x", padding)+`,"y`+"\n", rows)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		got := describe(strings.NewReader(text))
		runtime.ReadMemStats(&after)
		require.Len(t, got, rows)
		assert.Equal(t, fmt.Sprint(rows, " ", errOpenQuote), got[rows-1])
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(rows*10_000))
	}
}

func TestEarlierFaultsDoNotChangeARow(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		text := make([]byte, 40)
		for i := range text {
			text[i] = "\"\",,\nx"[random.IntN(6)]
		}
		lines := strings.SplitAfter(string(text), "\n")
		var row, alone Row
		for in := NewReader(strings.NewReader(string(text)), nil); row.Next(in, ','); {
			require.True(t, alone.Next(NewReader(strings.NewReader(strings.Join(lines[row.Line-1:], "")), nil), ','))
			require.Equal(t, alone.Fault, row.Fault, "%q", text)
		}
	}
}
