package journalfs

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const sampleLine = `{"position":3,"kind":"cancelled","idempotency_key":"=a\"","member":"m:é ","verb":"v.w","object":"o:1\r\n",` +
	`"quantity":4,"context":{"a":-9007199254740993,"b":"c"},"occurred_at":"2027-01-02T03:04:05Z","recorded_at":"2027-01-02T03:04:06Z"}`

// Whatever line is accepted means the same once written again, in either
// format, and to encoding/json.
func FuzzEntryRoundTrip(f *testing.F) {
	f.Add(sampleLine)
	f.Add(strings.Replace(sampleLine, `=a\"`, `\\N`, 1))
	f.Add(strings.Replace(sampleLine, `=a`, `''-`, 1))
	f.Fuzz(func(t *testing.T, line string) {
		var e, again, decoded Entry
		if parseLine(line, &e) != nil || e.validate() != nil {
			return
		}
		written := appendLine(nil, &e)
		require.Less(t, len(written), maxLineBytes)
		require.NoError(t, parseLine(string(written), &again))
		assert.Equal(t, e, again)
		require.NoError(t, json.Unmarshal(written, &decoded))
		assert.Equal(t, e, decoded)

		for _, format := range []Format{JSONLines, CSV} {
			var file strings.Builder
			require.NoError(t, Export(&file, func(yield func(Entry, error) bool) { yield(e, nil) }, format))
			var read []Entry
			require.NoError(t, readRows(strings.NewReader(file.String()), &ImportOptions{}, func(_ int64, e *Entry, invalid error) error {
				read = append(read, *e)
				return invalid
			}))
			assert.Equal(t, []Entry{e}, read)
		}
	})
}

func FuzzImportAcceptsOnlyValidActivities(f *testing.F) {
	f.Add(sampleLine)
	f.Add("Title\nKey;Member;Verb;Quantity;Occurred At\nk;m:1;v;\"1 000\";2.1.2027\n")
	f.Fuzz(func(t *testing.T, file string) {
		_ = readRows(strings.NewReader(file), &ImportOptions{}, func(line int64, e *Entry, invalid error) error {
			assert.Positive(t, line)
			if invalid == nil {
				assert.NoError(t, e.Activity.validate())
				assert.NoError(t, validateTime(fieldOccurredAt, e.OccurredAt))
			}
			return nil
		})
	})
}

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
