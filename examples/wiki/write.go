package main

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/fsjournal/fsjournal/persist"
)

const editorCookie = "editor"

// form is the fields that every form sends back.
type form struct {
	Page   string
	Base   persist.Version
	Editor string
	Nonce  string
}

func newForm(r *http.Request, page string, base persist.Version) form {
	f := form{Page: page, Base: base, Nonce: rand.Text(), Editor: r.PostFormValue("editor")}
	if cookie, err := r.Cookie(editorCookie); err == nil && f.Editor == "" {
		f.Editor, _ = url.QueryUnescape(cookie.Value) // a garbled name is asked for again
	}
	return f
}

// posted returns a handler for a form that changes a page.
func (s site) posted(serve func(http.ResponseWriter, *http.Request, change) error) handler {
	return s.named(func(w http.ResponseWriter, r *http.Request, name string) error {
		if err := r.ParseForm(); err != nil {
			if _, ok := errors.AsType[*http.MaxBytesError](err); !ok {
				err = inputError("the form is malformed")
			}
			return err
		}
		base, err := parseVersion(r.PostFormValue("base"))
		if err != nil {
			return err
		}
		// With the nonce alone, a form that was sent, edited and sent again would count as a
		// duplicate.
		id := sha256.Sum256([]byte(r.URL.EscapedPath() + "?" + r.PostForm.Encode()))
		return serve(w, r, change{ID: fmt.Sprintf("%x", id[:16]), Editor: strings.TrimSpace(r.PostFormValue("editor")), Page: name, Base: base})
	})
}

// done stores the editor's name in a cookie, and redirects to the page.
func done(w http.ResponseWriter, r *http.Request, editor, page string) error {
	http.SetCookie(w, &http.Cookie{Name: editorCookie, Value: url.QueryEscape(editor), Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode})
	http.Redirect(w, r, pageURL("wiki", page), http.StatusSeeOther)
	return nil
}

type editorView struct {
	form
	Text     string
	Outdated bool // the page has changed since this editor was first opened
	Problem  string
	Conflict bool
	Changes  []udiff.Line // after a conflict, what saving again would do to the page
}

// showEditor keeps the version that is being edited in the address. After Back, a browser may load the
// form again and refill its text, and that old text must not be paired with a newer version.
func (s site) showEditor(w http.ResponseWriter, r *http.Request, name string) error {
	page, err := s.db.Get(r.Context(), pages, name)
	if err != nil && !errors.Is(err, persist.ErrNotFound) {
		return err
	}
	if !r.URL.Query().Has("base") {
		http.Redirect(w, r, pageURL("edit", name)+"?base="+page.Version.String(), http.StatusFound)
		return nil
	}
	base, err := parseVersion(r.FormValue("base"))
	if err != nil {
		return err
	}
	view := editorView{form: newForm(r, name, base), Outdated: base.String() != page.Version.String()}
	if !base.IsZero() {
		if page, err = s.db.GetAt(r.Context(), pages, name, base.Time); err != nil {
			return err
		}
		view.Text = page.String()
	}
	return render(w, http.StatusOK, "edit", view)
}

// postEdit saves a page. If that fails for any reason, it shows the text in the editor again.
func (s site) postEdit(w http.ResponseWriter, r *http.Request, c change) error {
	if !r.PostForm.Has("text") {
		return inputError("the form has no text")
	}
	text := strings.ReplaceAll(r.PostFormValue("text"), "\r\n", "\n")
	err := s.save(r.Context(), c, text)
	if err == nil {
		return done(w, r, c.Editor, c.Page)
	}
	status, problem := explain(err)
	view := editorView{form: newForm(r, c.Page, c.Base), Text: text, Problem: problem}
	if errors.Is(err, persist.ErrConflict) {
		// Having been shown the difference, the editor may save over it.
		theirs, err := s.follow(r.Context(), c.Page)
		if err == nil || errors.Is(err, persist.ErrNotFound) {
			view.Page, view.Base = cmp.Or(theirs.Key, c.Page), theirs.Version
			view.Conflict, view.Changes = true, difference(theirs.String(), text)
		}
	}
	return render(w, status, "edit", view)
}

func (s site) postRevert(w http.ResponseWriter, r *http.Request, c change) error {
	to, err := parseVersion(r.PostFormValue("to"))
	if err != nil {
		return err
	}
	to.Key = r.PostFormValue("as")
	if err := s.checkName(to.Key); err != nil {
		return err
	}
	if err := s.revert(r.Context(), c, to); err != nil {
		return err
	}
	return done(w, r, c.Editor, c.Page)
}

func (s site) postRename(w http.ResponseWriter, r *http.Request, c change) error {
	to := tidy(r.PostFormValue("to"))
	err := s.rename(r.Context(), c, to)
	if conflict, ok := errors.AsType[*persist.ConflictError](err); ok && conflict.Current.Key == to {
		return render(w, http.StatusConflict, "error", fmt.Sprintf("there is already a page named “%s”", to))
	} else if err != nil {
		return err
	}
	return done(w, r, c.Editor, to)
}
