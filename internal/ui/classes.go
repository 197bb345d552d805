package ui

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/internal/classkind"
	"github.com/fsjournal/fsjournal/persist"
)

type classRow struct {
	Name, Link, About string
	Kind              classkind.Kind
	Err               error
}

var purposes = map[classkind.Kind]string{
	classkind.Journal:     "Activities, in the order of recording",
	classkind.Projections: "Derived from a journal",
	classkind.Queue:       "Jobs that are due, delayed or dead",
	classkind.SyncState:   "What this store and its peers have seen",
	classkind.Conflicts:   "Values that lost to another store's",
}

// classRows describes up to a page of classes, of one kind unless that is empty. A class whose
// kind cannot be told is always among them.
func (s *Site) classRows(ctx context.Context, kind classkind.Kind, after string) (rows []classRow, more bool, _ error) {
	classes, err := s.db.Classes(ctx)
	for _, class := range classes {
		if class <= after {
			continue
		}
		row := s.describeClass(ctx, class)
		if kind != "" && row.Kind != kind && row.Err == nil {
			continue
		}
		if len(rows) == pageRows {
			return rows, true, nil
		}
		rows = append(rows, row)
	}
	return rows, false, err
}

func (s *Site) describeClass(ctx context.Context, class string) classRow {
	row := classRow{Name: class, Link: link("/folder", "class", class)}
	retention, err := s.db.Retention(class)
	if err == nil {
		row.Kind, err = classkind.Of(ctx, s.db, class)
		row.About = cmp.Or(purposes[row.Kind], describeRetention(retention))
	}
	row.Err = err
	switch {
	case err != nil:
	case row.Kind == classkind.Journal:
		row.Link = link("/journal", "class", class)
	case row.Kind == classkind.Queue:
		row.Link = link("/queue", "class", class)
	case row.Kind == classkind.Conflicts:
		row.Link = "/conflicts"
	}
	return row
}

func describeRetention(r persist.Retention) string {
	text := "Keeps the newest version"
	switch {
	case r.All:
		text = "Keeps every version"
	case r.Versions > 1:
		text = fmt.Sprintf("Keeps %d versions", r.Versions)
	}
	if r.For > 0 && !r.All {
		text += ", and earlier ones for " + describeDuration(r.For)
	}
	if r.Expire > 0 {
		text += ". Keys expire after " + describeDuration(r.Expire)
	}
	return text
}

func describeDuration(d time.Duration) string {
	const day = 24 * time.Hour
	if d > day && d%day == 0 {
		return fmt.Sprintf("%d days", d/day)
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

func (s *Site) classes(r *request) (page, error) { return s.classList(r, "", "Classes") }

// classList lists the classes of one kind, or leads to the only one.
func (s *Site) classList(r *request, kind classkind.Kind, title string) (page, error) {
	rows, more, err := s.classRows(r.ctx, kind, r.Get("after"))
	p := page{template: "classes", Title: title, Section: title, View: rows}
	if err != nil || len(rows) == 0 {
		return p, err
	}
	if kind != "" && len(rows) == 1 && rows[0].Err == nil && !r.Has("after") {
		return page{redirect: rows[0].Link}, nil
	}
	return p.paged(r, "after", more, rows[len(rows)-1].Name), nil
}
