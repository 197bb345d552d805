package ui

import (
	"fmt"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/internal/classkind"
	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

const (
	// worrisome is a long wait for a checkpoint, and a short time since a failure.
	worrisome = time.Minute
	lowSpace  = 64 << 20
	lowInodes = 1000
)

type journalHealth struct {
	Class string
	journalfs.Status
	Err error
}

// Behind returns how many positions a peer has yet to read.
func (j journalHealth) Behind(position int64) int64 { return max(0, j.LastPosition-position) }

type healthView struct {
	persist.Health
	Problems []string
	Journals []journalHealth
}

func (s *Site) health(r *request) (page, error) {
	h, err := s.db.Health(r.ctx)
	if err != nil {
		return page{}, err
	}
	h.CheckpointLag = h.CheckpointLag.Round(100 * time.Millisecond)
	view := healthView{Health: h, Problems: problemsIn(h, s.db.Now())}
	classes, more, err := s.classRows(r.ctx, classkind.Journal, r.Get("after"))
	var class classRow
	for _, class = range classes {
		row := journalHealth{Class: class.Name, Err: class.Err}
		if row.Err == nil {
			row.Err = s.withJournal(r.ctx, class.Name, func(j *journalfs.Journal) (err error) {
				row.Status, err = j.Status(r.ctx)
				return err
			})
		}
		if row.Err != nil {
			view.Problems = append(view.Problems, fmt.Sprintf("The class %q cannot be read.", class.Name))
		} else if len(row.Gaps) > 0 {
			view.Problems = append(view.Problems, fmt.Sprintf("The journal %q lacks entries that a peer has trimmed.", class.Name))
		}
		view.Journals = append(view.Journals, row)
	}
	return page{template: "health", Title: "Health", Section: "Health", View: view}.paged(r, "after", more, class.Name), err
}

func problemsIn(h persist.Health, now time.Time) (problems []string) {
	report := func(found bool, text string) {
		if found {
			problems = append(problems, text)
		}
	}
	report(h.Blocked, "Writes fail, because the file of a committed write cannot be created. Their error names it.")
	report(h.NeedsRecovery, "The last writer did not close the store. Nothing is lost, and the next writer recovers it.")
	report(h.Writers > 0 && h.CheckpointLag > worrisome, "Checkpoints are overdue.")
	report(h.LastFailure != nil && now.Sub(h.LastFailure.Time).Abs() < worrisome, "Background work has failed in the last minute.")
	report(h.FreeBytes < min(lowSpace, h.DiskBytes/10), "The disk is nearly full.")
	report(h.FreeInodes < min(lowInodes, h.Inodes/10), "The disk has nearly run out of inodes.")
	return problems
}

type usageView struct {
	persist.DiskUsage
	Outside int64 // the classes
	Rows    []persist.ClassStats
}

// usage is the one page that looks at every file.
func (s *Site) usage(r *request) (page, error) {
	stats, err := s.db.Stats(r.ctx)
	if err != nil {
		return page{}, err
	}
	usage, err := s.db.DiskUsage(r.ctx)
	view := usageView{DiskUsage: usage, Outside: usage.Total}
	for _, size := range usage.Classes {
		view.Outside -= size
	}
	stats = slices.DeleteFunc(stats, func(c persist.ClassStats) bool { return c.Class <= r.Get("after") })
	view.Rows = stats[:min(len(stats), pageRows)]
	p := page{template: "usage", Title: "Disk use", Section: "Health", View: view}
	if len(view.Rows) == 0 {
		return p, err
	}
	return p.paged(r, "after", len(stats) > pageRows, view.Rows[len(view.Rows)-1].Class), err
}
