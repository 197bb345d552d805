package importer

import (
	"context"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
	"github.com/fsjournal/fsjournal/journalfs/internal/writer"
)

// refuseRewritten refuses the rows of an export that are the journal's own entries, up to a position, with a key
// that a spreadsheet has rewritten. An export cannot guard every key: what is rewritten depends on the
// spreadsheet's language, and on the encoding that it assumes.
func refuseRewritten(ctx context.Context, v *segment.View, rows []writer.Request, through int64) error {
	q := entry.All()
	q.After, q.Through = math.MaxInt64, 0
	byPosition := map[int64]*writer.Request{}
	for i := range rows {
		if position := rows[i].Given.Position; v.Trimmed.Through < position && position <= through {
			byPosition[position] = &rows[i]
			q.After, q.Through = min(q.After, position-1), max(q.Through, position)
		}
	}
	if len(byPosition) == 0 {
		return nil
	}
	return v.Scan(ctx, &q, func(stored *entry.Entry) error {
		row := byPosition[stored.Position]
		if row == nil || !isRewritten(stored, &row.Given) {
			return nil
		}
		known, err := v.Lookup(ctx, row.Given.Key)
		if err == nil && known.Recorded == nil && known.Trimmed == nil {
			row.Invalid = entry.Invalid(entry.FieldKey,
				"%.70q seems to be %.70q, rewritten by a spreadsheet; use the file from before it was saved there, or JSON", row.Given.Key, stored.Key)
		}
		return err
	})
}

func isRewritten(stored, row *entry.Entry) bool {
	return row.Key != stored.Key && row.RecordedAt.Equal(stored.RecordedAt) && row.OccurredAt.Equal(stored.OccurredAt) &&
		row.Kind == stored.Kind && row.Verb == stored.Verb && row.Quantity == stored.Quantity &&
		(row.Member == stored.Member || isGarbled(stored.Member, row.Member)) &&
		(entry.SpreadsheetMaySave(stored.Key, row.Key) || isGarbled(stored.Key, strings.TrimPrefix(row.Key, "'")))
}

// isGarbled reports whether saved may be a text that was read in an encoding of one byte to a character, or written
// in one that lacks its characters.
func isGarbled(text, saved string) bool {
	return plainPart(text) == plainPart(saved) &&
		(utf8.RuneCountInString(saved) == len(text) || strings.Count(saved, "?") > strings.Count(text, "?"))
}

// plainPart returns what no encoding changes or adds.
func plainPart(text string) string {
	return strings.Map(func(r rune) rune {
		if r >= utf8.RuneSelf || r == '?' {
			return -1
		}
		return r
	}, text)
}
