package keys

import (
	"errors"
	"time"
)

const (
	timeLayout = "20060102T150405_000000000Z"
	// Times within these years fit in 64 bits of nanoseconds.
	firstYear, lastYear = 1678, 2261
)

// ErrTime is the error of [ParseTime].
var ErrTime = errors.New("not a version time like 20270102T143605_123456789Z")

// TimeFits reports whether a file's name can hold t.
func TimeFits(t time.Time) bool {
	year := t.UTC().Year()
	return firstYear <= year && year <= lastYear
}

// FormatTime formats a time as in file names. The results sort in time order.
func FormatTime(t time.Time) string { return string(appendTime(nil, t)) }

func appendTime(b []byte, t time.Time) []byte {
	t = t.UTC()
	year, month, day := t.Date()
	hour, minute, second := t.Clock()
	b = append(b, timeLayout...)
	put := func(digits []byte, n int) {
		for i := len(digits) - 1; i >= 0; i, n = i-1, n/10 {
			digits[i] = '0' + byte(n%10)
		}
	}
	timestamp := b[len(b)-len(timeLayout):]
	put(timestamp[:8], year*10000+int(month)*100+day)
	put(timestamp[9:15], hour*10000+minute*100+second)
	put(timestamp[16:25], t.Nanosecond())
	return b
}

// ParseTime reverses [FormatTime]. It parses by hand, because it runs for every file of a listing and
// [time.Parse] cannot read a fraction without a dot.
func ParseTime(s string) (time.Time, error) {
	if len(s) != len(timeLayout) || s[8] != 'T' || s[15] != '_' || s[25] != 'Z' {
		return time.Time{}, ErrTime
	}
	digits := true
	number := func(s string) (n int) {
		for i := range len(s) {
			digit := s[i] - '0'
			digits = digits && digit <= 9
			n = n*10 + int(digit)
		}
		return n
	}
	year, month, day := number(s[:4]), number(s[4:6]), number(s[6:8])
	hour, minute, second, nanos := number(s[9:11]), number(s[11:13]), number(s[13:15]), number(s[16:25])
	if !digits || year < firstYear || year > lastYear || month < 1 || month > 12 || day < 1 || hour > 23 || minute > 59 || second > 59 {
		return time.Time{}, ErrTime
	}
	t := time.Date(year, time.Month(month), day, hour, minute, second, nanos, time.UTC)
	if day > 28 && t.Day() != day {
		return time.Time{}, ErrTime
	}
	return t, nil
}
