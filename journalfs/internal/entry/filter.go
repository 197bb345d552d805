package entry

import (
	"math"
	"strings"
	"time"
)

// Filter chooses entries.
type Filter struct {
	Member, Object string
	Verbs          []string
	Since, Until   time.Time
	After          int64
	Reverse        bool
	Limit          int
}

// Query is a validated Filter, without its limit.
type Query struct {
	Member, Object string
	Verbs          VerbPatterns
	Since, Until   int64 // Unix seconds, [since, until)
	After, Through int64 // positions, (after, through]
	Reverse        bool
	Whole          bool // an After of 0 asks for the trimmed entries too
}

// All returns the query that matches every entry.
func All() Query { return Query{Until: math.MaxInt64, Through: math.MaxInt64} }

// IsAll reports whether q matches every entry.
func (q *Query) IsAll() bool {
	return q.Member == "" && q.Object == "" && len(q.Verbs) == 0 && q.Since <= 0 && q.After == 0 &&
		q.Until == math.MaxInt64 && q.Through == math.MaxInt64
}

// Compile validates a filter.
func Compile(f Filter) (Query, error) {
	q := Query{
		Member: f.Member, Object: f.Object, Until: math.MaxInt64,
		After: f.After, Through: math.MaxInt64, Reverse: f.Reverse,
	}
	if !f.Since.IsZero() {
		q.Since = CeilSecond(f.Since)
	}
	if !f.Until.IsZero() {
		q.Until = CeilSecond(f.Until)
	}
	if f.After < 0 || f.Limit < 0 {
		return q, BadArgument("a filter's position and limit cannot be negative")
	}
	var err error
	if f.Member != "" {
		err = CheckReference(FieldMember, f.Member)
	}
	if err == nil && f.Object != "" {
		err = CheckReference(FieldObject, f.Object)
	}
	if err == nil {
		q.Verbs, err = CompileVerbs(f.Verbs)
	}
	return q, err
}

// CeilSecond rounds a time up to Unix seconds.
func CeilSecond(t time.Time) int64 {
	if t.Nanosecond() > 0 {
		return t.Unix() + 1
	}
	return t.Unix()
}

// Matches reports whether q selects an entry.
func (q *Query) Matches(e *Entry) bool {
	return (q.Member == "" || e.Member == q.Member) && (q.Object == "" || e.Object == q.Object) &&
		q.After < e.Position && e.Position <= q.Through &&
		q.InPeriod(e.OccurredAt.Unix()) && q.Verbs.Match(e.Verb)
}

// InPeriod reports whether a time is in q's period.
func (q *Query) InPeriod(unix int64) bool { return q.Since <= unix && unix < q.Until }

// Overlaps reports whether any position from first to last could match.
func (q *Query) Overlaps(first, last int64) bool { return last > q.After && first <= q.Through }

// VerbPatterns is a list of verbs, "prefix.*" or "*".
type VerbPatterns []string

// CompileVerbs validates and copies patterns.
func CompileVerbs(patterns []string) (VerbPatterns, error) {
	for _, p := range patterns {
		if p != "*" && !isVerb(strings.TrimSuffix(p, ".*")) {
			return nil, BadArgument(`the verb pattern %.140q is not a verb, "prefix.*" or "*"`, p)
		}
	}
	return append(VerbPatterns(nil), patterns...), nil
}

// Match reports whether any pattern matches, or there are none.
func (patterns VerbPatterns) Match(verb string) bool {
	for _, p := range patterns {
		if prefix, wild := strings.CutSuffix(p, "*"); p == verb || wild && strings.HasPrefix(verb, prefix) {
			return true
		}
	}
	return len(patterns) == 0
}
