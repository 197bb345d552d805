package segment

import (
	"context"
	"encoding/hex"
	"errors"
	"slices"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
)

// ErrNoTrimmedKeys means that a note of trimmed keys is malformed or out of place.
var ErrNoTrimmedKeys = errors.New("not the digests of a trim")

// TrimNotes calls note with the rows that describe the journal's trim to another journal.
func (v *View) TrimNotes(note func(entry.Kind, string) error) error {
	const recordsPerRow = 128
	if err := note(entry.TrimNote, v.Trimmed.Note()); err != nil {
		return err
	}
	for _, file := range v.KeyFiles {
		records, err := file.Records()
		if err != nil {
			return err
		}
		for row := range slices.Chunk(records, recordsPerRow) {
			var text []byte
			for i := range row {
				text = hex.AppendEncode(text, row[i][:])
			}
			if err := note(entry.TrimmedKeysNote, string(text)); err != nil {
				return err
			}
		}
	}
	return nil
}

// ParseTrimmedKeys returns the records in the text of an [entry.TrimmedKeysNote].
func ParseTrimmedKeys(text string) (records []KeyRecord, err error) {
	raw, err := hex.DecodeString(text)
	if err != nil || len(raw)%KeyRecordSize != 0 {
		return nil, ErrNoTrimmedKeys
	}
	for record := range slices.Chunk(raw, KeyRecordSize) {
		records = append(records, KeyRecord(record))
	}
	return records, nil
}

// CountLacking counts the records of another journal's trim that match nothing here. It sorts them.
// An entry that was erased here, or trimmed with another salt, cannot be matched.
func (v *View) CountLacking(ctx context.Context, salt string, records []KeyRecord) (int64, error) {
	slices.SortFunc(records, compareKeyRecords)
	lacking := int64(len(records))
	match := func(record KeyRecord) {
		if _, found := slices.BinarySearchFunc(records, record, compareKeyRecords); found {
			lacking--
		}
	}
	if salt == v.Trimmed.Salt {
		for _, file := range v.KeyFiles {
			own, err := file.Records()
			if err != nil {
				return 0, err
			}
			for _, record := range own {
				match(record)
			}
		}
	}
	err := v.Scan(ctx, new(entry.All()), func(e *entry.Entry) error {
		match(keyRecordPrefix(salt, e.Key, e.Kind))
		return nil
	})
	return lacking, err
}
