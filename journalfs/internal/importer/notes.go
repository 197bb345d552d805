package importer

import (
	"context"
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
	marks     []segment.Mark
	inArchive bool // an archive has started, and has not ended

	trims   int // more than one means that exports were concatenated, and only the first counts
	trimmed segment.Trimmed
	entries int64 // how many records the trim should have
	records []segment.KeyRecord
	spilled spill.File
}

var errCutOff = errors.New("the archive is cut off, and lacks its last row")

// add returns why a note is invalid.
func (n *notes) add(e *entry.Entry) (err error) {
	switch e.Kind {
	case entry.ErasureNote:
		var mark segment.Mark
		mark, err = segment.ParseMark(e.Key, "")
		n.marks = append(n.marks, mark)
	case entry.ArchiveNote:
		if n.inArchive && e.Key != entry.ArchiveEnd {
			return errCutOff
		}
		n.inArchive = e.Key == entry.ArchiveStart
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
	records, err := segment.ParseTrimmedKeys(text)
	if err != nil || n.trims == 0 {
		return segment.ErrNoTrimmedKeys
	}
	if n.trims == 1 {
		n.records = append(n.records, records...)
	}
	return nil
}

// checkWhole refuses a trim whose entries are surely missing from a journal that cannot adopt it.
func (n *notes) checkWhole(ctx context.Context, into *writer.Destination) error {
	return into.WithView(ctx, func(v *segment.View) error {
		if v.Last() == 0 || len(n.records) == 0 {
			return nil
		}
		lacking, err := v.CountLacking(ctx, n.trimmed.Salt, n.records)
		unmatchable := 2 * int64(v.Digests.Len()) // an erased key may have had a cancellation too
		if v.Trimmed.Salt != n.trimmed.Salt {
			unmatchable += v.Trimmed.Entries()
		}
		if err != nil || lacking <= unmatchable {
			return err
		}
		return fmt.Errorf("the journal lacks %d of the entries that were %w before this export; import the trim's archives first",
			lacking, segment.ErrTrimmed)
	})
}

func (n *notes) applyErasures(ctx context.Context, into *writer.Destination) error {
	marks := n.marks
	n.marks = nil
	return into.Erase(ctx, marks)
}

// apply writes the erasures and the trim.
func (n *notes) apply(ctx context.Context, into *writer.Destination, skipTrimmed bool) error {
	if n.inArchive {
		return errCutOff
	}
	if found := int64(len(n.records)); found != n.entries {
		return fmt.Errorf("the file has the digests of %d trimmed entries, not of %d; export it again", found, n.entries)
	}
	if !skipTrimmed {
		if err := n.checkWhole(ctx, into); err != nil {
			return err
		}
	}
	if err := n.applyErasures(ctx, into); err != nil || n.trims == 0 || into.DryRun {
		return err
	}
	var files []*io.SectionReader
	for part := range slices.Chunk(n.records, segment.MaxKeyFileEntries) {
		info, data := segment.BuildKeyFile(part)
		file, err := n.spilled.Add(data)
		if err != nil {
			return err
		}
		n.trimmed.Files, files = append(n.trimmed.Files, info), append(files, file)
	}
	return into.AdoptTrim(ctx, n.trimmed, files)
}
