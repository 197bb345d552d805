package main

import (
	"errors"
	"regexp"
	"strconv"
	"time"

	"github.com/fsjournal/fsjournal/internal/moment"
	"github.com/fsjournal/fsjournal/persist"
)

// parseTime reads a version's time, or a time as people write it.
func parseTime(text string) (time.Time, error) {
	if v, err := persist.ParseVersion(text); err == nil && !v.Time.IsZero() {
		return v.Time, nil
	}
	return moment.Parse(text, moment.Unstated)
}

// timeFlag is a flag that holds a time, which is zero while it is not given.
type timeFlag struct{ time.Time }

func (*timeFlag) Type() string { return "time" }

func (f *timeFlag) Set(text string) (err error) {
	f.Time, err = parseTime(text)
	return err
}

func (f *timeFlag) String() string {
	if f.IsZero() {
		return ""
	}
	return f.Format(time.RFC3339Nano)
}

const day = 24 * time.Hour

// durationFlag is a flag that holds a duration, which may also be in days or weeks.
type durationFlag time.Duration

var daysOrWeeks = regexp.MustCompile(`^(\d{1,4})([dw])$`)

func (*durationFlag) Type() string { return "duration" }

func (f *durationFlag) Set(text string) error {
	d, err := time.ParseDuration(text)
	if m := daysOrWeeks.FindStringSubmatch(text); m != nil {
		n, _ := strconv.Atoi(m[1]) // the pattern has matched digits
		d, err = time.Duration(n)*map[string]time.Duration{"d": day, "w": 7 * day}[m[2]], nil
	}
	if err != nil || d < 0 {
		return errors.New("write it like 90s, 15m, 12h, 30d or 2w")
	}
	*f = durationFlag(d)
	return nil
}

func (f *durationFlag) String() string {
	switch d := time.Duration(*f); {
	case d == 0:
		return "0"
	case d%day == 0:
		return strconv.Itoa(int(d/day)) + "d"
	default:
		return d.String()
	}
}
