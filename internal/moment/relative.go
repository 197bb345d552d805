package moment

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

const oneDay = 24 * time.Hour

var (
	namedDay = regexp.MustCompile(`^(today|yesterday)(?:,? (.+))?$`)
	ago      = regexp.MustCompile(`^-?((?:\d+(?:\.\d+)? ?[a-z]+ ?)+?)(?: ago)?$`)
	amount   = regexp.MustCompile(`(\d+(?:\.\d+)?) ?([a-z]+)`)

	units = map[string]time.Duration{
		"s": time.Second, "sec": time.Second, "second": time.Second, "m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hour": time.Hour, "d": oneDay, "day": oneDay, "w": 7 * oneDay, "week": 7 * oneDay,
	}
)

// ParseTypedIn is [ParseTyped] that takes dates, times and days without a zone to be in the given one.
func ParseTypedIn(text string, zone *time.Location) (time.Time, error) {
	return parseTyped(text, time.Now().In(zone))
}

// parseTyped reads a text in the zone of now.
func parseTyped(text string, now time.Time) (time.Time, error) {
	words := strings.Join(strings.Fields(text), " ")
	if strings.EqualFold(words, "now") {
		return now.UTC(), nil
	}
	if m := namedDay.FindStringSubmatch(strings.ToLower(words)); m != nil {
		date, _ := civil(now.Year(), int(now.Month()), now.Day())
		if m[1] == "yesterday" {
			date = date.Add(-oneDay)
		}
		t, err := parseIn(date.Format(time.DateOnly)+" "+m[2], now.Location())
		if err != nil {
			return t, fmt.Errorf("%.60q is not a time; write it as %s 14:36", text, m[1])
		}
		return t, nil
	}
	// A capital M could be a month, so only lower case is read.
	if m := ago.FindStringSubmatch(words); m != nil {
		if t, ok := countBack(now.UTC(), m[1]); ok {
			return t, nil
		}
	}
	t, err := parseIn(text, now.Location())
	if errors.Is(err, unreadable(words)) {
		err = fmt.Errorf("%w, or count back as in 90m, 12h, 3d or yesterday", err)
	}
	return t, err
}

func parseIn(text string, zone *time.Location) (time.Time, error) {
	t, err := parse(text, Unstated, 1e9)
	if err == nil && IsLocal(text) {
		t = InZone(t, zone).UTC()
	}
	return t, err
}

// countBack subtracts amounts such as "1h30m". It fails for an unknown unit, and for over a century.
func countBack(t time.Time, amounts string) (time.Time, bool) {
	const century = 36500 * oneDay
	var total float64
	for _, m := range amount.FindAllStringSubmatch(amounts, -1) {
		name := m[2]
		if len(name) > 2 { // "ms" is not the plural of "m"
			name = strings.TrimSuffix(name, "s")
		}
		seconds, err := time.ParseDuration(m[1] + "s")
		if err != nil || units[name] == 0 {
			return t, false
		}
		total += seconds.Seconds() * float64(units[name])
	}
	return t.Add(-time.Duration(total)), total <= float64(century)
}
