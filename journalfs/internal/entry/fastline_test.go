package entry

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const sampleLine = `{"position":3,"kind":"cancelled","idempotency_key":"=a\"","member":"m:é ","verb":"v.w","object":"o:1\r\n",` +
	`"quantity":4,"context":{"a":-9007199254740993,"b":"c"},"occurred_at":"2027-01-02T03:04:05Z","recorded_at":"2027-01-02T03:04:06Z"}`

// The quick way through a line takes what is written without escapes, and never
// reads anything differently from the general way.
func FuzzParseAsWritten(f *testing.F) {
	plain := strings.NewReplacer(`\"`, "", `\r\n`, "").Replace(sampleLine) + "\n"
	for _, line := range []string{plain, strings.Replace(plain, `"o:1"`, "null", 1)} {
		require.True(f, parseAsWritten(line, new(Entry)))
		f.Add(line)
	}
	f.Add(strings.Replace(plain, `"b":"c"}`, `"b":"c"},"verb":"x","context":{}`, 1))
	f.Fuzz(func(t *testing.T, line string) {
		var quick, general Entry
		if parseAsWritten(line, &quick) {
			require.NoError(t, parseAnyLine(line, &general))
			require.Equal(t, general, quick)
		}
	})
}
