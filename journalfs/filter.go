package journalfs

import (
	"errors"
	"math"
	"strings"
	"time"
)

// Filter chooses entries. The zero Filter chooses all, oldest first.
// A cancellation matches whenever its activity does, After aside.
type Filter struct {
	Member, Object string
	Verbs          []string  // any of these patterns: a verb, "prefix.*" or "*"
	Since, Until   time.Time // OccurredAt is in [Since, Until); a zero Time is no bound
	After          int64     // only positions above this, in either direction
	Reverse        bool      // newest first
	Limit          int       // 0 means no limit
}

// query is a checked Filter, without its limit.
type query struct {
	member, object string
	verbs          verbPatterns
	since, until   int64 // Unix seconds, [since, until)
	after, through int64 // positions, (after, through]
	reverse        bool
}

func (f Filter) compile() (query, error) {
	q := query{
		member: f.Member, object: f.Object, until: math.MaxInt64,
		after: f.After, through: math.MaxInt64, reverse: f.Reverse,
	}
	if !f.Since.IsZero() {
		q.since = ceilSecond(f.Since)
	}
	if !f.Until.IsZero() {
		q.until = ceilSecond(f.Until)
	}
	if f.After < 0 || f.Limit < 0 {
		return q, badArgument("a filter's position and limit cannot be negative")
	}
	var err error
	if f.Member != "" {
		err = referenceArgument(fieldMember, f.Member)
	}
	if err == nil && f.Object != "" {
		err = referenceArgument(fieldObject, f.Object)
	}
	if err == nil {
		q.verbs, err = compileVerbs(f.Verbs)
	}
	return q, err
}

func referenceArgument(part, reference string) error {
	if bad, ok := errors.AsType[*ActivityError](validateReference(part, reference)); ok {
		return badArgument("%s: %s", part, bad.Reason)
	}
	return nil
}

func ceilSecond(t time.Time) int64 {
	if t.Nanosecond() > 0 {
		return t.Unix() + 1
	}
	return t.Unix()
}

func (q *query) matches(e *Entry) bool {
	return (q.member == "" || e.Member == q.member) && (q.object == "" || e.Object == q.object) &&
		q.after < e.Position && e.Position <= q.through &&
		q.during(e.OccurredAt.Unix()) && q.verbs.match(e.Verb)
}

func (q *query) during(unix int64) bool { return q.since <= unix && unix < q.until }

// overlaps reports whether any position from first to last could match.
func (q *query) overlaps(first, last int64) bool { return last > q.after && first <= q.through }

// verbPatterns matches a verb if any one does, or if there are none.
type verbPatterns []string

func compileVerbs(patterns []string) (verbPatterns, error) {
	for _, p := range patterns {
		if p != "*" && !isVerb(strings.TrimSuffix(p, ".*")) {
			return nil, badArgument(`the verb pattern %.140q is not a verb, "prefix.*" or "*"`, p)
		}
	}
	return append(verbPatterns(nil), patterns...), nil
}

func (patterns verbPatterns) match(verb string) bool {
	for _, p := range patterns {
		if prefix, wild := strings.CutSuffix(p, "*"); p == verb || wild && strings.HasPrefix(verb, prefix) {
			return true
		}
	}
	return len(patterns) == 0
}
