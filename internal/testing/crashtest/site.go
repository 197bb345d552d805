package crashtest

import (
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/fsjournal/fsjournal/internal/testing/simfs"
)

// Site is the code that makes a call: a line, and the line that called that one.
type Site struct {
	Op               simfs.Op
	Func, From       string
	Line, CallerLine int
}

// Name identifies the site without line numbers, which edits would change.
func (s Site) Name() string { return fmt.Sprintf("%s in %s from %s", s.Op, s.Func, s.From) }

func (s Site) String() string {
	return fmt.Sprintf("%s in %s:%d from %s:%d", s.Op, s.Func, s.Line, s.From, s.CallerLine)
}

// Caller returns the site of the call that a hook is looking at. In the search
// for the calling line it passes over the named helpers, and closures.
func Caller(c simfs.Call, helpers ...string) Site {
	var pcs [48]uintptr
	frames := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs[:])])
	site := Site{Op: c.Op}
	for inside, more := false, true; more && site.From == ""; {
		var f runtime.Frame
		f, more = frames.Next()
		name, _, closure := strings.Cut(plain.Replace(path.Base(f.Function)), ".func")
		switch {
		case strings.HasPrefix(name, "simfs."):
			inside = true
		case !inside || strings.HasPrefix(name, "disk.guarded"):
		case site.Func == "":
			site.Func, site.Line = name, f.Line
		case !closure && name != site.Func && !slices.Contains(helpers, name):
			site.From, site.CallerLine = name, f.Line
		}
	}
	return site
}

var plain = strings.NewReplacer("(*", "", ")", "")

// SkipFlush returns a hook that takes out the flush at one site, which was found
// with the same helpers.
func SkipFlush(site Site, helpers ...string) simfs.Hook {
	return func(c simfs.Call) error {
		if c.Op == site.Op && Caller(c, helpers...) == site {
			return simfs.ErrSkip
		}
		return nil
	}
}
