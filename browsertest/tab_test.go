package browsertest

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/proto"
	"github.com/stretchr/testify/require"
)

// patience is only ever used up by a test that fails.
const patience = 2 * time.Minute

type screen struct {
	name          string
	width, height int
}

var (
	desktop = screen{"desktop", 1200, 760}
	phone   = screen{"phone", 360, 640}
)

// tab is a page in a browser profile of its own. Each method that leads to another page waits until that has loaded.
type tab struct {
	t    *testing.T
	page *rod.Page
	base string
}

func newTab(t *testing.T, base string, s screen) tab {
	profile, err := browser.Incognito()
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, profile.Close()) })
	page, err := profile.Page(proto.TargetCreateTarget{})
	require.NoError(t, err)
	b := tab{t, page.Timeout(patience), base}
	b.resize(s)
	return b
}

func (b tab) resize(s screen) {
	require.NoError(b.t, b.page.SetViewport(&proto.EmulationSetDeviceMetricsOverride{Width: s.width, Height: s.height, DeviceScaleFactor: 1}))
}

func (b tab) prefer(scheme string) {
	media := proto.EmulationSetEmulatedMedia{Features: []*proto.EmulationMediaFeature{{Name: "prefers-color-scheme", Value: scheme}}}
	require.NoError(b.t, media.Call(b.page))
}

func (b tab) navigate(start func() error) {
	b.t.Helper()
	loaded := b.page.WaitEvent(new(proto.PageLoadEventFired))
	require.NoError(b.t, start())
	loaded()
	require.NoError(b.t, b.page.GetContext().Err(), "the page did not load")
}

func (b tab) open(path string) {
	b.t.Helper()
	b.navigate(func() error { return b.page.Navigate(b.base + path) })
}

func (b tab) back() {
	b.t.Helper()
	history, err := b.page.GetNavigationHistory()
	require.NoError(b.t, err)
	entry := proto.PageNavigateToHistoryEntry{EntryID: history.Entries[history.CurrentIndex-1].ID}
	b.navigate(func() error { return entry.Call(b.page) })
}

// find returns the first element that a selector matches and whose text matches a pattern, if one is given.
func (b tab) find(selector, pattern string) *rod.Element {
	b.t.Helper()
	found, element, err := b.page.HasR(selector, cmp.Or(pattern, "^"))
	require.NoError(b.t, err)
	require.True(b.t, found, "no %s with %q in:\n%s", selector, pattern, b.text())
	return element
}

// click clicks a link or a button with the mouse.
func (b tab) click(selector, pattern string) {
	b.t.Helper()
	element := b.find(selector, pattern)
	// Element.Click takes a link that fills its card for one that is covered, and waits.
	require.NoError(b.t, element.ScrollIntoView())
	shape, err := element.Shape()
	require.NoError(b.t, err)
	require.NoError(b.t, b.page.Mouse.MoveTo(*shape.OnePointInside()))
	b.navigate(func() error { return b.page.Mouse.Click(proto.InputMouseButtonLeft, 1) })
}

// fill types over the content of a field.
func (b tab) fill(selector, text string) {
	b.t.Helper()
	field := b.find(selector, "")
	require.NoError(b.t, field.SelectAllText())
	require.NoError(b.t, field.Input(text))
}

// eval returns the result of a script's function as text.
func (b tab) eval(function string, args ...any) string {
	b.t.Helper()
	result, err := b.page.Eval(function, args...)
	require.NoError(b.t, err)
	return result.Value.String()
}

func (b tab) text() string { return b.eval(`() => document.documentElement.innerText`) }

// requireInView waits for a frame first, since that is when a browser scrolls to the focused field.
func (b tab) requireInView(selector string) {
	b.t.Helper()
	require.Equal(b.t, "true", b.eval(`async selector => {
		await new Promise(drawn => requestAnimationFrame(() => requestAnimationFrame(drawn)))
		const box = document.querySelector(selector).getBoundingClientRect()
		return box.height > 0 && box.top >= 0 && box.bottom <= innerHeight
	}`, selector), "%s is out of view", selector)
}

func (b tab) screenshot(name string) {
	if *screenshots == "" {
		return
	}
	require.NoError(b.t, os.MkdirAll(*screenshots, 0o755))
	for _, scheme := range []string{"dark", "light"} {
		b.prefer(scheme)
		picture, err := b.page.Screenshot(false, nil)
		require.NoError(b.t, err)
		require.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, name+"-"+scheme+".png"), picture, 0o644))
	}
}
