package peer

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
	"github.com/fsjournal/fsjournal/journalfs/internal/writer"
	"github.com/fsjournal/fsjournal/persist"
)

// MergeOptions configures a merge.
type MergeOptions struct {
	DryRun     bool
	OnConflict func(theirs entry.Entry, c *writer.ConflictError) error
}

// MergeReport counts what a merge did.
type MergeReport struct {
	New, Duplicate, Refused, Conflicts int64
	Lacking                            int64
	Erased                             writer.Erased
	Point                              Point
}

type merge struct {
	*Set
	into   *writer.Destination
	name   string
	opts   *MergeOptions
	report MergeReport
	job    writer.Job
}

// Merge adds a peer's stream to the journal.
func (s *Set) Merge(ctx context.Context, into *writer.Destination, name string, r io.Reader, opts *MergeOptions) (MergeReport, error) {
	if s.DB.ReadOnly() && !opts.DryRun {
		return MergeReport{}, persist.ErrReadOnly
	}
	m := &merge{Set: s, into: into, name: name, opts: opts, job: writer.Job{Imported: true, Merged: true}}
	known, err := s.read(ctx, name)
	m.report.Point, m.report.Lacking = known.point(), known.Lacking
	if err == nil {
		err = readStream(r, func(p *received) error { return m.add(ctx, p) })
	}
	m.report.Erased = into.Erased
	return m.report, cmp.Or(err, into.Close())
}

// add merges a part, and only then saves its point. After a crash between the two, the part comes again.
func (m *merge) add(ctx context.Context, p *received) error {
	if err := cmp.Or(ctx.Err(), m.into.Erase(ctx, p.marks)); err != nil {
		return err
	}
	if err := m.addEntries(ctx, p.entries); err != nil {
		return err
	}
	if p.trim != nil {
		err := m.WithView(ctx, func(v *segment.View) (err error) {
			m.report.Lacking, err = v.CountLacking(ctx, p.trim.salt, p.trim.records)
			return err
		})
		if err != nil {
			return err
		}
	}
	if m.opts.DryRun || p.end == "" {
		return nil
	}
	var point Point
	err := m.update(ctx, m.name, func(r *record) {
		r.Received, r.Lacking = p.end, m.report.Lacking
		if r.Lacking == 0 {
			r.Latest = 0
		} else if p.trim != nil {
			r.Latest = p.trim.latest
		}
		point = r.point()
	})
	if err == nil {
		m.report.Point = point
	}
	return err
}

func (m *merge) addEntries(ctx context.Context, entries []entry.Entry) error {
	if len(entries) == 0 {
		return nil
	}
	m.job.Requests = m.job.Requests[:0]
	given := make([]*writer.Request, len(entries))
	for i := range entries {
		entries[i].Position = 0 // positions are local
		if entries[i].Kind == entry.Cancelled {
			// A cancellation may arrive before its activity, which it repeats in full.
			m.job.Requests = append(m.job.Requests, &writer.Request{Given: writer.ActivityOf(&entries[i])})
		}
		given[i] = &writer.Request{Given: entries[i]}
		m.job.Requests = append(m.job.Requests, given[i])
	}
	if err := m.into.Append(ctx, &m.job); err != nil {
		return err
	}
	m.into.Notify(ctx, m.job.Requests)
	for _, r := range given {
		if err := m.count(r); err != nil {
			return err
		}
	}
	return nil
}

func (m *merge) count(r *writer.Request) error {
	conflict, isConflict := errors.AsType[*writer.ConflictError](r.Refused)
	switch {
	case isConflict:
		m.report.Conflicts++
		if m.opts.OnConflict != nil {
			return m.opts.OnConflict(r.Given, conflict)
		}
	case errors.Is(r.Refused, writer.ErrErased):
		m.report.Refused++
	case r.Refused != nil:
		return r.Refused
	case r.IsNew:
		m.report.New++
	default:
		m.report.Duplicate++
	}
	return nil
}
