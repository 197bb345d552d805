package main

import (
	"errors"
	"net/http"
	"net/url"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

type pageView struct {
	form
	Shown     persist.Object
	Old       bool
	MovedFrom string
	Below     []persist.Version
}

// showPage shows a page, or with ?at= one of its old versions.
func (s site) showPage(w http.ResponseWriter, r *http.Request, name string) error {
	ctx, at := r.Context(), r.FormValue("at")
	page, err := s.db.Get(ctx, pages, name)
	if missing, ok := errors.AsType[*persist.NotFoundError](err); ok && missing.MovedTo != "" && at == "" {
		// Not a permanent redirect: the old name may be used again.
		http.Redirect(w, r, pageURL("wiki", missing.MovedTo)+"?from="+url.QueryEscape(name), http.StatusFound)
		return nil
	} else if err != nil && !ok {
		return err
	}
	view := pageView{form: newForm(r, name, page.Version), Shown: page, MovedFrom: r.FormValue("from")}
	if at != "" {
		version, err := parseVersion(at)
		if err != nil {
			return err
		}
		if view.Shown, err = s.db.GetAt(ctx, pages, name, version.Time); err != nil {
			return err
		}
		view.Old = view.Shown.Version != page.Version
	}
	if view.Below, err = collect(s.db.Search(ctx, persist.Query{Class: pages, Prefix: name + "/", Limit: 200})); err != nil {
		return err
	}
	status := http.StatusOK
	if !view.Shown.Exists() {
		status = http.StatusNotFound
	}
	return render(w, status, "page", view)
}

func (s site) showHistory(w http.ResponseWriter, r *http.Request, name string) error {
	versions, err := collect(s.db.History(r.Context(), pages, name))
	if err != nil {
		return err
	}
	if len(versions) == 0 {
		return persist.ErrNotFound
	}
	changes, err := s.changes(r.Context(), name)
	if err != nil {
		return err
	}
	return render(w, http.StatusOK, "history", struct {
		form
		Versions []persist.Version
		Changes  []journalfs.Entry
	}{newForm(r, name, versions[0]), versions, changes})
}

func (s site) showSearch(w http.ResponseWriter, r *http.Request) error {
	text := r.FormValue("q")
	matches, err := s.search(r.Context(), text)
	if err != nil {
		return err
	}
	return render(w, http.StatusOK, "search", struct {
		Text    string
		CanName bool
		Matches []match
	}{text, s.checkName(text) == nil, matches})
}

func (s site) showChanges(w http.ResponseWriter, r *http.Request) error {
	changes, err := s.changes(r.Context(), "")
	if err != nil {
		return err
	}
	editors, err := s.topEditors(r.Context())
	if err != nil {
		return err
	}
	return render(w, http.StatusOK, "changes", struct {
		Changes []journalfs.Entry
		Editors []journalfs.Total
	}{changes, editors})
}
