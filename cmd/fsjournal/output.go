package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"
	"github.com/schollz/progressbar/v3"
)

// Writes to a.out keep their first error, which finish reports.

// message prints a line to standard error.
func (a *app) message(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "fsjournal:", escaped(fmt.Sprintf(format, args...)))
}

// escaped spells out what a terminal would act on, or would use to reorder text.
func escaped(text string) string { return escapedExcept(text, "") }

func escapedExcept(text, harmless string) string {
	var b strings.Builder
	done := 0
	for i, r := range text {
		_, size := utf8.DecodeRuneInString(text[i:])
		acts := unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.Is(unicode.Bidi_Control, r) || r == utf8.RuneError && size == 1
		if acts && !strings.ContainsRune(harmless, r) {
			b.WriteString(text[done:i])
			b.WriteString(strings.Trim(strconv.QuoteToASCII(text[i:i+size]), `"`))
			done = i + size
		}
	}
	if done == 0 {
		return text
	}
	return b.String() + text[done:]
}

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

// table prints rows: aligned under a header on a terminal, and into a pipe with
// tabs between cells and no header.
type table struct {
	app    *app
	header []string
	right  []bool
	widths []int
	rows   [][]string // not yet printed
}

// tableRows is how many rows are measured together, so that memory stays bounded.
const tableRows = 500

// table starts a table. A heading that starts with ">" has its column aligned to
// the right. The caller must flush it.
func (a *app) table(header ...string) *table {
	t := &table{app: a, right: make([]bool, len(header)), widths: make([]int, len(header))}
	for i, heading := range header {
		heading, t.right[i] = strings.CutPrefix(heading, ">")
		t.header = append(t.header, heading)
	}
	return t
}

func (t *table) row(cells ...string) {
	for i, cell := range cells {
		if t.app.terminal || strings.ContainsAny(cell, "\t\r\n") {
			cells[i] = escaped(cell)
		}
	}
	if !t.app.terminal {
		t.app.line(strings.Join(cells, "\t"))
		return
	}
	if t.header != nil {
		t.rows, t.header = append(t.rows, t.header), nil
	}
	t.rows = append(t.rows, cells)
	if len(t.rows) >= tableRows {
		t.flush()
	}
}

// flush prints the rows so far. More may follow.
func (t *table) flush() {
	for _, row := range t.rows {
		for i, cell := range row {
			t.widths[i] = max(t.widths[i], uniseg.StringWidth(cell))
		}
	}
	for _, row := range t.rows {
		for i, cell := range row {
			if padding := strings.Repeat(" ", t.widths[i]-uniseg.StringWidth(cell)); t.right[i] {
				row[i] = padding + cell
			} else {
				row[i] = cell + padding
			}
		}
		t.app.line(strings.TrimRight(strings.Join(row, "  "), " "))
	}
	t.rows = nil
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
			fmt.Fprint(os.Stderr, "\r\x1b[K") // the whole line, with any ^C
		}
	}
}
