package main

import (
	"fmt"
	"html"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFirstPage(t *testing.T) {
	dir := t.TempDir()
	v := visit(t, dir, "first ü")
	home := v.get("/")
	require.Equal(t, http.StatusNotFound, home.status)
	require.Contains(t, home.body, `href="/edit/Home"`)
	require.Equal(t, http.StatusOK, v.get("/style.css").status)

	require.Contains(t, v.write("Home", "\r\nSee [[Help/Editing]].").body, `See <a href="/wiki/Help/Editing"`)
	editor := v.get("/edit/Home")
	require.Contains(t, editor.body, ">\n\nSee [[Help/Editing]].</textarea>")
	require.Contains(t, editor.body, `value="first ü"`)

	files, err := filepath.Glob(filepath.Join(dir, pages, "Home.*.txt"))
	require.NoError(t, err)
	require.Len(t, files, 1)
	content, err := os.ReadFile(files[0])
	require.NoError(t, err)
	require.Equal(t, "\nSee [[Help/Editing]].", string(content))
}

func TestNames(t *testing.T) {
	v := visit(t, t.TempDir(), "one")
	names := []string{"日本", "日本/東京 タワー", "مصر/القاهرة", "a?b#c&d=e", "100%", "%2F", `back\slash:*`, ".hidden", "CON", "Case", "case"}
	for i, name := range names {
		require.Equal(t, "/wiki/"+name, v.write(name, fmt.Sprint("text ", i, ".")).path)
	}
	for i, name := range names {
		require.Contains(t, v.get(pageURL("wiki", name)).text(), fmt.Sprint("text ", i, "."))
	}
	require.Contains(t, v.get(pageURL("wiki", "日本")).text(), "Pages below this one 日本/東京 タワー")

	for _, name := range []string{"", "a/", "a//b", "../x", ".", "a\x00b", "\xff", strings.Repeat("x", maxName+1), strings.Repeat("?", 100)} {
		require.Equal(t, http.StatusBadRequest, v.rename("Case", name).status, "%q", name)
	}
	for _, path := range []string{"/edit/", "/edit/a%00b", "/wiki/%2E%2E%2Fx", "/wiki/Case?at=yesterday"} {
		require.Equal(t, http.StatusBadRequest, v.get(path).status, path)
	}
	for _, path := range []string{"/history/None", "/wiki/Case?at=2001-01-01T00:00:00Z"} {
		require.Equal(t, http.StatusNotFound, v.get(path).status, path)
	}
}

func TestTextStaysText(t *testing.T) {
	const markup = `"></textarea><i>x`
	v := visit(t, t.TempDir(), markup)
	stale := v.get(pageURL("edit", markup))
	replies := []reply{v.write(markup, markup+" [["+markup+"]] [[../changes]]"), v.submit(stale, "text", markup), v.rename(markup, markup)}
	for _, path := range []string{
		pageURL("edit", markup), pageURL("history", markup), "/changes",
		"/search?q=" + url.QueryEscape(markup), "/wiki/Other?from=" + url.QueryEscape(markup),
	} {
		replies = append(replies, v.get(path))
	}
	for _, r := range replies {
		require.NotContains(t, r.body, "<i>", r.path)
		require.Contains(t, r.text(), markup, r.path)
	}
	require.Contains(t, replies[0].text(), "[[../changes]]")
}

func TestConflictBetweenCopies(t *testing.T) {
	dir := t.TempDir()
	one, two := visit(t, dir, "one"), visit(t, dir, "two")
	one.write("Plan", "original")
	stale := two.get("/edit/Plan")
	require.Contains(t, stale.text(), "original")
	one.write("Plan", "sooner")

	refused := two.submit(stale, "text", "later")
	require.Equal(t, http.StatusConflict, refused.status)
	require.Contains(t, refused.text(), "your text. sooner later")
	require.Contains(t, refused.body, "\nlater</textarea>")
	require.NotContains(t, one.get("/changes").text(), "two")

	require.Equal(t, http.StatusOK, two.submit(refused, "text", "merged").status)
	require.Contains(t, one.get("/wiki/Plan").text(), "merged")
}

func TestOneOfManyEditsWins(t *testing.T) {
	dir := t.TempDir()
	copies := []visitor{visit(t, dir, "one"), visit(t, dir, "two")}
	editor := copies[0].get("/edit/Race")
	statuses := make([]int, 8)
	var racing sync.WaitGroup
	for i := range statuses {
		racing.Go(func() { statuses[i] = copies[i%2].submit(editor, "text", fmt.Sprint("edit ", i)).status })
	}
	racing.Wait()
	for i, status := range statuses {
		won := strings.Contains(copies[0].get("/wiki/Race").text(), fmt.Sprint("edit ", i))
		require.Equal(t, map[bool]int{true: http.StatusOK, false: http.StatusConflict}[won], status)
	}
	require.Equal(t, 1, strings.Count(copies[1].get("/changes").text(), "created Race"))
}

func TestFormSentTwice(t *testing.T) {
	v := visit(t, t.TempDir(), "one")
	editor := v.get("/edit/Once")
	for range 2 {
		require.Equal(t, http.StatusOK, v.submit(editor, "text", "same").status)
	}
	require.Contains(t, v.get("/changes").text(), "Top editors one 1")
	require.Equal(t, http.StatusConflict, v.submit(editor, "text", "different").status)
}

func TestHistoryAndRevert(t *testing.T) {
	v := visit(t, t.TempDir(), "one")
	v.write("Note", "good")
	v.write("Note", "spoiled")
	links := regexp.MustCompile(`href="([^"]*\?at=[^"]*)"`).FindAllStringSubmatch(v.get("/history/Note").body, -1)
	require.Len(t, links, 2)
	require.NotContains(t, v.get(html.UnescapeString(links[0][1])).text(), "old version")
	first := html.UnescapeString(links[1][1])

	stale := v.get(first)
	require.Contains(t, stale.text(), "good")
	v.write("Note", "spoiled again")
	require.Equal(t, http.StatusConflict, v.submit(stale, "", "").status)

	require.Contains(t, v.submit(v.get(first), "", "").text(), "good")
	require.Contains(t, v.get("/history/Note").text(), "current reverted by one")
}

func TestRename(t *testing.T) {
	dir := t.TempDir()
	one, two := visit(t, dir, "one"), visit(t, dir, "two")
	one.write("Draft", "words")
	one.write("Taken", "other")
	stale := two.get("/edit/Draft")

	require.Equal(t, http.StatusConflict, one.rename("Draft", "Taken").status)
	require.Equal(t, "/wiki/Essays/Ü", one.rename("Draft", "Essays/Ü").path)
	require.Equal(t, "/wiki/Final", one.rename("Essays/Ü", "Final").path)
	moved := two.get("/wiki/Draft")
	require.Equal(t, "/wiki/Final", moved.path)
	require.Contains(t, moved.text(), "words")
	require.Equal(t, "/history/Final", two.get("/history/Draft").path)

	// An edit that was begun under the old name follows the page.
	refused := two.submit(stale, "text", "more words")
	require.Equal(t, http.StatusConflict, refused.status)
	require.Equal(t, "/wiki/Final", two.submit(refused, "text", "more words").path)

	require.Equal(t, "/wiki/Draft", one.write("Draft", "the name is free again").path)
}

func TestSearchAndChanges(t *testing.T) {
	dir := t.TempDir()
	one, two := visit(t, dir, "one"), visit(t, dir, "two")
	one.write("Tea", "Hot.\nAn ÉCLAIR suits it.")
	two.write("Éclair", "A pastry.")
	two.write("Soup", "No éclair here.")
	two.write("Soup", "Leeks.")

	require.Contains(t, one.get("/search?q="+url.QueryEscape("éclair")).text(), "” Tea An ÉCLAIR suits it. Éclair A pastry.")
	require.Contains(t, one.get("/search?q=Leeks").text(), "Write the page “Leeks”")
	require.Contains(t, one.get("/search").text(), "Soup Leeks. Tea Hot. Éclair")
	require.Regexp(t, "two edited Soup .* two created Soup .* two created Éclair .* one created Tea .* Top editors two 3 one 1", one.get("/changes").text())
}

func TestRefusedPostsChangeNothing(t *testing.T) {
	v := visit(t, t.TempDir(), "one")
	v.write("Page", "kept")
	editor := v.get("/edit/Page")

	require.Equal(t, http.StatusForbidden, v.submit(editor, "text", "x", "Sec-Fetch-Site", "cross-site").status)
	require.Equal(t, http.StatusForbidden, v.submit(editor, "text", "x", "Origin", "https://other.example").status)
	require.Equal(t, http.StatusRequestEntityTooLarge, v.submit(editor, "text", strings.Repeat("x", maxForm)).status)
	require.Equal(t, http.StatusBadRequest, v.submit(editor, "text", "\xff").status)
	require.Equal(t, http.StatusBadRequest, v.submit(editor, "", "").status)
	require.Equal(t, http.StatusBadRequest, v.do(http.MethodPost, "/edit/Page", "text=%zz").status)
	for _, name := range []string{" ", "a\nb", strings.Repeat("x", maxEditor+1)} {
		v.name = name
		refused := v.submit(editor, "text", "my draft")
		require.Equal(t, http.StatusBadRequest, refused.status)
		require.Contains(t, refused.body, "\nmy draft</textarea>")
	}

	require.Contains(t, v.get("/wiki/Page").text(), "kept")
	require.Contains(t, v.get("/changes").text(), "Top editors one 1")
}
