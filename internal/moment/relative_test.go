package moment

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTimesThatCountBack(t *testing.T) {
	now := time.Date(2027, 3, 1, 0, 30, 0, 0, time.UTC)
	for text, want := range map[string]string{
		"now":                   "2027-03-01 00:30:00",
		"today":                 "2027-03-01 00:00:00",
		"Yesterday":             "2027-02-28 00:00:00",
		"yesterday 2:15 pm":     "2027-02-28 14:15:00",
		"yesterday 14:00+01:00": "2027-02-28 13:00:00",
		"90s":                   "2027-03-01 00:28:30",
		"-1h":                   "2027-02-28 23:30:00",
		"1h30m":                 "2027-02-28 23:00:00",
		"1.5d":                  "2027-02-27 12:30:00",
		"2 weeks ago":           "2027-02-15 00:30:00",
		"1 day 5 mins ago":      "2027-02-28 00:25:00",
		"2 January 2027":        "2027-01-02 00:00:00",
	} {
		got, err := parseTyped(text, now)
		require.NoError(t, err, text)
		assert.Equal(t, want, got.Format(time.DateTime), text)
	}
	// In this zone it is still February.
	for text, want := range map[string]string{"today": "2027-02-28 05:00:00", "yesterday 14:00": "2027-02-27 19:00:00", "1h": "2027-02-28 23:30:00", "now": "2027-03-01 00:30:00"} {
		got, err := parseTyped(text, now.In(time.FixedZone("", -5*3600)))
		require.NoError(t, err, text)
		assert.Equal(t, want, got.Format(time.DateTime), text)
	}
	for _, text := range []string{"", "h", "5", "5ms", "1M", "1y", "+1h", "2 jan", "99999w", "99999999999999999999s", "yesterday noon", "tomorrow", "1h ago ago"} {
		_, err := parseTyped(text, now)
		assert.Error(t, err, text)
	}
}
