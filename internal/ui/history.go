package ui

import (
	"context"
	"errors"
	"iter"

	"github.com/fsjournal/fsjournal/keys"
	"github.com/fsjournal/fsjournal/persist"
)

const (
	historyRows  = 10
	historyLines = 40 // of each version's differences
)

type historyRow struct {
	persist.Version
	MovedTo     string
	RenamedFrom string
	Oldest      bool
	Changes     changes
}

type historyView struct {
	Class, Key string
	Rows       []historyRow
}

// history follows renames only on request, since that looks at every name in the class.
func (s *Site) history(r *request) (page, error) {
	view := historyView{Class: r.Get("class"), Key: r.Get("key")}
	skip, err := r.number("skip")
	if err != nil {
		return page{}, err
	}
	all := s.db.History
	if r.Has("renames") {
		all = s.db.FollowHistory
	}
	// The last row is compared with the version after it.
	versions, _, err := firstRows(skipRows(all(r.ctx, view.Class, view.Key), skip), historyRows+1)
	if err != nil {
		return page{}, err
	}
	if len(versions) == 0 && skip == 0 {
		return page{}, &persist.NotFoundError{Class: view.Class, Key: view.Key}
	}
	for i, v := range versions[:min(len(versions), historyRows)] {
		var earlier persist.Version
		if i+1 < len(versions) {
			earlier = versions[i+1]
		}
		view.Rows = append(view.Rows, s.describeVersion(r.ctx, v, earlier))
	}
	p := page{template: "history", Title: "History of " + view.Key, Section: "Classes", View: view}
	return p.paged(r, "skip", len(versions) > historyRows, skip+historyRows), nil
}

func (s *Site) describeVersion(ctx context.Context, v, earlier persist.Version) historyRow {
	row := historyRow{Version: v, Oldest: earlier.IsZero()}
	if v.Ext == keys.Moved {
		_, err := s.db.GetAt(ctx, v.Class, v.Key, v.Time)
		if missing, ok := errors.AsType[*persist.NotFoundError](err); ok {
			row.MovedTo = missing.MovedTo
		} else {
			row.Changes.Err = err
		}
	}
	if v.Deleted() {
		return row
	}
	if row.Oldest || earlier.Deleted() {
		earlier = persist.Version{}
	} else if earlier.Key != v.Key {
		row.RenamedFrom = earlier.Key
	}
	row.Changes = s.compare(ctx, earlier, v, 0, historyLines)
	return row
}

func skipRows[T any](items iter.Seq2[T, error], skip int64) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var seen int64
		for item, err := range items {
			seen++
			if (seen > skip || err != nil) && !yield(item, err) {
				return
			}
		}
	}
}
