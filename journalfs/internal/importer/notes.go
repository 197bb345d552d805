package importer

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
	"github.com/fsjournal/fsjournal/journalfs/internal/spill"
	"github.com/fsjournal/fsjournal/journalfs/internal/writer"
)

// notes gathers what an export says of its journal's erasures and trim.
type notes struct {
	marks []segment.Mark

	trims   int // more than one means that exports were concatenated, and only the first counts
	trimmed segment.Trimmed
	entries int64 // how many records the trim should have
	records []segment.KeyRecord
	files   []*io.SectionReader
	spilled spill.File
}

// add returns why a note is invalid.
func (n *notes) add(e *entry.Entry) (err error) {
	switch e.Kind {
	case entry.ErasureNote:
		var mark segment.Mark
		mark, err = segment.ParseMark(e.Key, "")
		n.marks = append(n.marks, mark)
	case entry.TrimNote:
		n.trims++
		if n.trims == 1 {
			n.trimmed, n.entries, err = segment.ParseTrimNote(e.Key)
		}
	default:
		err = n.addRecords(e.Key)
	}
	return err
}

func (n *notes) addRecords(text string) error {
	raw, err := hex.DecodeString(text)
	if err != nil || len(raw)%segment.KeyRecordSize != 0 || n.trims == 0 {
		return errors.New("not the digests of a trim")
	}
	if n.trims > 1 {
		return nil
	}
	for record := range slices.Chunk(raw, segment.KeyRecordSize) {
		n.records = append(n.records, segment.KeyRecord(record))
		if len(n.records) == segment.MaxKeyFileEntries {
			if err := n.finishFile(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (n *notes) finishFile() error {
	if len(n.records) == 0 {
		return nil
	}
	info, data := segment.BuildKeyFile(n.records)
	file, err := n.spilled.Add(data)
	n.trimmed.Files, n.files, n.records = append(n.trimmed.Files, info), append(n.files, file), n.records[:0]
	return err
}

func (n *notes) applyErasures(ctx context.Context, into *writer.Destination) error {
	marks := n.marks
	n.marks = nil
	return into.Erase(ctx, marks)
}

// apply writes the erasures and the trim.
func (n *notes) apply(ctx context.Context, into *writer.Destination) error {
	if err := n.finishFile(); err != nil {
		return err
	}
	if found := n.trimmed.Entries(); found != n.entries {
		return fmt.Errorf("the file has the digests of %d trimmed entries, not of %d; export it again", found, n.entries)
	}
	if err := n.applyErasures(ctx, into); err != nil || n.trims == 0 || into.DryRun {
		return err
	}
	return into.AdoptTrim(ctx, n.trimmed, n.files)
}
