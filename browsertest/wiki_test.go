package browsertest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func startWiki(t *testing.T) string {
	return serve(t, "wiki", "-dir", t.TempDir(), "-addr", "127.0.0.1:0")
}

func (b tab) save(editor, text string) {
	b.t.Helper()
	b.fill("textarea", text)
	b.fill("[name=editor]", editor)
	b.click("main button", "")
}

func (b tab) writePlan(editor, text string) {
	b.t.Helper()
	b.open("/edit/Plan")
	b.save(editor, text)
	b.find("article", "")
}

func TestWikiShowsAConflictWithoutScrolling(t *testing.T) {
	var text string
	for i := range 25 {
		text += fmt.Sprintf("This is line %d.\n", i+1)
	}
	wiki := startWiki(t)
	ann, bob := newTab(t, wiki, desktop), newTab(t, wiki, desktop)
	ann.writePlan("Ann", text)
	for _, s := range []screen{desktop, phone} {
		bob.resize(s)
		bob.open("/edit/Plan")
		ann.writePlan("Ann", text+"Ann adds to the "+s.name+".")
		bob.save("Bob", strings.Replace(text, "line 2.", "Bob's line.", 1))

		bob.screenshot("wiki-conflict-" + s.name)
		bob.requireInView("[role=alert]")
		bob.requireInView(".difference")
		bob.find(".delete", "Ann adds to the "+s.name)
		bob.find(".insert", "Bob's line")
		bob.find("textarea", "Bob's line")
	}
	ann.open("/wiki/Plan")
	require.Contains(t, ann.text(), "Ann adds")

	bob.click("button", "Replace the page")
	bob.find("article", "Bob's line")
}

func TestWikiRefusesAnOldFormAfterBack(t *testing.T) {
	wiki := startWiki(t)
	ann, bob := newTab(t, wiki, desktop), newTab(t, wiki, desktop)
	ann.writePlan("Ann", "The first text.")
	ann.writePlan("Ann", "Ann's text.")
	bob.writePlan("Bob", "Bob's text.")

	ann.back()
	ann.save("Ann", "Ann's text, corrected.")
	ann.find("[role=alert]", "Not saved")
	ann.find(".delete", "Bob's text")
	bob.open("/wiki/Plan")
	bob.find("article", "Bob's text")
}
