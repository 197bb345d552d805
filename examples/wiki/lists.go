package main

import (
	"context"
	"errors"
	"iter"
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/journalfs"
	"github.com/fsjournal/fsjournal/persist"
)

const (
	pageSize     = 50 // items of a list
	excerptWidth = 80 // characters on each side of a match
)

// list is one page of a longer list.
type list[T any] struct {
	Items []T
	Last  *T // where the next page starts; nil if there is none
}

func firstPage[T any](items iter.Seq2[T, error]) (page list[T], _ error) {
	for item, err := range items {
		if err != nil {
			return page, err
		}
		if len(page.Items) == pageSize {
			page.Last = &page.Items[pageSize-1]
			break
		}
		page.Items = append(page.Items, item)
	}
	return page, nil
}

// revision is a version of a page, and the change that made it. One that was made outside the wiki has none.
type revision struct {
	persist.Version
	Change *journalfs.Entry
}

// history returns a page's versions under all its names, newest first, from past a version unless that is zero.
func (w *wiki) history(ctx context.Context, name string, before persist.Version) (page list[revision], err error) {
	var versions []persist.Version
	for v, err := range w.db.FollowHistory(ctx, pages, name) {
		if err != nil {
			return page, err
		}
		if before.IsZero() || v.Time.Before(before.Time) {
			versions = append(versions, v)
		}
	}
	return firstPage(func(yield func(revision, error) bool) {
		bases, below := append(versions, persist.Version{})[1:], int64(math.MaxInt64)
		for i, v := range versions {
			change, err := w.changeOf(ctx, v, bases[i], below)
			if change != nil {
				below = change.Position // so that a later page of the same name is not taken for this one
			}
			if !yield(revision{v, change}, err) {
				return
			}
		}
	})
}

// changeOf returns the entry of the change that replaced base with v, if there is one below a position.
func (w *wiki) changeOf(ctx context.Context, v, base persist.Version, below int64) (*journalfs.Entry, error) {
	shortlyBefore := journalfs.Filter{Object: "page:" + v.Key, Since: v.Time.Add(-time.Hour), Until: v.Time.Add(time.Second), Reverse: true}
	for e, err := range w.journal.ReadBefore(ctx, shortlyBefore, below) {
		if err != nil || e.Context["base"] == stamp(base) {
			return &e, err
		}
	}
	return nil, nil
}

// match is a page that a search has found, with the text around what it found.
type match struct{ Page, Before, Found, After string }

// search yields the pages past a name that have some text in their name or their content, whatever its case.
func (w *wiki) search(ctx context.Context, text, after string) iter.Seq2[match, error] {
	pattern := regexp.MustCompile("(?i)" + regexp.QuoteMeta(strings.ToValidUTF8(text, "\uFFFD")))
	return func(yield func(match, error) bool) {
		for v, err := range w.db.Search(ctx, persist.Query{Class: pages, After: after}) {
			var page persist.Object
			if err == nil {
				page, err = w.db.Get(ctx, pages, v.Key)
			}
			if errors.Is(err, persist.ErrNotFound) { // it has just been renamed
				continue
			}
			at := pattern.FindIndex(page.Data)
			if (err != nil || at != nil || pattern.MatchString(v.Key)) && !yield(excerpt(page, at), err) {
				return
			}
		}
	}
}

// excerpt returns the part of a page's line around a match, or the page's start if at is nil.
func excerpt(page persist.Object, at []int) match {
	if at == nil {
		at = []int{0, 0}
	}
	text := page.String()
	before := []rune(text[strings.LastIndex(text[:at[0]], "\n")+1 : at[0]])
	rest, _, _ := strings.Cut(text[at[1]:], "\n")
	after := []rune(rest)
	if len(before) > excerptWidth {
		before = append([]rune("…"), before[len(before)-excerptWidth:]...)
	}
	if len(after) > excerptWidth {
		after = append(after[:excerptWidth], '…')
	}
	return match{page.Key, string(before), text[at[0]:at[1]], string(after)}
}

// freeName returns some text as the name of a new page. It returns "" if that is no name, or looks like a page's.
func (w *wiki) freeName(ctx context.Context, text string) (string, error) {
	name := tidy(text)
	for v, err := range w.db.Search(ctx, persist.Query{Class: pages}) {
		if err != nil || strings.EqualFold(tidy(v.Key), name) {
			return "", err
		}
	}
	if w.checkName(name) != nil {
		name = ""
	}
	return name, nil
}
