package entry

// The kinds of note. A note is a row of an export or of a sync stream that is no entry. It has only a kind, and
// its text in place of a key.
const (
	ErasureNote     Kind = "erasure"      // a digest that an erasure left
	TrimNote        Kind = "trim"         // how far the journal was trimmed
	TrimmedKeysNote Kind = "trimmed_keys" // digests of trimmed keys
	ArchiveNote     Kind = "archive"      // the first or the last row of a trim's archive
)

// The texts of an [ArchiveNote].
const (
	ArchiveStart = "start"
	ArchiveEnd   = "end"
)

// IsNote reports whether an export's rows of this kind are notes.
func IsNote(k Kind) bool {
	return k == ErasureNote || k == TrimNote || k == TrimmedKeysNote || k == ArchiveNote
}

// AppendNote appends a note as one line of JSON. Its text must need no escapes.
func AppendNote(dst []byte, kind Kind, text string) []byte {
	return append(dst, `{"kind":"`+string(kind)+`","idempotency_key":"`+text+"\"}\n"...)
}

// AppendNoteCSV appends a note as one row of CSV. Its text must need no quotes.
func AppendNoteCSV(dst []byte, kind Kind, text string) []byte {
	return append(dst, ","+string(kind)+","+text+",,,,,,,\n"...)
}
