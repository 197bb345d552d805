package main

import (
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// visitor uses a wiki as a browser would: it keeps cookies, follows redirects,
// and posts the forms that it was given.
type visitor struct {
	t      *testing.T
	name   string
	base   string
	client *http.Client
}

// visit starts a copy of the wiki on a directory, for one visitor.
func visit(t *testing.T, dir, name string) visitor {
	w, err := openWiki(dir)
	require.NoError(t, err)
	server := httptest.NewServer(newSite(w))
	t.Cleanup(func() {
		server.Close()
		require.NoError(t, w.Close())
	})
	client := server.Client()
	client.Jar, err = cookiejar.New(nil)
	require.NoError(t, err)
	return visitor{t, name, server.URL, client}
}

type reply struct {
	status     int
	path, body string
}

func (v visitor) do(method, path, body string, headers ...string) reply {
	request, err := http.NewRequestWithContext(v.t.Context(), method, v.base+path, strings.NewReader(body))
	require.NoError(v.t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := v.client.Do(request)
	require.NoError(v.t, err)
	page, err := io.ReadAll(response.Body)
	require.NoError(v.t, err)
	require.NoError(v.t, response.Body.Close())
	return reply{response.StatusCode, response.Request.URL.Path, string(page)}
}

func (v visitor) get(path string) reply { return v.do(http.MethodGet, path, "") }

var (
	formAction  = regexp.MustCompile(`method="post" action="([^"]*)"`)
	hiddenField = regexp.MustCompile(`type="hidden" name="(\w+)" value="([^"]*)"`)
	tag         = regexp.MustCompile(`<[^>]*>`)
)

// submit posts a page's form, with one field filled in unless its name is empty.
func (v visitor) submit(page reply, field, value string, headers ...string) reply {
	action := formAction.FindStringSubmatch(page.body)
	require.NotNil(v.t, action, "no form in %s", page.body)
	values := url.Values{"editor": {v.name}}
	for _, hidden := range hiddenField.FindAllStringSubmatch(page.body, -1) {
		values.Set(hidden[1], html.UnescapeString(hidden[2]))
	}
	if field != "" {
		values.Set(field, value)
	}
	return v.do(http.MethodPost, html.UnescapeString(action[1]), values.Encode(), headers...)
}

func (v visitor) write(name, text string) reply {
	saved := v.submit(v.get(pageURL("edit", name)), "text", text)
	require.Equal(v.t, http.StatusOK, saved.status, saved.body)
	return saved
}

func (v visitor) rename(from, to string) reply {
	return v.submit(v.get(pageURL("history", from)), "to", to)
}

// text returns what a reader sees, with each run of white space as one space.
func (r reply) text() string {
	return strings.Join(strings.Fields(html.UnescapeString(tag.ReplaceAllString(r.body, ""))), " ")
}
