package ui

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fsjournal/fsjournal/internal/classkind"
	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/queue"
)

// maxCounted is the most jobs that are counted in each of a queue's folders.
const maxCounted = 1000

type jobList struct {
	Folder, Title string
	Count         int
	More          bool
}

type jobRow struct {
	queue.Info
	Value summary
}

type queueView struct {
	Class, Folder string
	Lists         []jobList
	Rows          []jobRow
}

func (s *Site) queue(r *request) (page, error) {
	if !r.Has("class") {
		return s.classList(r, classkind.Queue, "Queues")
	}
	view := queueView{
		Class: r.Get("class"), Folder: cmp.Or(r.Get("list"), "jobs"),
		Lists: []jobList{{Folder: "jobs", Title: "Due"}, {Folder: "later", Title: "Delayed"}, {Folder: "dead", Title: "Dead"}},
	}
	if kind, err := classkind.Of(r.ctx, s.db, view.Class); err != nil {
		return page{}, err
	} else if kind != classkind.Queue || !slices.ContainsFunc(view.Lists, func(l jobList) bool { return l.Folder == view.Folder }) {
		return page{}, fmt.Errorf("the list %q of a queue in class %q: %w", view.Folder, view.Class, persist.ErrNotFound)
	}
	for i := range view.Lists {
		list := &view.Lists[i]
		jobs, more, err := firstRows(s.db.Search(r.ctx, persist.Query{Class: view.Class, Prefix: list.Folder + "/"}), maxCounted)
		if err != nil {
			return page{}, err
		}
		list.Count, list.More = len(jobs), more
	}
	q, err := queue.Open(r.ctx, s.db, view.Class, nil)
	if err != nil {
		return page{}, err
	}
	jobs, more, err := firstRows(s.db.Search(r.ctx, persist.Query{Class: view.Class, Prefix: view.Folder + "/", After: r.Get("after")}), pageRows)
	if err != nil {
		return page{}, err
	}
	var job persist.Version
	for _, job = range jobs {
		info, err := q.Describe(r.ctx, job)
		if err != nil {
			return page{}, err
		}
		info.Error = clip(info.Error, 2*summaryLength)
		view.Rows = append(view.Rows, jobRow{info, s.summarize(r.ctx, job)})
	}
	return page{template: "queue", Title: view.Class, Section: "Queues", View: view}.paged(r, "after", more, job.Key), nil
}
