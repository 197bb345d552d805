package moment

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestInZone(t *testing.T) {
	for _, c := range [][3]string{
		{"Europe/Berlin", "2027-07-01 00:00:00", "2027-07-01T00:00:00+02:00"},
		{"Europe/Berlin", "2027-03-28 02:30:00", "2027-03-28T03:00:00+02:00"},
		{"Europe/Berlin", "2027-10-31 02:30:00", "2027-10-31T02:30:00+02:00"},
		{"Europe/Berlin", "2027-10-31 03:00:00", "2027-10-31T03:00:00+01:00"},
		{"Europe/Berlin", "2040-12-31 12:30:00", "2040-12-31T12:30:00+01:00"},
		{"Europe/Berlin", "2041-01-01 00:00:00", "2041-01-01T00:00:00+01:00"},
		{"America/Havana", "2027-03-14 00:00:00", "2027-03-14T01:00:00-04:00"},
		{"America/Havana", "2027-11-07 00:00:00", "2027-11-07T00:00:00-04:00"},
		{"Pacific/Apia", "2011-12-30 00:00:00", "2011-12-31T00:00:00+14:00"},
		{"UTC", "2027-01-01 00:00:00", "2027-01-01T00:00:00Z"},
	} {
		zone, err := time.LoadLocation(c[0])
		require.NoError(t, err)
		clock, err := time.Parse(time.DateTime, c[1])
		require.NoError(t, err)
		assert.Equal(t, c[2], InZone(clock, zone).Format(time.RFC3339), c)
	}
}

func TestIsLocal(t *testing.T) {
	for text, want := range map[string]bool{
		"2027-01-02": true, "2027-01-02 14:36": true, "2-Jan-2027 2:36 pm": true, "01-02-2027 14:36:05": true,
		"2027-01-02T14:36:05Z": false, "2027-01-02 14:36:05 -0500": false, "2027-01-02 14:36 UTC": false, "1800000000": false,
	} {
		assert.Equal(t, want, IsLocal(text), text)
	}
}
