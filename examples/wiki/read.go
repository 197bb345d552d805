package main

import (
	"cmp"
	"errors"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

type pageView struct {
	form
	Shown     persist.Object
	Old       bool
	MovedFrom string
	Below     list[persist.Version]
}

// showPage shows a page, or with ?at= one of its old versions. ?as= is the name that it had then.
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
		if view.Shown, err = s.db.GetAt(ctx, pages, cmp.Or(r.FormValue("as"), name), version.Time); err != nil {
			return err
		}
		view.Old = view.Shown.Version != page.Version
	}
	below := s.db.Search(ctx, persist.Query{Class: pages, Prefix: name + "/", After: r.FormValue("after")})
	if view.Below, err = firstPage(below); err != nil {
		return err
	}
	status := http.StatusOK
	if !view.Shown.Exists() {
		status = http.StatusNotFound
	}
	return render(w, status, "page", view)
}

func (s site) showHistory(w http.ResponseWriter, r *http.Request, name string) error {
	page, err := s.follow(r.Context(), name)
	if err != nil && !errors.Is(err, persist.ErrNotFound) {
		return err
	} else if page.Exists() && page.Key != name {
		http.Redirect(w, r, pageURL("history", page.Key), http.StatusFound)
		return nil
	}
	before, err := parseVersion(r.FormValue("before"))
	if err != nil {
		return err
	}
	revisions, err := s.history(r.Context(), name, before)
	if err != nil {
		return err
	} else if len(revisions.Items) == 0 {
		return persist.ErrNotFound
	}
	return render(w, http.StatusOK, "history", struct {
		form
		Revisions list[revision]
	}{newForm(r, name, page.Version), revisions})
}

func (s site) showSearch(w http.ResponseWriter, r *http.Request) error {
	text := strings.TrimSpace(r.FormValue("q"))
	matches, err := firstPage(s.search(r.Context(), text, r.FormValue("after")))
	if err != nil {
		return err
	}
	name, err := s.freeName(r.Context(), text)
	if err != nil {
		return err
	}
	return render(w, http.StatusOK, "search", struct {
		Text, FreeName string
		Matches        list[match]
	}{text, name, matches})
}

func (s site) showChanges(w http.ResponseWriter, r *http.Request) error {
	before, err := strconv.ParseInt(r.FormValue("before"), 10, 64)
	if err != nil {
		before = math.MaxInt64
	}
	changes, err := firstPage(s.journal.ReadBefore(r.Context(), journalfs.Filter{Reverse: true}, before))
	if err != nil {
		return err
	}
	editors, err := s.journal.TotalsBy(r.Context(), journalfs.Filter{Limit: 10}, journalfs.ByMember)
	if err != nil {
		return err
	}
	return render(w, http.StatusOK, "changes", struct {
		Changes list[journalfs.Entry]
		Editors []journalfs.Total
	}{changes, editors})
}
