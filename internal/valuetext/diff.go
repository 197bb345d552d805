package valuetext

import (
	"fmt"
	"strings"
)

// Op says what happens to a line. Its value is the line's mark in a unified diff.
type Op string

// The three things that can happen to a line.
const (
	Kept    Op = " "
	Removed Op = "-"
	Added   Op = "+"
)

// Line is one line of a [Hunk].
type Line struct {
	Op   Op
	Text string // with its line ending, unless it is a last line without one
}

// Hunk is a run of changed lines, with some unchanged ones around them.
type Hunk struct {
	From, To int // the numbers of its first line in the two texts, from 1
	Lines    []Line
}

// Diff returns the differences between two texts, with up to context unchanged lines around each.
// Equal texts have none. Where very many lines differ and few are unique, it may report more lines than it must.
func Diff(from, to string, context int) (hunks []Hunk) {
	lines := align(from, to)
	context = min(max(context, 0), len(lines))
	start, end := 0, 0 // of the last hunk, in lines
	fromNumber, toNumber := 1, 1
	for i, line := range lines {
		if line.Op != Kept {
			if before := min(i, context); len(hunks) == 0 || i-before > end {
				start, hunks = i-before, append(hunks, Hunk{From: fromNumber - before, To: toNumber - before})
			}
			end = min(i+1+context, len(lines))
			hunks[len(hunks)-1].Lines = lines[start:end:end]
		}
		if line.Op != Added {
			fromNumber++
		}
		if line.Op != Removed {
			toNumber++
		}
	}
	return hunks
}

// Header returns the line that starts the hunk in a unified diff, such as "@@ -1,3 +1,4 @@".
func (h Hunk) Header() string {
	return fmt.Sprintf("@@ -%s +%s @@", h.span(h.From, Added), h.span(h.To, Removed))
}

func (h Hunk) span(first int, other Op) string {
	count := 0
	for _, line := range h.Lines {
		if line.Op != other {
			count++
		}
	}
	if count == 0 {
		first-- // an empty span is named for the line before it
	}
	return strings.TrimSuffix(fmt.Sprintf("%d,%d", first, count), ",1")
}
