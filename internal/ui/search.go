package ui

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/internal/valuetext"
	"github.com/fsjournal/fsjournal/persist"
)

const (
	searchStep     = 200 // keys between two looks at the clock
	excerptContext = 60  // bytes on each side of a match
)

type searchRow struct {
	persist.Version
	Line                 int // 0 unless its text matches
	Before, Match, After string
	Binary               bool
	Err                  error
}

type searchView struct {
	Classes []string
	Rows    []searchRow
	// Unfinished means that the time ran out before the page was full.
	Unfinished bool
}

func (s *Site) search(r *request) (page, error) {
	classes, err := s.db.Classes(r.ctx)
	view := &searchView{Classes: classes}
	p := page{template: "search", Title: "Search", Section: "Search", View: view}
	q := persist.Query{Class: r.Get("class"), Prefix: r.Get("prefix"), After: r.Get("after"), AfterClass: r.Get("afterclass")}
	if err == nil && q.Class != "" {
		err = s.requireClass(r.ctx, q.Class)
	}
	text := r.Get("q")
	if err != nil || text == "" {
		return p, err
	}
	var last persist.Version
	if r.Get("in") == "values" {
		view.Rows, last, err = s.searchValues(r.ctx, q, text)
	} else {
		view.Rows, last, err = s.searchNames(r.ctx, q, text)
	}
	if q.After != "" {
		p.First = r.With("after", "", "afterclass", "")
	}
	if last.Key != "" {
		p.Next = r.With("after", last.Key, "afterclass", last.Class)
		view.Unfinished = len(view.Rows) < pageRows
	}
	return p, err
}

// searchNames returns the key to go on after, if there is more to search.
func (s *Site) searchNames(ctx context.Context, q persist.Query, text string) (rows []searchRow, last persist.Version, _ error) {
	text = strings.ToLower(text)
	for v, err := range s.db.Search(ctx, q) {
		if err != nil {
			return nil, last, err
		} else if !strings.Contains(strings.ToLower(v.Key), text) {
			continue
		}
		if len(rows) == pageRows {
			return rows, rows[pageRows-1].Version, nil
		}
		sum := s.summarize(ctx, v)
		rows = append(rows, searchRow{Version: v, Before: sum.Start, Err: sum.Err})
	}
	return rows, last, nil
}

// searchValues is like searchNames. It also stops when its time is up.
func (s *Site) searchValues(ctx context.Context, q persist.Query, text string) (rows []searchRow, last persist.Version, _ error) {
	pattern, err := regexp.Compile("(?i)" + regexp.QuoteMeta(text))
	if err != nil {
		return nil, last, fmt.Errorf("%w: %w", errBadRequest, err)
	}
	for began := time.Now(); ; q.After, q.AfterClass = last.Key, last.Class {
		step, end, err := s.nextStep(ctx, q)
		if err != nil || end.Key == "" {
			return rows, persist.Version{}, err
		}
		if last.Key != "" && time.Since(began) >= s.searchTime {
			return rows, last, nil
		}
		for m, err := range valuetext.Search(ctx, s.db, valuetext.Query{Keys: step, Pattern: pattern, MaxLines: 1}) {
			if err != nil && m.Key == "" {
				return nil, last, err
			}
			if len(rows) == pageRows {
				return rows, rows[pageRows-1].Version, nil
			}
			rows = append(rows, excerpt(m, pattern, err))
		}
		last = end
	}
}

// nextStep returns a query for the next keys of q that are in one class, and the last of those.
// The query ends at a key rather than at a count, so a key that is added meanwhile pushes none out.
func (s *Site) nextStep(ctx context.Context, q persist.Query) (step persist.Query, end persist.Version, _ error) {
	step.Prefix = q.Prefix
	count := 0
	for v, err := range s.db.Search(ctx, q) {
		switch {
		case err != nil:
			return step, end, err
		case count > 0 && v.Class != end.Class:
			return step, end, nil
		case count == searchStep:
			step.Before = v.Key
			return step, end, nil
		case v.Class == q.AfterClass || q.AfterClass == "":
			step.After = q.After
		}
		step.Class, end = v.Class, v
		count++
	}
	return step, end, nil
}

func excerpt(m valuetext.Match, pattern *regexp.Regexp, err error) searchRow {
	row := searchRow{Version: m.Version, Line: m.Line, Binary: m.Binary, Err: err}
	at := pattern.FindStringIndex(m.Text)
	if at == nil { // the match is beyond the part of a huge line that is kept
		at = []int{0, 0}
	}
	start := runeStart(m.Text, max(0, at[0]-excerptContext))
	row.Before, row.Match, row.After = m.Text[start:at[0]], m.Text[at[0]:at[1]], clip(m.Text[at[1]:], 2*excerptContext)
	if start > 0 {
		row.Before = "…" + row.Before
	}
	return row
}
