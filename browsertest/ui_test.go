package browsertest

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
)

func TestBrowsingALiveStore(t *testing.T) {
	shop := newShop(t)
	b := newTab(t, shop.url, phone)
	b.open("/")
	b.click(".cards a", "pages")
	b.click("td a", "Logo")
	assert.Equal(t, "640", b.eval(`() => document.querySelector(".picture img").naturalWidth`))

	shop.put("pages", "Hours", "Closed for the day.")
	b.click("nav a", "Search")
	b.fill("[name=q]", "Hou")
	b.click("button", "Search")
	b.click(".results a", "Hours")
	b.click("a", "History")
	b.find(".added", "Closed for the day")

	b.resize(desktop)
	b.click("nav a", "Journals")
	b.fill("[name=verb]", "review.*")
	b.click("button", "Filter")
	b.click(".chart a:last-child rect", "")
	b.find("h2", "by hour")
	assert.Contains(t, b.text(), "review.posted")
	assert.NotContains(t, b.text(), "order.paid")
}

func TestEveryPageFitsItsScreen(t *testing.T) {
	b := newTab(t, newShop(t).url, desktop)
	for name, page := range map[string]struct{ path, shows string }{
		"classes":   {"/", "Keeps every version"},
		"folder":    {"/folder?class=pages", "Help/"},
		"value":     {"/key?class=pages&key=Menu", "Sencha"},
		"long":      {"/key?class=pages&key=" + strings.Repeat("Unbroken", 20), "Expires"},
		"bytes":     {"/key?class=pages&key=Till.dump", "00000010"},
		"image":     {"/key?class=pages&key=Logo", "png"},
		"history":   {"/history?class=pages&key=Hours", "10 to 14"},
		"search":    {"/search?q=tea&in=values&class=pages", "all day"},
		"journal":   {"/journal", "cancelled"},
		"queue":     {"/queue?class=mail&list=later", "server is busy"},
		"conflicts": {"/conflicts", "2.75"},
		"health":    {"/health", "mailer"},
		"usage":     {"/usage", "prices"},
		"error":     {"/folder?class=typo", "not found"},
	} {
		b.open(page.path)
		for _, s := range []screen{desktop, phone} {
			b.resize(s)
			assert.Contains(t, b.text(), page.shows, "%s on a %s", name, s.name)
			overflow := b.eval(`() => document.documentElement.scrollWidth > innerWidth`)
			assert.Equal(t, "false", overflow, "%s is wider than a %s", name, s.name)
			b.screenshot(name + "-" + s.name)
		}
	}
	const background = `() => getComputedStyle(document.body).backgroundColor`
	b.prefer("light")
	light := b.eval(background)
	b.prefer("dark")
	assert.NotEqual(t, light, b.eval(background))
}

func TestStoredScriptsNeverRun(t *testing.T) {
	const (
		script = `<script>document.documentElement.setAttribute("data-ran", "yes")</script>`
		svg    = `<svg xmlns="http://www.w3.org/2000/svg" width="40" height="40">` + script + `<circle cx="20" cy="20" r="20"/></svg>`
		ran    = `() => document.documentElement.hasAttribute("data-ran")`
	)
	plain := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "image/svg+xml")
		_, _ = io.WriteString(w, svg)
	}))
	defer plain.Close()
	b := newTab(t, plain.URL, desktop)
	b.open("/")
	require.Equal(t, "true", b.eval(ran), "an ordinary server lets the script run")

	s := newStore(t)
	s.put("pages", "drawing", svg, persist.Ext("svg"))
	s.put("pages", "page", "<!doctype html>"+script, persist.Ext("html"))
	s.put("pages", strings.ReplaceAll(script, "/", " "), "a key")
	b.base = s.url
	for _, path := range []string{
		"/raw?class=pages&key=drawing", "/folder?class=pages", "/key?class=pages&key=page", "/history?class=pages&key=page",
		"/search?q=script&in=values", "/key?class=pages&key=drawing",
	} {
		b.open(path)
		assert.Equal(t, "false", b.eval(ran), path)
		assert.Contains(t, b.eval(`() => document.documentElement.textContent`), "data-ran", path)
	}
	assert.Equal(t, "40", b.eval(`() => document.querySelector(".picture img").naturalWidth`))
}
