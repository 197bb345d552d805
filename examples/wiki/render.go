package main

import (
	"bytes"
	"embed"
	"html/template"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"
)

//go:embed templates style.css
var files embed.FS

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"url":   pageURL,
	"spans": spans,
	"trail": trail,
	"when":  func(t time.Time) string { return t.Format("2 Jan 2006, 15:04:05 MST") },
	"after": func(separator, s string) string { _, rest, _ := strings.Cut(s, separator); return rest },
}).ParseFS(files, "templates/*.html"))

// render sends nothing unless the whole page can be made.
func render(w http.ResponseWriter, status int, name string, view any) error {
	var page bytes.Buffer
	if err := templates.ExecuteTemplate(&page, name+".html", view); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'self'; form-action 'self'; frame-ancestors 'none'")
	w.WriteHeader(status)
	_, _ = page.WriteTo(w) // a visitor who has left cannot be told
	return nil
}

func pageURL(action, name string) string {
	return (&url.URL{Path: "/" + action + "/" + name}).EscapedPath()
}

// span is some text, which links to a page if one is named. The templates escape both.
type span struct{ Text, Page string }

var link = regexp.MustCompile(`\[\[([^\[\]\n]+)\]\]`)

// spans splits a page's text at its only markup, the [[link]].
func spans(data []byte) []span {
	text, end := string(data), 0
	var list []span
	for _, at := range link.FindAllStringSubmatchIndex(text, -1) {
		if name := tidy(text[at[2]:at[3]]); isPath(name) {
			list = append(list, span{Text: text[end:at[0]]}, span{name, name})
			end = at[1]
		}
	}
	return append(list, span{Text: text[end:]})
}

// trail returns the breadcrumbs: a link to each ancestor of a page, and then to the page itself.
func trail(name string) []span {
	var list []span
	parts := strings.Split(name, "/")
	for i, part := range parts {
		list = append(list, span{part, strings.Join(parts[:i+1], "/")})
	}
	return list
}

// difference returns the lines that differ between two texts, with one unchanged line around them.
func difference(from, to string) (lines []udiff.Line) {
	from, to = strings.TrimSuffix(from, "\n")+"\n", strings.TrimSuffix(to, "\n")+"\n"
	diff, _ := udiff.ToUnifiedDiff("", "", from, udiff.Lines(from, to), 1) // these edits always fit their text
	for i, hunk := range diff.Hunks {
		if i > 0 {
			lines = append(lines, udiff.Line{Kind: udiff.Equal, Content: "⋯"})
		}
		lines = append(lines, hunk.Lines...)
	}
	return lines
}
