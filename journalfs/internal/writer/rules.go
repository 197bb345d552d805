package writer

import (
	"fmt"
	"time"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
)

// Rules apply to new activities, but not to retries.
type Rules struct {
	Clock            func() time.Time
	MaxAge, MaxAhead time.Duration
	Verbs            entry.VerbPatterns
}

func (r *Rules) admit(a *entry.Activity, now time.Time, imported bool) error {
	if !r.Verbs.Match(a.Verb) {
		return fmt.Errorf("%w: %s is not declared", ErrUnknownVerb, a.Verb)
	}
	if !imported && r.MaxAge >= 0 && a.OccurredAt.Before(now.Add(-r.MaxAge)) {
		return entry.Invalid(entry.FieldOccurredAt, "%s is more than %s ago", a.OccurredAt.UTC().Format(time.RFC3339), inWords(r.MaxAge))
	}
	if r.MaxAhead >= 0 && a.OccurredAt.After(now.Add(r.MaxAhead)) {
		return entry.Invalid(entry.FieldOccurredAt, "%s is more than %s ahead of the clock", a.OccurredAt.UTC().Format(time.RFC3339), inWords(r.MaxAhead))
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
