// Package moment reads points in time as people, spreadsheets and databases
// write them. A time with no zone is UTC. It never guesses: a text with two
// readings is an error that gives both.
package moment

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Order says how to read a date such as 01/02/2027.
type Order int

// The orders. With Unstated, a date is read only if it has a single reading.
const (
	Unstated Order = iota
	DayFirst
	MonthFirst
)

// ErrNeedsOrder means that a date cannot be read without an [Order].
var ErrNeedsOrder = errors.New("the date order is not stated")

var (
	unixSeconds = regexp.MustCompile(`^(@?)(\d{1,18})(?:\.\d*)?$`)
	dateAndTime = regexp.MustCompile(`(?i)^(.+?)(?:(?:T|,? +(?:at )?)(\d{1,2}):(\d\d)(?::(\d\d)([.,]\d+)?)? *([ap]m)? *(?:Z|UTC|GMT)? *(?:([+-])(\d\d)(?::?(\d\d))?)?(?: UTC)?)?$`)
	yearFirst   = regexp.MustCompile(`^(\d{4})[-/.](\d\d?)[-/.](\d\d?)$`)
	yearLast    = regexp.MustCompile(`^(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)$`)
	yearAfter   = regexp.MustCompile(`^[A-Z][a-z]{2} ([A-Z][a-z]{2} \d\d?) ([\d:]+(?: UTC| GMT| [+-]\d{4})?) (\d{4})`) // as git and date write it
	namedMonths = []string{
		"2 Jan 2006", "2 January 2006", "2-Jan-2006", "Jan 2 2006", "January 2 2006",
		"Mon 2 Jan 2006", "Monday 2 January 2006", "Monday January 2 2006",
	}
)

// Parse reads Unix seconds, RFC 3339, or a date with an optional time and zone.
// The result is in UTC.
//
// A number of fewer than nine digits, which would be before March 1973, is more
// likely a year or was cut off. It is refused, unless it is written as "@86400".
func Parse(text string, order Order) (time.Time, error) { return parse(text, order, 1e8) }

// ParseTyped is [Parse] for what a person types or pastes. A number needs all the
// ten digits that Unix seconds have had since 2001. It also reads times that count
// back from the present, such as "1h", "2 days ago" and "yesterday 14:00".
func ParseTyped(text string) (time.Time, error) { return parseTyped(text, time.Now().UTC()) }

func parse(text string, order Order, leastSeconds int64) (time.Time, error) {
	if t, err := time.Parse(time.RFC3339, text); err == nil {
		return t.UTC(), nil
	}
	text = strings.Join(strings.Fields(text), " ")
	if m := unixSeconds.FindStringSubmatch(text); m != nil {
		if m[1] == "@" {
			leastSeconds = 0
		}
		return fromNumber(text, m[2], leastSeconds)
	}
	if t, ok := fromSQL(text); ok {
		return t, nil
	}
	m := dateAndTime.FindStringSubmatch(yearAfter.ReplaceAllString(text, "$1 $3 $2"))
	if m == nil {
		return time.Time{}, unreadable(text)
	}
	day, err := parseDate(text, m[1], order)
	if err != nil {
		return time.Time{}, err
	}
	clock, ok := parseClock(m[2:])
	if !ok {
		return time.Time{}, unreadable(text)
	}
	return day.Add(clock), nil
}

// unreadable is text that looks like no time at all.
type unreadable string

func (text unreadable) Error() string {
	return fmt.Sprintf("%.60q is not a time; write it as 2027-01-02 14:36:05, in RFC 3339 or as Unix seconds", string(text))
}

// fromSQL is a fast path for the usual format of an SQL dump.
func fromSQL(text string) (time.Time, bool) {
	t, err := time.Parse(time.DateTime, strings.TrimSuffix(text, "+00"))
	return t, err == nil
}

