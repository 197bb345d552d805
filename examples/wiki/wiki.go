package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"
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

// tidy returns a name as a person meant it, without the spaces that a browser would not show.
func tidy(name string) string {
	parts := strings.Split(name, "/")
	for i, part := range parts {
		parts[i] = strings.Join(strings.Fields(part), " ")
	}
	return strings.Join(parts, "/")
}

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

// save fails with [persist.ErrConflict] if the page is no longer c.Base.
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
	isNew, err := w.commit(ctx, c, verb, &b)
	if err != nil || isNew {
		return err
	}
	// The form was saved before. If the page has changed since, saying "saved" would be untrue.
	page, err := w.follow(ctx, c.Page)
	if errors.Is(err, persist.ErrNotFound) || err == nil && page.String() != text {
		return persist.ErrConflict
	}
	return err
}

// revert stores an old version's text again, under the page's present name.
func (w *wiki) revert(ctx context.Context, c change, to persist.Version) error {
	old, err := w.db.GetAt(ctx, pages, to.Key, to.Time)
	if err != nil {
		return err
	}
	var b persist.Batch
	b.Store(pages, c.Page, old, persist.IfVersion(c.Base))
	_, err = w.commit(ctx, c, "page.reverted", &b)
	return err
}

// rename fails with a [persist.ConflictError] if the new name is taken, or the page is no longer c.Base.
func (w *wiki) rename(ctx context.Context, c change, to string) error {
	if err := w.checkName(to); err != nil {
		return err
	}
	var b persist.Batch
	b.Rename(pages, c.Page, to, persist.IfVersion(c.Base))
	c.Page = to
	_, err := w.commit(ctx, c, "page.renamed", &b)
	return err
}

// commit writes a batch and its journal entry, both or neither. It writes nothing if c was committed before.
func (w *wiki) commit(ctx context.Context, c change, verb string, b *persist.Batch) (isNew bool, _ error) {
	if n := utf8.RuneCountInString(c.Editor); n == 0 || n > maxEditor || !utf8.ValidString(c.Editor) || strings.ContainsFunc(c.Editor, unicode.IsControl) {
		return false, inputError(fmt.Sprintf("give your name, in at most %d characters", maxEditor))
	}
	entry, err := w.journal.RecordWith(ctx, journalfs.Activity{
		Key: c.ID, Member: "editor:" + c.Editor, Verb: verb, Object: "page:" + c.Page, Quantity: 1,
		Context: journalfs.Context{"base": stamp(c.Base)},
	}, b)
	return entry.New, err
}

// stamp names the version that a change replaced, so that the history can find the change's entry.
func stamp(v persist.Version) string {
	if v.IsZero() || v.Deleted() {
		return "none"
	}
	return v.Time.Format(time.RFC3339Nano)
}
