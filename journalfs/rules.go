package journalfs

import (
	"cmp"
	"fmt"
	"time"
)

// rules are what a new activity must meet, but a retry need not.
type rules struct {
	clock            func() time.Time
	maxAge, maxAhead time.Duration
	verbs            verbPatterns
}

func newRules(opts *Options) (rules, error) {
	verbs, err := compileVerbs(opts.Verbs)
	r := rules{opts.Clock, cmp.Or(opts.MaxAge, defaultMaxAge), cmp.Or(opts.MaxAhead, defaultMaxAhead), verbs}
	if r.clock == nil {
		r.clock = time.Now
	}
	return r, err
}

func (r *rules) admit(a *Activity, now time.Time, imported bool) error {
	if !r.verbs.match(a.Verb) {
		return fmt.Errorf("%w: %s is not declared", ErrUnknownVerb, a.Verb)
	}
	if !imported && r.maxAge >= 0 && a.OccurredAt.Before(now.Add(-r.maxAge)) {
		return invalid(fieldOccurredAt, "%s is more than %s ago", a.OccurredAt.UTC().Format(time.RFC3339), inWords(r.maxAge))
	}
	if r.maxAhead >= 0 && a.OccurredAt.After(now.Add(r.maxAhead)) {
		return invalid(fieldOccurredAt, "%s is more than %s ahead of the clock", a.OccurredAt.UTC().Format(time.RFC3339), inWords(r.maxAhead))
	}
	return nil
}

func inWords(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d > day && d%day == 0:
		return fmt.Sprintf("%d days", d/day)
	case d > time.Minute && d < time.Hour && d%time.Minute == 0:
		return fmt.Sprintf("%d minutes", d/time.Minute)
	}
	return d.String()
}
