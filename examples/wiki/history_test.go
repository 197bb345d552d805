package main

import (
	"fmt"
	"html"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
)

var (
	versionLink = regexp.MustCompile(`href="([^"]*\?at=[^"]*)"`)
	nextLink    = regexp.MustCompile(`rel="next" href="([^"]*)"`)
)

func TestARenamedPageHasOneHistory(t *testing.T) {
	dir := t.TempDir()
	one, two := visit(t, dir, "one"), visit(t, dir, "two")
	one.write("Draft", "early words")
	two.write("Draft", "later words")
	one.rename("Draft", "Final")
	two.write("Draft", "another page")

	history := one.get("/history/Final")
	require.Regexp(t, "current renamed by one .* as Draft edited by two .* as Draft created by one Rename", history.text())
	links := versionLink.FindAllStringSubmatch(history.body, -1)
	require.Len(t, links, 3)
	reverted := one.submit(one.get(html.UnescapeString(links[2][1])), "", "")
	require.Equal(t, "/wiki/Final", reverted.path)
	require.Contains(t, reverted.text(), "early words")
	require.Contains(t, one.get("/wiki/Draft").text(), "another page")
	require.Len(t, versionLink.FindAllString(one.get("/history/Draft").body, -1), 1)
}

func TestAStaleRenameFormIsAConflict(t *testing.T) {
	v := visit(t, t.TempDir(), "one")
	v.write("Plan", "the first page")
	stale := v.get("/history/Plan")
	v.rename("Plan", "Old plan")
	require.Equal(t, http.StatusConflict, v.submit(stale, "to", "Other").status)

	v.write("Plan", "the second page")
	refused := v.submit(stale, "to", "Other")
	require.Equal(t, http.StatusConflict, refused.status)
	require.Contains(t, refused.text(), "someone has changed the page")
	require.Contains(t, v.get("/wiki/Plan").text(), "the second page")
	require.Contains(t, v.rename("Plan", " Old  plan ").text(), "already a page named “Old plan”")
}

func TestAFormThatIsSentOrLoadedAgainKeepsItsVersion(t *testing.T) {
	v := visit(t, t.TempDir(), "one")
	v.write("Plan", "original")
	editor := v.get("/edit/Plan")
	base := regexp.MustCompile(`name="base" value="(.*)"`).FindStringSubmatch(editor.body)[1]
	v.submit(editor, "text", "mine")
	v.write("Plan", "theirs")

	reloaded := v.get("/edit/Plan?base=" + base)
	require.Contains(t, reloaded.text(), "has changed since you opened it")
	for _, form := range []reply{editor, reloaded} {
		require.Equal(t, http.StatusConflict, v.submit(form, "text", "mine").status)
	}
	require.Contains(t, v.get("/wiki/Plan").text(), "theirs")
}

func TestSearchShowsTheMatchAndOffersNoLookAlike(t *testing.T) {
	v := visit(t, t.TempDir(), "one")
	v.write("Zoo", "See [[ Zoo / Map ]].")
	v.write("Long", strings.Repeat("wörd ", 200)+"Needle"+strings.Repeat(" wörd", 200))
	for _, query := range []string{"Zoo+", "+zoo"} {
		found := v.get("/search?q=" + query)
		require.Contains(t, found.body, `href="/wiki/Zoo"`)
		require.NotContains(t, found.text(), "Write the page")
	}
	require.Contains(t, v.get("/wiki/Zoo").body, `href="/wiki/Zoo/Map"`)
	require.Regexp(t, `>…(wörd ){16}<mark>Needle</mark>( wörd){16}…<`, v.get("/search?q=needle").body)
}

func TestLongListsArePaged(t *testing.T) {
	const many = pageSize + 3
	dir := t.TempDir()
	w, err := openWiki(dir)
	require.NoError(t, err)
	var subpages persist.Batch
	for i := range many {
		subpages.Store(pages, fmt.Sprint("Top/a&b ", i), "leaf")
		page, _ := w.db.Get(t.Context(), pages, "Top") // it is absent at first
		require.NoError(t, w.save(t.Context(), change{fmt.Sprint(i), "one", "Top", page.Version}, "text"))
	}
	_, err = w.db.Commit(t.Context(), &subpages)
	require.NoError(t, err)
	require.NoError(t, w.Close())

	v := visit(t, dir, "one")
	for path, item := range map[string]string{"/wiki/Top": ">Top/a", "/search?q=LEAF": ">Top/a", "/changes": ">Top<", "/history/Top": "ed by "} {
		first := v.get(path)
		require.Equal(t, pageSize, strings.Count(first.body, item), path)
		second := v.get(first.path + html.UnescapeString(nextLink.FindStringSubmatch(first.body)[1]))
		require.Equal(t, many-pageSize, strings.Count(second.body, item), path)
		require.NotRegexp(t, nextLink, second.body, path)
	}
}
