package ui

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/persist"
)

func TestFoldersAndSearchesArePaged(t *testing.T) {
	f := newFixture(t)
	var b persist.Batch
	var children, keys, rare []string
	for i := range searchStep + 5 {
		key, value := fmt.Sprintf("k%03d", i), "hay"
		children = append(children, key)
		if i%pageRows == pageRows-1 { // a page ends at a folder
			key += "/inner"
		}
		if i%searchStep < 2 || i == searchStep-1 {
			value, rare = "hay\n"+strings.Repeat("é", 500)+"a Needle.", append(rare, key)
		}
		b.Store("c", key, value)
		keys = append(keys, key)
	}
	b.Store("d", "a-k", "needle in hay")
	f.commit(&b)
	keys, rare = append(keys, "a-k"), append(rare, "a-k")

	found, pages := f.walk("/folder?class=c", `class="name"><a [^>]*><bdi>(.*?)<`)
	assert.Equal(t, children, found)
	assert.Equal(t, 5, pages)

	const result = `/</span><bdi>(.*?)<`
	for _, target := range []string{"/search?q=K", "/search?q=HAY&in=values"} {
		found, _ = f.walk(target, result)
		assert.Equal(t, keys, found, target)
	}
	f.site.searchTime = 0
	found, pages = f.walk("/search?q=needle&in=values", result)
	assert.Equal(t, rare, found)
	assert.Equal(t, 3, pages)
	assert.Regexp(t, `>2</span><bdi>…é{29}a <mark>Needle</mark>\.`, f.ok("/search?q=needle&in=values").body)
	assert.Contains(t, f.ok("/search?q=nothing&in=values").text(), "has more values to read")
}

func TestValuesAreShownWholeAcrossPages(t *testing.T) {
	f := newFixture(t)
	const shown = `(?s)tabindex="0">\n(.*)</pre>`
	for key, size := range map[string]int{"long": textPage, "huge": maxWhole} {
		value := "\n" + strings.Repeat("0123456789日本語", size/19+100)
		f.put("c", key, value)
		start := max(0, len(value)-19*5000)
		parts, pages := f.walk(link("/key", "class", "c", "key", key, "from", start), shown)
		assert.True(t, value[start:] == strings.Join(parts, ""), key)
		assert.Equal(t, 2, pages)
	}
	f.put("c", "bytes", make([]byte, bytesPage+3))
	parts, _ := f.walk("/key?class=c&key=bytes", shown)
	assert.Regexp(t, `^00000400  00 00 00 +\|\.\.\.\|\n$`, parts[1])

	f.put("c", "packed", map[string]int{"stock": 3})
	assert.Contains(t, f.ok("/key?class=c&key=packed").text(), `{ "stock": 3 }`)
	f.put("c", "deep", strings.Repeat("[", 900)+strings.Repeat("1,", 1000)+"1"+strings.Repeat("]", 900), persist.Ext("json"))
	assert.NotContains(t, f.ok("/key?class=c&key=deep").body, "Next page")
}

func TestHistoryShowsEachChange(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, f.db.SetRetention(t.Context(), "c", persist.Retention{All: true}))
	var want []string
	for i := range historyRows + 2 {
		f.put("c", "old", map[string]int{"n": i})
		want = append([]string{fmt.Sprint(i)}, want...)
	}
	_, err := f.db.Rename(t.Context(), "c", "old", "new")
	require.NoError(t, err)

	added, pages := f.walk("/history?class=c&key=new&renames=1", `"added">  &#34;n&#34;: (\d+)`)
	assert.Equal(t, want, added)
	assert.Equal(t, 2, pages)
	assert.Contains(t, f.ok("/history?class=c&key=new&renames=1").text(), "renamed from old msgpack The content is the same.")
	assert.Contains(t, f.ok("/history?class=c&key=old").text(), "renamed to new")
	assert.Contains(t, f.get("/key?class=c&key=old").text(), "It was renamed to new")

	f.put("c", "long", strings.Repeat("line\n", diffLines+1))
	lines, _ := f.walk(f.ok("/history?class=c&key=long").all(`href="(/diff[^"]*)"`)[0], `"added">(line)`)
	assert.Len(t, lines, diffLines+1)
	f.put("c", "long", make([]byte, maxCompared+1))
	assert.Contains(t, f.ok("/history?class=c&key=long").text(), "Too large to compare")
}

func TestPagesHoldNothingAgainstGC(t *testing.T) {
	f := newFixture(t)
	f.put("c", "k", "one")
	for _, target := range []string{"/folder?class=c", "/key?class=c&key=k", "/raw?class=c&key=k", "/history?class=c&key=k", "/search?q=one&in=values"} {
		assert.Contains(t, f.ok(target).text(), "one", target)
	}
	f.put("c", "k", "two")
	report, err := f.db.GC(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 1, report.Versions)
	assert.Contains(t, f.ok("/key?class=c&key=k").text(), "two")
}
