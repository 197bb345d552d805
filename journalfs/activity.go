package journalfs

import "github.com/fsjournal/fsjournal/journalfs/internal/entry"

// Activity is something that a member did. All its text is valid UTF-8.
//
//	Key        string    // tells a retry from a new activity; 1 to 255 bytes, no white space or control characters
//	Member     string    // "kind:identifier": 1 to 64 of a-z0-9_.- with a letter first, then 1 to 255 bytes
//	Verb       string    // words of a-z0-9_ with a letter first, joined by dots; at most 128 bytes
//	Object     string    // a reference like Member, or empty
//	Quantity   int64     // 1 to 1,000,000,000; zero is refused
//	Context    Context
//	OccurredAt time.Time // kept to the second, in UTC; the zero Time means now
type Activity = entry.Activity

// Context is a map[string]any of up to 16 values: booleans, strings of at most 100 bytes, or integers of any
// type, which come back as int64. A name is 1 to 64 of a-z0-9_ with a letter first.
type Context = entry.Context

// Kind is a string that says whether an entry records its activity or cancels it.
type Kind = entry.Kind

// The kinds of entry.
const (
	Recorded  = entry.Recorded
	Cancelled = entry.Cancelled
)

// Entry embeds an [Activity], and adds Position int64, Kind [Kind] and RecordedAt time.Time. A cancellation
// repeats the whole activity. The method Delta() int64 returns the quantity, negated for a cancellation.
type Entry = entry.Entry
