// Package report presents results as aligned text, Markdown or a chart.
package report

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/fsjournal/fsjournal/bench/internal/harness"
)

// Style is a way to write tables. The zero Style is plain text.
type Style struct{ Markdown bool }

var details = []struct {
	heading string
	metric  harness.Metric
}{
	{"p99", harness.P99}, {"slowest", harness.Slowest}, {"peak memory", harness.PeakMemory},
	{"on disk", harness.DiskBytes}, {"files", harness.Files},
}

// Row returns a table of one row's medians.
func (s Style) Row(r harness.Result) string {
	title := s.heading(r.Name + ": " + r.About)
	if r.Err != nil {
		return fmt.Sprintf("%sFAILED: %v\n\n", title, r.Err)
	}
	cells := [][]string{{"", "per second", "each", "range", "fsjournal's speed"}}
	for _, c := range r.Contestants {
		cost, costs := r.Median(c.Name, harness.Cost), r.Sorted(c.Name, harness.Cost)
		ratio := ""
		if c.Name != harness.Subject {
			ratio = harness.Number(cost/r.Median(harness.Subject, harness.Cost)) + "x"
		}
		spread := fmt.Sprintf("%.0f-%.0f%%", 100*costs[0]/cost, 100*costs[len(costs)-1]/cost)
		cells = append(cells, []string{c.Name, harness.Number(1 / cost), harness.Seconds(cost), spread, ratio})
	}
	for _, d := range details {
		if r.Median(harness.Subject, d.metric) == 0 {
			continue
		}
		cells[0] = append(cells[0], d.heading)
		for i, c := range r.Contestants {
			text := ""
			if v := r.Median(c.Name, d.metric); v > 0 {
				text = d.metric.Format(v)
			}
			cells[i+1] = append(cells[i+1], text)
		}
	}
	return title + s.table(cells, 1)
}

// Verdicts returns a table of all targets, and a count of those met.
func (s Style) Verdicts(verdicts []harness.Verdict) string {
	cells := [][]string{{"row", "target", "measured", "verdict"}}
	var met, binding int
	for _, v := range verdicts {
		cells = append(cells, []string{v.Row, v.Target, v.Measured, v.Outcome()})
		if v.Binding {
			binding++
			if v.Margin >= 1 {
				met++
			}
		}
	}
	return s.heading(fmt.Sprintf("Targets: %d of %d met", met, binding)) + s.table(cells, len(cells[0]))
}

func (s Style) heading(text string) string {
	if s.Markdown {
		return "### " + text + "\n\n"
	}
	return text + "\n"
}

// table aligns the first few columns to the left, and the rest to the right.
func (s Style) table(cells [][]string, leftColumns int) string {
	widths := make([]int, len(cells[0]))
	for _, line := range cells {
		for i, cell := range line {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	var out strings.Builder
	for n, line := range cells {
		padded := make([]string, len(line))
		for i, cell := range line {
			if i < leftColumns {
				padded[i] = fmt.Sprintf("%-*s", widths[i], cell)
			} else {
				padded[i] = fmt.Sprintf("%*s", widths[i], cell)
			}
		}
		if !s.Markdown {
			out.WriteString(strings.TrimRight("  "+strings.Join(padded, "  "), " ") + "\n")
			continue
		}
		out.WriteString("| " + strings.Join(padded, " | ") + " |\n")
		if n == 0 {
			out.WriteString(strings.Repeat("|---", leftColumns) + strings.Repeat("|--:", len(line)-leftColumns) + "|\n")
		}
	}
	return out.String() + "\n"
}
