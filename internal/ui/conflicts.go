package ui

import (
	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/replica"
)

const conflictRows = 20

type conflictRow struct {
	replica.Conflict
	Changes changes // from the loser to the winner
	Value   summary // of a journal's conflict, which says how the entries differ
}

func (s *Site) conflicts(r *request) (page, error) {
	var rows []conflictRow
	var last string
	more := false
	for c, err := range replica.New(s.db, nil).ConflictsAfter(r.ctx, r.Get("after")) {
		if err != nil && c.Loser.Key == "" {
			return page{}, err
		}
		more = len(rows) == conflictRows
		if more {
			break
		}
		row := conflictRow{Conflict: c, Changes: changes{Err: err}}
		if c.Journal {
			row.Value = s.summarize(r.ctx, c.Loser)
		} else if err == nil {
			row.Changes = s.compare(r.ctx, c.Loser, persist.Version{Class: c.Class, Key: c.Key}, 0, historyLines)
		}
		rows, last = append(rows, row), c.Loser.Key
	}
	return page{template: "conflicts", Title: "Conflicts", Section: "Conflicts", View: rows}.paged(r, "after", more, last), nil
}
