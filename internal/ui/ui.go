// Package ui is a read-only browser for a store, rendered on the server.
//
// It writes nothing, and holds no file of the store between requests. Stored content never
// runs: pages have no script, and forbid any. Every list is paged. A failure to read is
// shown as an error, in the place of what could not be read.
package ui

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

//go:embed templates static
var files embed.FS

const (
	pageRows   = 50 // in a list
	pagePolicy = "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

// Site serves the pages of one store.
type Site struct {
	db  *persist.DB
	dir string
	mux *http.ServeMux

	searchTime time.Duration // after which a search of values shows what it has
}

// New returns the site of a store, which it shows under the name dir.
func New(db *persist.DB, dir string) *Site {
	s := &Site{db: db, dir: dir, mux: http.NewServeMux(), searchTime: time.Second}
	for path, show := range map[string]func(*request) (page, error){
		"/{$}": s.classes, "/folder": s.folder, "/key": s.key, "/history": s.history, "/diff": s.diff, "/search": s.search,
		"/journal": s.journal, "/queue": s.queue, "/conflicts": s.conflicts, "/health": s.health, "/usage": s.usage,
		"/": func(*request) (page, error) { return page{}, fmt.Errorf("this page: %w", persist.ErrNotFound) },
	} {
		s.mux.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) {
			p, err := show(newRequest(r))
			s.respond(w, r, p, err)
		})
	}
	s.mux.HandleFunc("GET /raw", s.raw)
	s.mux.Handle("GET /static/{file}", http.FileServerFS(files))
	return s
}

func (s *Site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", pagePolicy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("Cache-Control", "no-store") // or a purged value would stay in the browser's cache
	// Any web site can make its own name lead to this machine, and then read what is served under it.
	if !isLoopback(hostOf(r.Host)) {
		http.Error(w, "This store is served only under the names localhost, 127.0.0.1 and [::1].", http.StatusForbidden)
		return
	}
	s.mux.ServeHTTP(w, r)
}

// requireClass fails for a class that has no folder, which would otherwise look empty.
func (s *Site) requireClass(ctx context.Context, class string) error {
	classes, err := s.db.Classes(ctx)
	if err == nil && !slices.Contains(classes, class) {
		return fmt.Errorf("class %q: %w", class, persist.ErrNotFound)
	}
	return err
}

// explain returns the status and the heading of an error's page.
func explain(err error) (status int, title string) {
	switch {
	case errors.Is(err, persist.ErrDamaged):
		return http.StatusInternalServerError, "The store is damaged"
	case errors.Is(err, persist.ErrMustReopen):
		return http.StatusServiceUnavailable, "The store was moved or replaced; start fsjournal ui again"
	case errors.Is(err, errBadRequest), errors.Is(err, persist.ErrInvalidKey), errors.Is(err, journalfs.ErrInvalidArgument):
		return http.StatusBadRequest, "That request is not valid"
	case errors.Is(err, persist.ErrCollected):
		return http.StatusNotFound, "That version is not kept"
	case errors.Is(err, persist.ErrNotFound):
		return http.StatusNotFound, "Not found"
	}
	return http.StatusInternalServerError, "The store could not be read"
}
