package ui

import (
	"bytes"
	"fmt"
	"html/template"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/fsjournal/fsjournal/internal/valuetext"
)

// page is what a request is answered with.
type page struct {
	template string
	status   int    // 0 means OK
	redirect string // if set, nothing else is

	Title   string
	Section string // in the navigation
	View    any
	First   string // the addresses of the first and the next page of its list, if there are such
	Next    string
}

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"link":        link,
		"versionLink": versionLink,
		"base":        filepath.Base,
		"crumbs":      crumbs,
		"visible":     func(text any) string { return valuetext.Escape(fmt.Sprint(text), "") },
		"lines":       func(text string) string { return valuetext.Escape(strings.ReplaceAll(text, "\r\n", "\n"), "\n\t") },
		"size":        func(n int64) string { return humanize.Bytes(uint64(max(n, 0))) },
		"count":       count,
		"when":        func(t time.Time) string { return t.Format(time.DateTime) },
	}).ParseFS(files, "templates/*.html"))
})

func count(n any) string {
	switch n := n.(type) {
	case int:
		return humanize.Comma(int64(n))
	case uint64:
		return humanize.Comma(int64(n))
	case int64:
		return humanize.Comma(n)
	}
	return fmt.Sprint(n)
}

// respond sends a page, or else the page of an error. It sends nothing until the whole is made.
func (s *Site) respond(w http.ResponseWriter, r *http.Request, p page, err error) {
	if err != nil {
		p = page{template: "error", View: err}
		p.status, p.Title = explain(err)
	} else if p.redirect != "" {
		http.Redirect(w, r, p.redirect, http.StatusFound)
		return
	}
	data := struct {
		page
		Request *request
		Dir     string
	}{p, newRequest(r), s.dir}
	var body bytes.Buffer
	if err := templates().ExecuteTemplate(&body, p.template+".html", data); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(max(p.status, http.StatusOK))
	_, _ = body.WriteTo(w) // a reader who has left cannot be told
}

// paged sets the links of a list whose place is in one parameter.
func (p page) paged(r *request, name string, more bool, next any) page {
	if r.Has(name) {
		p.First = r.With(name, "")
	}
	if more {
		p.Next = r.With(name, next)
	}
	return p
}

// crumb is a step of the way to a key or a folder.
type crumb struct{ Name, Link string }

// crumbs returns the class and the folders above a key, and then its last segment without a link.
func crumbs(class, key string) []crumb {
	list, folder := []crumb{{class, link("/folder", "class", class)}}, ""
	for segment := range strings.SplitSeq(key, "/") {
		folder += segment + "/"
		list = append(list, crumb{segment, link("/folder", "class", class, "folder", folder)})
	}
	list[len(list)-1].Link = ""
	return list
}
