package importer_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/importer"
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
		var e, again, decoded entry.Entry
		if entry.ParseLine(line, &e) != nil || entry.Validate(&e) != nil {
			return
		}
		written := entry.AppendLine(nil, &e)
		require.Less(t, len(written), entry.MaxLineBytes)
		require.NoError(t, entry.ParseLine(string(written), &again))
		assert.Equal(t, e, again)
		require.NoError(t, json.Unmarshal(written, &decoded))
		assert.Equal(t, e, decoded)

		for _, format := range []journalfs.Format{journalfs.JSONLines, journalfs.CSV} {
			var file strings.Builder
			require.NoError(t, journalfs.Export(&file, func(yield func(entry.Entry, error) bool) { yield(e, nil) }, format))
			var read []entry.Entry
			require.NoError(t, importer.ReadRows(strings.NewReader(file.String()), &importer.Options{}, func(_ int64, e *entry.Entry, invalid error) error {
				read = append(read, *e)
				return invalid
			}))
			assert.Equal(t, []entry.Entry{e}, read)
		}
	})
}

func FuzzImportAcceptsOnlyValidActivities(f *testing.F) {
	f.Add(sampleLine)
	f.Add("Title\nKey;Member;Verb;Quantity;Occurred At\nk;m:1;v;\"1 000\";2.1.2027\n")
	f.Add("[\n {\n  \"key\": \"a\", \"by\": {\"id\": 1}, \"verb\": \"v\", \"occurredAt\": \"1.1.2027\", \"sum\": 1.5\n }\n]")
	mapped := map[string]string{"member": "m:{by.id}", "quantity": "{sum*100}", "context.n": "{sum}"}
	f.Fuzz(func(t *testing.T, file string) {
		check := func(line int64, e *entry.Entry, invalid error) error {
			assert.Positive(t, line)
			if invalid == nil && !entry.IsNote(e.Kind) {
				assert.NoError(t, entry.ValidateActivity(&e.Activity))
				assert.NoError(t, entry.ValidateTime(entry.FieldOccurredAt, e.OccurredAt))
			}
			return nil
		}
		_ = importer.ReadRows(strings.NewReader(file), &importer.Options{}, check)
		_ = importer.ReadRows(strings.NewReader(file), &importer.Options{Map: mapped}, check)
	})
}
