package main

import (
	"errors"
	"log/slog"
	"net/http"

	"github.com/fsjournal/fsjournal/persist"
)

// site serves a wiki over HTTP.
type site struct{ *wiki }

// handler turns the error that it returns into a page.
type handler func(http.ResponseWriter, *http.Request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	err := h(w, r)
	if err == nil {
		return
	}
	status, message := explain(err)
	if render(w, status, "error", message) != nil {
		http.Error(w, message, status)
	}
}

// explain returns what to tell a visitor. The cause of a fault goes to the log alone.
func explain(err error) (status int, message string) {
	if _, ok := errors.AsType[inputError](err); ok {
		return http.StatusBadRequest, err.Error()
	}
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return http.StatusRequestEntityTooLarge, "that is too long for a page; go back and split it"
	}
	switch {
	case errors.Is(err, persist.ErrConflict):
		return http.StatusConflict, "someone has changed the page meanwhile"
	case errors.Is(err, persist.ErrNotFound), errors.Is(err, persist.ErrCollected), errors.Is(err, persist.ErrInvalidKey):
		return http.StatusNotFound, "there is no such page or version"
	}
	slog.Error("request failed", "error", err)
	return http.StatusInternalServerError, "the wiki has a fault, which is in its log; try again"
}

// named returns a handler for requests whose path names a page.
func (s site) named(serve func(w http.ResponseWriter, r *http.Request, name string) error) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		name := r.PathValue("name")
		if err := s.checkName(name); err != nil {
			return err
		}
		return serve(w, r, name)
	}
}

func parseVersion(text string) (persist.Version, error) {
	v, err := persist.ParseVersion(text)
	if err != nil {
		return v, inputError("that is not a version of a page")
	}
	return v, nil
}
