package keys

import (
	"strconv"
	"strings"
	"time"
)

var ttlUnits = []struct {
	name byte
	size time.Duration
}{{'d', 24 * time.Hour}, {'h', time.Hour}, {'m', time.Minute}, {'s', time.Second}}

// FormatTTL spells a positive lifetime as file names do: in the largest of days, hours,
// minutes and seconds that gives a whole number, or else in seconds with a fraction.
func FormatTTL(ttl time.Duration) string {
	for _, unit := range ttlUnits {
		if ttl%unit.size == 0 {
			return strconv.FormatInt(int64(ttl/unit.size), 10) + string(unit.name)
		}
	}
	// The fraction follows an underscore, as in a time, since dots separate a name's parts.
	fraction := strconv.FormatInt(int64(time.Second+ttl%time.Second), 10)[1:]
	return strconv.FormatInt(int64(ttl/time.Second), 10) + "_" + strings.TrimRight(fraction, "0") + "s"
}

// ParseTTL reverses [FormatTTL], and refuses any other spelling.
func ParseTTL(text string) (ttl time.Duration, ok bool) {
	duration, scale := strings.Replace(text, "_", ".", 1), time.Duration(1)
	if days, inDays := strings.CutSuffix(text, "d"); inDays {
		duration, scale = days+"h", 24
	}
	ttl, err := time.ParseDuration(duration)
	ttl *= scale
	return ttl, err == nil && ttl > 0 && FormatTTL(ttl) == text
}
