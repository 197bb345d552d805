package retention

import (
	"time"
)

type duration time.Duration

func (d duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

func (d *duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	*d = duration(parsed)
	return err
}

// timestamp is Unix nanoseconds, which JSON holds as RFC 3339.
type timestamp int64

func (t timestamp) MarshalText() ([]byte, error) { return time.Unix(0, int64(t)).UTC().MarshalText() }

func (t *timestamp) UnmarshalText(text []byte) error {
	var parsed time.Time
	if err := parsed.UnmarshalText(text); err != nil {
		return err
	}
	*t = timestamp(parsed.Sub(time.Unix(0, 0))) // which saturates
	return nil
}
