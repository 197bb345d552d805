package ui

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/internal/testing/crashtest"
	"github.com/fsjournal/fsjournal/persist"
)

func TestOnlyLoopbackNamesAndReadsAreServed(t *testing.T) {
	f := newFixture(t)
	status := func(method, host string) int {
		w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), method, "/", nil)
		r.Host = host
		f.site.ServeHTTP(w, r)
		return w.Code
	}
	for _, host := range []string{"localhost", "LOCALHOST:9000", "127.0.0.1:8417", "[::1]:8417"} {
		assert.Equal(t, http.StatusOK, status(http.MethodGet, host), host)
	}
	for _, host := range []string{"", "other.example", "localhost.example:8417", "127.0.0.1.example", "192.0.2.1:8417", "0.0.0.0"} {
		assert.Equal(t, http.StatusForbidden, status(http.MethodGet, host), host)
	}
	assert.Equal(t, http.StatusMethodNotAllowed, status(http.MethodPost, "localhost"))
}

func TestListenTakesOnlyLoopback(t *testing.T) {
	for _, addr := range []string{"", "8417", "localhost", "localhost:http", "localhost:70000", "0.0.0.0:0", "[::]:0"} {
		_, err := Listen(addr)
		assert.ErrorIs(t, err, ErrAddress, addr)
	}
	for _, addr := range []string{":0", "localhost:0", "127.0.0.1:0"} {
		listener, err := Listen(addr)
		require.NoError(t, err)
		assert.Equal(t, "127.0.0.1", hostOf(listener.Addr().String()))
		require.NoError(t, listener.Close())
	}
}

func TestOddKeysAreReachedAndStayText(t *testing.T) {
	f := newFixture(t)
	const class, markup = `<u>&"`, `"><u>x</u>`
	odd := []string{markup, "a/../b", "..", "/", "//x", "dir", "dir/", "q?x=1&y#z", "100%", " ", "a+b", "txt\u202egpj", "日本/東京"}
	for _, key := range odd {
		f.put(class, key, "value of "+key)
	}
	values, seen := map[string]bool{}, map[string]bool{}
	for todo := []string{"/", link("/search", "q", markup, "in", "values"), link("/search", "q", markup)}; len(todo) > 0; todo = todo[1:] {
		if seen[todo[0]] {
			continue
		}
		seen[todo[0]] = true
		r := f.ok(todo[0])
		if strings.HasPrefix(todo[0], "/raw") {
			values[r.body] = true
			continue
		}
		assert.NotContains(t, r.body, "<u>", todo[0])
		assert.NotContains(t, r.text(), "\u202e", todo[0])
		todo = append(todo, r.all(`<a [^>]*href="([^"]*)"`)...)
	}
	for _, key := range odd {
		assert.True(t, values["value of "+key], "%q", key)
	}
}

func TestOnlyImagesAreServedInline(t *testing.T) {
	f := newFixture(t)
	for _, c := range []struct{ ext, value, kind, disposition string }{
		{"html", "<!doctype html><p>hi", "application/octet-stream", "attachment"},
		{"png", "<!doctype html><p>hi", "application/octet-stream", "attachment"},
		{"txt", "BMW", "application/octet-stream", "attachment"},
		{"bin", "\x89PNG\r\n\x1a\n", "image/png", "inline"},
		{"svg", "<svg/>", "image/svg+xml", "inline"},
	} {
		r := f.ok(versionLink("/raw", f.put("c", "k", c.value, persist.Ext(c.ext))))
		assert.Equal(t, c.value, r.body)
		assert.Equal(t, c.kind, r.header.Get("Content-Type"))
		assert.Equal(t, c.disposition+"; filename=k."+c.ext, r.header.Get("Content-Disposition"))
		assert.Equal(t, "nosniff", r.header.Get("X-Content-Type-Options"))
		assert.Contains(t, r.header.Get("Content-Security-Policy"), "sandbox; default-src 'none'")
	}
}

func TestDamageIsShownBesideWhatIsSound(t *testing.T) {
	f := newFixture(t)
	f.put("c", "sound", "a needle")
	f.overwrite(f.put("c", "packed", []int{1}), "\xdc\xff")
	f.overwrite(f.put("c", "json", []int{1}, persist.Ext("json")), "[1,")

	for _, target := range []string{"/folder?class=c", "/search?q=needle&in=values"} {
		r := f.ok(target)
		assert.Contains(t, r.text(), "a needle")
		assert.Regexp(t, `role="alert">[^<]*packed`, r.body)
	}
	assert.Contains(t, f.ok("/history?class=c&key=packed").body, `role="alert"`)
	packed := f.get("/key?class=c&key=packed")
	assert.Equal(t, http.StatusInternalServerError, packed.status)
	assert.Contains(t, packed.text(), "00000000 dc ff")
	assert.Regexp(t, `not valid as .json.* \[1,`, f.get("/key?class=c&key=json").text())
}

func TestAClassThatCannotBeReachedIsNotEmpty(t *testing.T) {
	f := newFixture(t)
	f.put("sound", "k", "v")
	crashtest.Symlink(t, filepath.Join(f.dir, "..", "unmounted"), filepath.Join(f.dir, "away"))
	for _, target := range []string{
		"/", "/folder?class=away", "/key?class=away&key=k", "/history?class=away&key=k", "/raw?class=away&key=k",
		"/search?q=k", "/search?q=v&in=values", "/journal?class=away", "/queue?class=away", "/journal", "/queue", "/health", "/usage",
	} {
		r := f.get(target)
		assert.Regexp(t, `role="alert">[^<]*away`, r.body, target)
		assert.NotContains(t, r.body, `class="empty"`, target)
		assert.NotEqual(t, http.StatusNotFound, r.status, target)
	}
	assert.Contains(t, f.ok("/").text(), "sound")
	require.NoError(t, os.Remove(filepath.Join(f.dir, "away")))
}

func TestMistakesInAddresses(t *testing.T) {
	f := newFixture(t)
	f.put("c", "k", "v")
	for target, status := range map[string]int{
		"/nothing": 404, "/folder": 404, "/folder?class=typo": 404, "/key?class=c&key=typo": 404, "/history?class=c&key=typo": 404,
		"/raw?class=c&key=typo": 404, "/journal?class=c": 404, "/queue?class=c": 404, "/search?q=x&class=typo": 404,
		"/diff?class=c&key=typo": 404, "/key?class=c&key=k&at=2001-01-01T00:00:00Z": 404,
		"/key": 400, "/key?class=c&key=k&at=soon": 400, "/key?class=c&key=k&from=-1": 400, "/search?q=%ff&in=values": 400,
		"/key?class=c&key=k&from=99999999999": 200, "/history?class=c&key=k&skip=99": 200, "/diff?class=c&key=k&skip=99999999999": 200,
	} {
		assert.Equal(t, status, f.get(target).status, target)
	}
}
