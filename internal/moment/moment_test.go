package moment

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSpellingsOfOneMoment(t *testing.T) {
	for _, text := range []string{
		"2027-01-23T14:36:05Z", "2027-01-23T15:36:05+01:00", "2027-01-23T14:36:05", "2027-01-23t14:36:05z",
		"2027-01-23 14:36:05", "2027-01-23 14:36:05+00", "2027-01-23 09:06:05-0530", "2027-01-23 14:36:05 UTC",
		"2027-01-23 14:36:05 +0000 UTC", "2027-01-23 16:36:05.000+02", "2027/1/23 14:36:05", " 1800714965 ", "1800714965.0",
		"23/01/2027 14:36:05", "1/23/2027 2:36:05 PM", "1/23/2027, 2:36:05\u202fpm", "23.01.2027 14:36:05",
		"23 Jan 2027 14:36:05", "January 23, 2027 at 2:36:05 PM", "Sat, 23 Jan 2027 14:36:05 GMT",
	} {
		got, err := Parse(text, Unstated)
		require.NoError(t, err, text)
		assert.Equal(t, time.Date(2027, 1, 23, 14, 36, 5, 0, time.UTC), got, text)
	}
}

func TestStatedOrder(t *testing.T) {
	for order, want := range map[Order]string{DayFirst: "2027-02-01 00:30:00", MonthFirst: "2027-01-02 00:30:00"} {
		named, err := Parse("4-Jan-27", order)
		require.NoError(t, err)
		assert.Equal(t, "2027-01-04", named.Format(time.DateOnly))
		for _, text := range []string{"01/02/2027 12:30 AM", "1-2-27 0:30"} {
			got, err := Parse(text, order)
			require.NoError(t, err)
			assert.Equal(t, want, got.Format(time.DateTime))
		}
	}
	_, err := Parse("23/01/2027", MonthFirst)
	assert.Error(t, err)
}

func TestRefusalsSayWhy(t *testing.T) {
	for text, why := range map[string]string{
		"01/02/2027": "1 February or 2 January", "23/01/27": "year may come first", "23-Jan-27": "year may come first", "46389.5": "spreadsheet",
		"20270102": "without dashes", "1800714965000": "milliseconds", "2027-02-30": "not a time", "": "not a time",
		"2027-01-02 24:00": "not a time", "2027-01-02 14:00 EST": "not a time", "2027-01-02 13:00 pm": "not a time",
	} {
		_, err := Parse(text, Unstated)
		assert.ErrorContains(t, err, why, text)
	}
}

func FuzzResultIsStable(f *testing.F) {
	f.Add("2027-01-02 14:36:05,5+01")
	f.Fuzz(func(t *testing.T, text string) {
		got, err := Parse(text, Unstated)
		if err != nil || got.Year() < 0 || got.Year() > 9999 {
			return
		}
		again, err := Parse(got.Format(time.RFC3339Nano), Unstated)
		require.NoError(t, err)
		assert.Equal(t, got, again)
	})
}

func TestNoPartOfUnixSecondsIsATime(t *testing.T) {
	const whole = "1800714965"
	for n := 1; n < len(whole); n++ {
		_, err := ParseTyped(whole[:n])
		assert.Error(t, err, whole[:n])
		_, err = Parse(whole[:n], Unstated)
		assert.Equal(t, n < 9, err != nil, whole[:n])
	}
	for text, want := range map[string]int64{"@0": 0, "@2020": 2020, "@46389": 46389, "1970-01-01T00:33:40Z": 2020, whole: 1800714965} {
		got, err := ParseTyped(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got.Unix())
	}
}
