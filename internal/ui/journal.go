package ui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/internal/classkind"
	"github.com/fsjournal/fsjournal/internal/moment"
	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

const topVerbs = 8

type journalView struct {
	Class   string
	Zone    *time.Location
	Mistake error // in the filters
	Entries []journalfs.Entry
	Err     error // after those entries
	Totals  *journalTotals
}

type journalTotals struct {
	TrimmedThrough int64
	Sum            journalfs.Total
	Verbs          []journalfs.Total
	Chart          chart
	Err            error
}

// withJournal opens a journal only for one call, so that nothing is held between requests.
func (s *Site) withJournal(ctx context.Context, class string, use func(*journalfs.Journal) error) error {
	if exists, err := journalfs.Exists(ctx, s.db, class); err != nil {
		return err
	} else if !exists {
		return fmt.Errorf("a journal in class %q: %w", class, persist.ErrNotFound)
	}
	j, err := journalfs.Open(s.db, &journalfs.Options{Class: class})
	if err != nil {
		return err
	}
	return errors.Join(use(j), j.Close())
}

func (s *Site) journal(r *request) (page, error) {
	if !r.Has("class") {
		return s.classList(r, classkind.Journal, "Journals")
	}
	before, err := r.number("before")
	if err != nil {
		return page{}, err
	}
	view := &journalView{Class: r.Get("class")}
	var more bool
	err = s.withJournal(r.ctx, view.Class, func(j *journalfs.Journal) error {
		more = view.fill(r, j, before)
		return nil
	})
	p := page{template: "journal", Title: view.Class, Section: "Journals", View: view}
	if len(view.Entries) > 0 {
		p = p.paged(r, "before", more, view.Entries[len(view.Entries)-1].Position)
	}
	if problem := cmp.Or(view.Mistake, view.Err); problem != nil {
		p.status, _ = explain(problem)
	}
	return p, err
}

// fill reports whether there are older entries. Only the first page has totals.
func (v *journalView) fill(r *request, j *journalfs.Journal, before int64) (more bool) {
	var filter journalfs.Filter
	filter, v.Zone, v.Mistake = parseFilter(r)
	if v.Mistake == nil {
		more = v.readEntries(r.ctx, j, filter, cmp.Or(before, math.MaxInt64))
	}
	if v.Mistake == nil && before == 0 {
		v.Totals = new(journalTotals)
		v.Totals.Err = v.Totals.sum(r, j, filter, v.Zone)
	}
	return more
}

// readEntries reads a page of entries, newest first, and reports whether there are more.
func (v *journalView) readEntries(ctx context.Context, j *journalfs.Journal, filter journalfs.Filter, before int64) (more bool) {
	filter.Reverse = true
	for e, err := range j.ReadBefore(ctx, filter, before) {
		switch {
		case errors.Is(err, journalfs.ErrInvalidArgument), errors.Is(err, journalfs.ErrInvalidActivity):
			v.Mistake = fmt.Errorf("%w: %w", errBadRequest, err)
		case err != nil:
			v.Err = err
		case len(v.Entries) == pageRows:
			return true
		default:
			v.Entries = append(v.Entries, e)
		}
	}
	return false
}

func (t *journalTotals) sum(r *request, j *journalfs.Journal, filter journalfs.Filter, zone *time.Location) error {
	verbs, err := j.TotalsBy(r.ctx, filter, journalfs.ByVerb)
	if errors.Is(err, journalfs.ErrTrimmed) {
		var status journalfs.Status
		if status, err = j.Status(r.ctx); err != nil {
			return err
		}
		t.TrimmedThrough, filter.After = status.TrimmedThrough, status.TrimmedThrough
		verbs, err = j.TotalsBy(r.ctx, filter, journalfs.ByVerb)
	}
	if err != nil {
		return err
	}
	for _, verb := range verbs {
		t.Sum.Count += verb.Count
		t.Sum.Quantity += verb.Quantity
	}
	t.Verbs = verbs[:min(len(verbs), topVerbs)]
	t.Chart, err = drawChart(r, j, filter, zone)
	return err
}

func parseFilter(r *request) (f journalfs.Filter, zone *time.Location, err error) {
	field := func(name string) string { return strings.TrimSpace(r.Get(name)) }
	if zone, err = time.LoadLocation(field("tz")); err != nil {
		return f, time.UTC, fmt.Errorf("%w: %q is no time zone; write one like Europe/Paris", errBadRequest, field("tz"))
	}
	f = journalfs.Filter{Member: field("member"), Object: field("object"), Verbs: strings.Fields(field("verb"))}
	var untilErr error
	f.Since, err = parseTime(field("since"), zone)
	f.Until, untilErr = parseTime(field("until"), zone)
	return f, zone, errors.Join(err, untilErr)
}

func parseTime(text string, zone *time.Location) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	t, err := moment.ParseTypedIn(text, zone)
	if err != nil {
		return t, fmt.Errorf("%w: %w", errBadRequest, err)
	}
	return t, nil
}
