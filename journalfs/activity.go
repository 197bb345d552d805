package journalfs

import (
	"maps"
	"time"

	"github.com/fsjournal/fsjournal/persist"
)

// Activity is something that a member did. All its text is valid UTF-8.
type Activity struct {
	// Key tells a retry from a new activity: 1 to 255 bytes, with no white
	// space or control character.
	Key string `json:"idempotency_key"`
	// Member is "kind:identifier". The kind is 1 to 64 of a-z, 0-9, '_', '.'
	// and '-', a letter first; the identifier is 1 to 255 bytes.
	Member string `json:"member"`
	// Verb is words of a-z, 0-9 and '_', each a letter first, joined by dots;
	// at most 128 bytes.
	Verb string `json:"verb"`
	// Object is a reference like Member, or empty.
	Object string `json:"object,omitempty"`
	// Quantity is 1 to 1,000,000,000. Zero is refused rather than taken for one.
	Quantity int64   `json:"quantity"`
	Context  Context `json:"context,omitempty"`
	// OccurredAt is kept to the second, in UTC. The zero Time means now.
	OccurredAt time.Time `json:"occurred_at"`
}

// Context holds up to 16 named values: integers, booleans, or strings of at
// most 100 bytes. Integers of any type are taken, and come back as int64.
// A name is 1 to 64 of a-z, 0-9 and '_', a letter first.
type Context map[string]any

// UnmarshalJSON reads a JSON object, keeping integers exact.
func (c *Context) UnmarshalJSON(data []byte) (err error) {
	if string(data) != "null" {
		*c, err = parseContext(string(data))
	}
	return err
}

// Kind says whether an entry records its activity or takes it back.
type Kind string

// The kinds of entry.
const (
	Recorded  Kind = "recorded"
	Cancelled Kind = "cancelled"
)

// Entry is an activity at its place in the journal. A cancellation carries the
// whole activity, with its original moment.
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

// clone returns a copy that a caller may change.
func (e *Entry) clone() Entry {
	c := *e
	c.Context = maps.Clone(e.Context)
	return c
}

// Appended is the outcome of recording or cancelling.
type Appended struct {
	Entry
	New       bool `json:"new"`       // this call wrote the entry
	Cancelled bool `json:"cancelled"` // the activity has been cancelled
	// Writes has a version for each operation of the batch that [Journal.RecordWith] committed.
	Writes []persist.Version `json:"-"`
}

// difference names the first part in which a retry departs from a, if any.
// The moment is not compared, since a retry seldom has the same one.
func (a *Activity) difference(retry *Activity, compareObject bool) string {
	switch {
	case a.Member != retry.Member:
		return fieldMember
	case a.Verb != retry.Verb:
		return fieldVerb
	case compareObject && a.Object != retry.Object:
		return fieldObject
	case a.Quantity != retry.Quantity:
		return fieldQuantity
	case !maps.Equal(a.Context, retry.Context):
		return fieldContext
	}
	return ""
}

func toSecond(t time.Time) time.Time { return time.Unix(t.Unix(), 0).UTC() }