func fromNumber(text, whole string, least int64) (time.Time, error) {
	const firstSerial, lastSerial = 25569, 73050 // 1970 to 2099, as spreadsheets count days
	const lastSecond = 253402300799              // of 9999
	n, _ := strconv.ParseInt(whole, 10, 64)
	var other string
	switch {
	case n > lastSecond:
		return time.Time{}, fmt.Errorf("%s is too large for Unix seconds; if it counts milliseconds, divide it by 1000", text)
	case n >= least:
		return time.Unix(n, 0).UTC(), nil
	case firstSerial <= n && n <= lastSerial:
		other = "a spreadsheet's day number"
	case 19700101 <= n && n <= 20991231:
		other = "a date without dashes"
	case len(whole) == 4:
		other = "a year"
	default:
		other = "a number that was cut off"
	}
	return time.Time{}, fmt.Errorf("%s could be Unix seconds or %s; write it as 2027-01-02 14:36:05, or as @%[1]s for Unix seconds", text, other)
}

func parseDate(text, date string, order Order) (time.Time, error) {
	if m := yearFirst.FindStringSubmatch(date); m != nil {
		if t, ok := civil(number(m[1]), number(m[2]), number(m[3])); ok {
			return t, nil
		}
	}
	if m := yearLast.FindStringSubmatch(date); m != nil {
		return parseYearLast(text, m[1:], order)
	}
	if t, err := time.Parse("2-Jan-06", date); err == nil { // as Excel writes it
		if order != Unstated {
			order = DayFirst // the month is named, so only the year's place was in doubt
		}
		return parseYearLast(text, strings.Split(t.Format("2-1-06"), "-"), order)
	}
	for _, layout := range namedMonths {
		if t, err := time.Parse(layout, strings.ReplaceAll(date, ",", "")); err == nil {
			return t, nil
		}
	}
	return time.Time{}, unreadable(text)
}

func parseYearLast(text string, parts []string, order Order) (time.Time, error) {
	year := number(parts[2])
	if len(parts[2]) == 2 {
		if order == Unstated {
			return time.Time{}, fmt.Errorf("%q is ambiguous: its year may come first or last, and %w; write it as 2027-01-02", text, ErrNeedsOrder)
		}
		year = 1970 + (year+30)%100
	}
	dayFirst, dayOK := civil(year, number(parts[1]), number(parts[0]))
	monthFirst, monthOK := civil(year, number(parts[0]), number(parts[1]))
	dayOK, monthOK = dayOK && order != MonthFirst, monthOK && order != DayFirst
	switch {
	case dayOK && monthOK && !dayFirst.Equal(monthFirst):
		return time.Time{}, fmt.Errorf("%q is ambiguous: it could be %s or %s, and %w; write the year first",
			text, dayFirst.Format("2 January"), monthFirst.Format("2 January"), ErrNeedsOrder)
	case dayOK:
		return dayFirst, nil
	case monthOK:
		return monthFirst, nil
	}
	return time.Time{}, unreadable(text)
}

// parseClock returns how long after midnight UTC a time is, from its hour,
// minute, second, fraction, AM or PM, and its zone's sign, hours and minutes.
func parseClock(m []string) (time.Duration, bool) {
	hour, minute, second := number(m[0]), number(m[1]), number(m[2])
	if m[4] != "" {
		if hour < 1 || hour > 12 {
			return 0, false
		}
		hour %= 12
		if strings.EqualFold(m[4], "pm") {
			hour += 12
		}
	}
	zone := number(m[6])*60 + number(m[7])
	if m[5] == "-" {
		zone = -zone
	}
	fraction, _ := time.ParseDuration("0" + strings.Replace(m[3], ",", ".", 1) + "s")
	clock := time.Duration((hour*60+minute-zone)*60+second)*time.Second + fraction
	return clock, hour < 24 && minute < 60 && second < 60 && number(m[6]) < 24 && number(m[7]) < 60
}

func civil(year, month, day int) (time.Time, bool) {
	t := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	return t, int(t.Month()) == month && t.Day() == day
}

// number reads digits that a pattern has matched; none at all are 0.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}
