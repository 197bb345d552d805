package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/fsjournal/fsjournal/internal/valuetext"
	"github.com/fsjournal/fsjournal/persist"
)

// Writes to a.out keep their first error, which finish reports.

// message prints a line to standard error.
func (a *app) message(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "fsjournal:", escaped(fmt.Sprintf(format, args...)))
}

// messageAfterOutput is message for one that belongs after what has been printed.
func (a *app) messageAfterOutput(format string, args ...any) {
	_ = a.out.Flush()
	a.message(format, args...)
}

// sayWaiting explains a long wait. It may be called from any goroutine.
func (a *app) sayWaiting(cause error) {
	what := "a lock"
	if named, ok := errors.AsType[*fs.PathError](cause); ok {
		what = named.Path
	}
	a.message("waiting for another program to release %s", what)
}

// escaped escapes control characters, bidirectional controls and invalid UTF-8, which a terminal would
// act on.
func escaped(text string) string { return valuetext.Escape(text, "") }

// line prints stored text as a line: as it is into a pipe, escaped on a terminal.
func (a *app) line(text string) {
	if a.terminal {
		text = escaped(text)
	}
	_, _ = a.out.WriteString(text)
	_ = a.out.WriteByte('\n')
}

// printJSON prints a value as one line of JSON.
func (a *app) printJSON(value any) error {
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	a.line(strings.TrimSuffix(b.String(), "\n"))
	return nil
}

// printEither prints a value with --json, and otherwise a line of text.
func (a *app) printEither(value any, format string, args ...any) error {
	if a.json {
		return a.printJSON(value)
	}
	a.line(fmt.Sprintf(format, args...))
	return nil
}

// counted returns "1 key", "2 keys" and so on.
func counted[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// progress shows a bar for work that turns out to be long, if standard error is
// a terminal. Work is counted in bytes, and an unknown total is -1.
func (a *app) progress(label string) (update func(done, total int64), finish func()) {
	var bar *progressbar.ProgressBar
	began, show := time.Now(), isTerminal(os.Stderr)
	update = func(done, total int64) {
		if bar == nil && show && total != 0 && time.Since(began) > 200*time.Millisecond {
			bar = progressbar.NewOptions64(total, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(label),
				progressbar.OptionShowBytes(true), progressbar.OptionThrottle(100*time.Millisecond),
				progressbar.OptionSetWidth(24), progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionClearOnFinish())
		}
		if bar != nil {
			_ = bar.Set64(done) // a bar that cannot be drawn harms nothing
		}
	}
	return update, func() {
		if bar != nil {
			fmt.Fprint(os.Stderr, "\r\x1b[K") // erase the whole line, with any ^C
		}
	}
}

// versionJSON is a version as --json prints it.
type versionJSON struct {
	Class   string    `json:"class"`
	Key     string    `json:"key"`
	Time    string    `json:"time"`
	Ext     string    `json:"ext"`
	Version string    `json:"version"` // for --if-version
	Expires time.Time `json:"expires,omitzero"`
	Size    *int64    `json:"size,omitzero"`
	Skipped bool      `json:"skipped,omitzero"`
}

func jsonOf(v persist.Version) versionJSON {
	j := versionJSON{Class: v.Class, Key: v.Key, Time: v.Time.Format("2006-01-02T15:04:05.000000000Z07:00"), Ext: v.Ext, Version: v.String()}
	if v.TTL > 0 {
		j.Expires = v.Time.Add(v.TTL)
	}
	return j
}

// messageHandler prints the library's warnings as messages.
type messageHandler struct{ app *app }

func (messageHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn
}

func (h messageHandler) WithAttrs([]slog.Attr) slog.Handler { return h }

func (h messageHandler) WithGroup(string) slog.Handler { return h }

func (h messageHandler) Handle(_ context.Context, r slog.Record) error {
	parts := []string{r.Message}
	r.Attrs(func(attr slog.Attr) bool {
		parts = append(parts, attr.String())
		return true
	})
	h.app.message("%s", strings.Join(parts, "; "))
	return nil
}
