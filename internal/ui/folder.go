package ui

import (
	"strings"

	"github.com/fsjournal/fsjournal/persist"
)

type childRow struct {
	persist.Child
	Path  string // its key, or a folder's path with the final slash
	Value summary
}

type folderView struct {
	Class, Folder string
	Crumbs        []crumb
	Rows          []childRow
}

func (s *Site) folder(r *request) (page, error) {
	view := folderView{Class: r.Get("class"), Folder: r.Get("folder")}
	if view.Folder != "" && !strings.HasSuffix(view.Folder, "/") {
		view.Folder += "/"
	}
	if err := s.requireClass(r.ctx, view.Class); err != nil {
		return page{}, err
	}
	children, more, err := firstRows(s.db.ChildrenAfter(r.ctx, view.Class, view.Folder, r.Get("after")), pageRows)
	if err != nil {
		return page{}, err
	}
	var row childRow
	for _, child := range children {
		row = childRow{Child: child, Path: view.Folder + child.Name}
		if child.Folder {
			row.Path += "/"
		} else {
			row.Value = s.summarize(r.ctx, child.Version)
		}
		view.Rows = append(view.Rows, row)
	}
	view.Crumbs = crumbs(view.Class, view.Folder)
	view.Crumbs = view.Crumbs[:len(view.Crumbs)-1]
	p := page{template: "folder", Title: view.Class + "/" + view.Folder, Section: "Classes", View: view}
	return p.paged(r, "after", more, row.Path), nil
}
