package writer

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"slices"

	"github.com/fsjournal/fsjournal/internal/vfs"
	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
	"github.com/fsjournal/fsjournal/persist"
)

// Trim drops the entries through a position, and returns their number and the position that it reached. The
// caller holds the maintenance lock.
//
// It goes from the oldest pack to the newest, each in a commit of its own, so the journal is always trimmed
// through some position. It calls allow before each commit.
func (pk *Packer) Trim(ctx context.Context, through int64, allow func() error) (dropped, reached int64, err error) {
	if _, err := pk.deleteStaged(ctx); err != nil {
		return 0, 0, err
	}
	var opts []persist.WriteOption
	for reached < through {
		if err := allow(); err != nil {
			return dropped, reached, err
		}
		if opts != nil {
			if err := ignoreFull(pk.purgeOwn(ctx)); err != nil {
				return dropped, reached, err
			}
		}
		step := trimStep{Packer: pk, through: through, opts: opts}
		err := step.run(ctx)
		if vfs.IsFull(err) && opts == nil && !errors.Is(err, persist.ErrUnknownOutcome) {
			// From here on, each step frees the previous one's files first, and may use the reserve.
			opts = []persist.WriteOption{persist.UseReserve()}
			continue
		}
		if err != nil {
			return dropped, reached, err
		}
		dropped, reached = dropped+int64(len(step.records)), step.trimmed.Through
	}
	return dropped, reached, pk.purgeOwn(ctx)
}

// purgeOwn frees the superseded files, and does not mind copies that a person has made of them.
func (pk *Packer) purgeOwn(ctx context.Context) error {
	return vfs.Ignore(pk.Purge(ctx), persist.ErrCopies)
}

// ignoreFull is for a purge between two steps. That frees its files even if it cannot finish because
// deferred files have no room, and the steps that follow may make the room. The last purge reports the rest.
func ignoreFull(err error) error {
	if vfs.IsFull(err) {
		return nil
	}
	return err
}

// trimStep trims the first pack, or the recent files if there is no pack.
type trimStep struct {
	*Packer
	through int64
	opts    []persist.WriteOption

	trimmed segment.Trimmed
	records []segment.KeyRecord
	kept    segment.PackWriter
}

func (s *trimStep) run(ctx context.Context) error {
	// Appends wait, or the commit might never succeed on a busy journal.
	appends, err := s.DB.Lock(ctx, s.Class, segment.ManifestKey)
	if err != nil {
		return err
	}
	defer s.Unlock(appends)
	return s.WithView(ctx, func(v *segment.View) error {
		err := s.commit(ctx, appends, v)
		if errors.Is(err, persist.ErrConflict) {
			return &segment.StaleError{Cause: err}
		}
		return err
	})
}

func (s *trimStep) commit(ctx context.Context, appends *persist.Lock, v *segment.View) error {
	s.trimmed, s.records, s.kept = v.Trimmed, nil, segment.PackWriter{Erasures: v.Erasures}
	if s.trimmed.Through >= s.through {
		return nil
	}
	if s.through > v.Last() {
		return entry.BadArgument("position %d is past the journal's last, %d", s.through, v.Last())
	}
	s.trimmed.Salt = cmp.Or(s.trimmed.Salt, rand.Text())
	var b persist.Batch
	s.checkLatest(&b, v)
	m := v.Manifest
	switch {
	case len(m.Packs) == 0:
		m.Through = v.Last()
		s.packRecent(&b, v.Recent, s.add)
		s.trimmed.Through = s.through
	case m.Packs[0].First > s.through: // only a gap remains
		s.trimmed.Through = s.through
	default:
		first := v.PackFiles[0]
		if err := first.Each(s.add); err != nil {
			return err
		}
		s.deletePack(&b, first)
		m.Packs, s.trimmed.Through = m.Packs[1:], min(s.through, first.Last)
	}
	m.Packs = slices.Concat(s.storePacks(&b, s.kept.Finish()), m.Packs)
	if err := s.storeRecords(&b, v); err != nil {
		return err
	}
	m.Trimmed = s.trimmed
	if err := s.storeManifest(&b, m, s.opts...); err != nil {
		return err
	}
	return s.Commit(ctx, appends, &b)
}

func (s *trimStep) add(e *entry.Entry) {
	if e.Position > s.through {
		s.kept.Add(e)
		return
	}
	s.records = append(s.records, segment.NewKeyRecord(s.trimmed.Salt, &e.Activity, e.Kind))
	s.trimmed.Latest = max(s.trimmed.Latest, e.OccurredAt.Unix())
	s.trimmed.Recorded = max(s.trimmed.Recorded, e.RecordedAt.Unix())
	s.trimmed.Checksum += entry.Checksum(e)
}

// storeRecords adds the step's records to the last key file if they fit, so that small trims make few files.
func (s *trimStep) storeRecords(b *persist.Batch, v *segment.View) error {
	records, files := s.records, v.Trimmed.Files
	if n := len(files); n > 0 && len(records) > 0 && files[n-1].Entries+len(records) <= segment.MaxKeyFileEntries {
		earlier, err := v.KeyFiles[n-1].Records()
		if err != nil {
			return err
		}
		b.Delete(s.Class, files[n-1].Key())
		records, files = append(earlier, records...), files[:n-1]
	}
	for part := range slices.Chunk(records, segment.MaxKeyFileEntries) {
		info, data := segment.BuildKeyFile(part)
		b.Store(s.Class, info.Key(), bytes.NewReader(data), persist.Ext(segment.KeysExt))
		files = append(slices.Clip(files), info)
	}
	s.trimmed.Files = files
	return nil
}

// AdoptTrim makes a journal that has never had an entry start where another was trimmed. It leaves any other
// journal as it is. There is one reader for each of the trim's files.
func (pk *Packer) AdoptTrim(ctx context.Context, trimmed segment.Trimmed, files []*io.SectionReader) error {
	for {
		v, err := pk.Current(ctx)
		if err != nil || v.Last() > 0 {
			return err
		}
		var b persist.Batch
		pk.checkLatest(&b, v)
		for i, info := range trimmed.Files {
			b.Store(pk.Class, info.Key(), io.NewSectionReader(files[i], 0, files[i].Size()), persist.Ext(segment.KeysExt))
		}
		m := v.Manifest
		m.Through, m.Trimmed = trimmed.Through, trimmed
		if err := pk.storeManifest(&b, m); err != nil {
			return err
		}
		if err := pk.ignoreLostRace(ctx, v, pk.Commit(ctx, nil, &b)); err != nil {
			return err
		}
	}
}
