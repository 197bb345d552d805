package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

const (
	pages = "pages" // the class

	maxName    = 200 // bytes, so that a page's name fits in a journal entry
	maxEditor  = 60  // characters
	maxRenames = 20  // followed in a row
)

// wiki holds the pages and their journal. It keeps no state in memory, so several processes can share
// one store.
type wiki struct {
	db      *persist.DB
	journal *journalfs.Journal
}

func openWiki(dir string) (*wiki, error) {
	// Keeping everything gives each page a history, and each old name a redirect.
	db, err := persist.Open(dir, &persist.Options{Retention: map[string]persist.Retention{pages: {All: true}}})
	if err != nil {
		return nil, err
	}
	journal, err := journalfs.Open(db, &journalfs.Options{Verbs: []string{"page.*"}})
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &wiki{db, journal}, nil
}

func (w *wiki) Close() error { return errors.Join(w.journal.Close(), w.db.Close()) }

// inputError is a mistake in a request, which the visitor can correct.
type inputError string

func (e inputError) Error() string { return string(e) }

// isPath reports whether a browser would leave a name as it is in a URL.
func isPath(name string) bool { return fs.ValidPath(name) && name != "." }

// checkName accepts the names that pass unchanged through a URL and the store.
func (w *wiki) checkName(name string) error {
	if !isPath(name) {
		return inputError(`a page's name is text, with single slashes between parts other than "." and ".."`)
	}
	if keys, err := w.db.ValidateKeys(name); err != nil || keys[0] != name || len(name) > maxName {
		return inputError("that name is too long for a page, or has a control character")
	}
	return nil
}

// follow returns a page under whatever name it has now.
func (w *wiki) follow(ctx context.Context, name string) (page persist.Object, err error) {
	for range maxRenames {
		page, err = w.db.Get(ctx, pages, name)
		missing, ok := errors.AsType[*persist.NotFoundError](err)
		if !ok || missing.MovedTo == "" {
			break
		}
		name = missing.MovedTo
	}
	return page, err
}

// change holds the details that every write records.
type change struct {
	ID     string // the same when a form is sent twice, so that it counts once
	Editor string
	Page   string
	Base   persist.Version // what the editor saw; the zero Version if there was no page
}

// save fails with a [persist.ConflictError] if the page is no longer c.Base.
func (w *wiki) save(ctx context.Context, c change, text string) error {
	if !utf8.ValidString(text) {
		return inputError("the text is not valid UTF-8")
	}
	verb := "page.edited"
	if c.Base.IsZero() {
		verb = "page.created"
	}
	var b persist.Batch
	b.Store(pages, c.Page, text, persist.IfVersion(c.Base))
	return w.commit(ctx, c, verb, &b)
}

// revert stores an old version's text again.
func (w *wiki) revert(ctx context.Context, c change, to persist.Version) error {
	old, err := w.db.GetAt(ctx, pages, c.Page, to.Time)
	if err != nil {
		return err
	}
	var b persist.Batch
	b.Store(pages, c.Page, old, persist.IfVersion(c.Base))
	return w.commit(ctx, c, "page.reverted", &b)
}

// rename fails with a [persist.ConflictError] if the new name is taken.
func (w *wiki) rename(ctx context.Context, c change, to string) error {
	if err := w.checkName(to); err != nil {
		return err
	}
	var b persist.Batch
	b.Rename(pages, c.Page, to)
	c.Page = to
	return w.commit(ctx, c, "page.renamed", &b)
}

// commit writes a batch and its journal entry, both or neither.
func (w *wiki) commit(ctx context.Context, c change, verb string, b *persist.Batch) error {
	if n := utf8.RuneCountInString(c.Editor); n == 0 || n > maxEditor || !utf8.ValidString(c.Editor) || strings.ContainsFunc(c.Editor, unicode.IsControl) {
		return inputError(fmt.Sprintf("give your name, in at most %d characters", maxEditor))
	}
	_, err := w.journal.RecordWith(ctx, journalfs.Activity{
		Key: c.ID, Member: "editor:" + c.Editor, Verb: verb, Object: "page:" + c.Page, Quantity: 1,
	}, b)
	return err
}

// changes returns the latest entries about a page, or for "" about all.
func (w *wiki) changes(ctx context.Context, page string) ([]journalfs.Entry, error) {
	filter := journalfs.Filter{Reverse: true, Limit: 50}
	if page != "" {
		filter.Object = "page:" + page
	}
	return collect(w.journal.Read(ctx, filter))
}

func (w *wiki) topEditors(ctx context.Context) ([]journalfs.Total, error) {
	return w.journal.TotalsBy(ctx, journalfs.Filter{Limit: 10}, journalfs.ByMember)
}

type match struct{ Page, Line string }

// search returns the pages that have some text in their name or on a line,
// whatever its case. It reads them all, mostly from the store's cache.
func (w *wiki) search(ctx context.Context, text string) ([]match, error) {
	all, err := w.db.FetchPrefix(ctx, pages, "")
	text = strings.ToLower(text)
	holds := func(s string) bool { return strings.Contains(strings.ToLower(s), text) }
	var matches []match
	for _, page := range all {
		lines := strings.Split(page.String(), "\n")
		if i := slices.IndexFunc(lines, holds); i >= 0 || holds(page.Key) {
			matches = append(matches, match{page.Key, lines[max(i, 0)]})
		}
	}
	return matches, err
}

func collect[T any](items iter.Seq2[T, error]) (list []T, _ error) {
	for item, err := range items {
		if err != nil {
			return nil, err
		}
		list = append(list, item)
	}
	return list, nil
}
