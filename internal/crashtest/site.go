package crashtest

import (
	"fmt"
	"path"
	"runtime"
	"strings"

	"github.com/fsjournal/fsjournal/internal/simfs"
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

// Caller returns the site of the call that a hook is looking at.
func Caller(c simfs.Call) Site {
	var pcs [32]uintptr
	frames := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs[:])])
	for inside, more := false, true; more; {
		var f runtime.Frame
		f, more = frames.Next()
		if name := path.Base(f.Function); strings.HasPrefix(name, "simfs.") {
			inside = true
		} else if inside {
			from, _ := frames.Next()
			return Site{c.Op, plain.Replace(name), plain.Replace(path.Base(from.Function)), f.Line, from.Line}
		}
	}
	return Site{Op: c.Op}
}

var plain = strings.NewReplacer("(*", "", ")", "")

// SkipFlush returns a hook that takes out the flush at one site.
func SkipFlush(site Site) simfs.Hook {
	return func(c simfs.Call) error {
		if c.Op == site.Op && Caller(c) == site {
			return simfs.ErrSkip
		}
		return nil
	}
}
