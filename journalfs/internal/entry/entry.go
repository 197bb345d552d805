// Package entry defines activities and entries, their rules, the filters that select them, and their text form.
// A valid entry that is written as a line reads back unchanged. Package journalfs documents the public types.
package entry

import (
	"cmp"
	"maps"
	"time"
)

// Activity is something that a member did.
type Activity struct {
	Key        string    `json:"idempotency_key"`
	Member     string    `json:"member"`
	Verb       string    `json:"verb"`
	Object     string    `json:"object,omitempty"`
	Quantity   int64     `json:"quantity"`
	Context    Context   `json:"context,omitempty"`
	OccurredAt time.Time `json:"occurred_at"`
}

// Kind says whether an entry records its activity or cancels it.
type Kind string

// The kinds of entry.
const (
	Recorded  Kind = "recorded"
	Cancelled Kind = "cancelled"
)

// Entry is an activity at its position in the journal.
type Entry struct {
	Activity
	Position   int64     `json:"position"`
	Kind       Kind      `json:"kind"`
	RecordedAt time.Time `json:"recorded_at"`
}

// Delta returns the quantity, negated for a cancellation.
func (e Entry) Delta() int64 {
	if e.Kind == Cancelled {
		return -e.Quantity
	}
	return e.Quantity
}

// Clone returns a deep copy.
func Clone(e *Entry) Entry {
	c := *e
	c.Context = maps.Clone(e.Context)
	return c
}

// ToSecond rounds a time down to a whole second of UTC.
func ToSecond(t time.Time) time.Time { return time.Unix(t.Unix(), 0).UTC() }

// ValidateActivity checks every field except OccurredAt.
func ValidateActivity(a *Activity) error {
	var verb, object, quantity error
	if !isVerb(a.Verb) {
		verb = Invalid(FieldVerb, "%.140q must be words of a-z, 0-9 and _, each starting with a letter, joined by dots, in at most %d bytes", a.Verb, maxVerb)
	}
	if a.Object != "" {
		object = validateReference(FieldObject, a.Object)
	}
	if a.Quantity < 1 || a.Quantity > maxQuantity {
		quantity = Invalid(FieldQuantity, "%d is not from 1 to %d", a.Quantity, maxQuantity)
	}
	return cmp.Or(validateKey(a.Key), validateReference(FieldMember, a.Member), verb, object, quantity, ValidateContext(a.Context))
}

// Validate checks an entry as it must be on disk.
func Validate(e *Entry) error {
	var kind error
	if e.Kind != Recorded && e.Kind != Cancelled {
		kind = Invalid(FieldKind, "%.40q is neither %s nor %s", e.Kind, Recorded, Cancelled)
	}
	return cmp.Or(ValidatePosition(e.Position), kind, ValidateActivity(&e.Activity),
		ValidateTime(FieldOccurredAt, e.OccurredAt), ValidateTime(FieldRecordedAt, e.RecordedAt))
}
