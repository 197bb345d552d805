package valuetext

import (
	"slices"
	"sort"
	"strings"

	"github.com/aymanbagabas/go-udiff"
)

// maxExact is how many changed lines the diff library finds before it settles for a longer answer.
const maxExact = 50

// align returns every line of two texts, with what happens to it. Where many differ, it also tries a patience diff,
// which compares only the parts between unique lines.
func align(from, to string) []Line {
	lines := alignAround(from, to, nil)
	changed := 0
	for _, line := range lines {
		if line.Op != Kept {
			changed++
		}
	}
	if changed > maxExact {
		if anchored := alignAround(from, to, longestInOrder(uniqueLines(from, to))); len(anchored) < len(lines) {
			return anchored
		}
	}
	return lines
}

// alignAround keeps some lines, and compares the parts between them.
func alignAround(from, to string, kept []commonLine) (lines []Line) {
	add := func(op Op, text string) {
		for line := range strings.Lines(text) {
			lines = append(lines, Line{op, line})
		}
	}
	var last commonLine
	for _, next := range append(kept, commonLine{from: len(from), to: len(to)}) {
		old, done := from[last.from+len(last.text):next.from], 0
		if changed := to[last.to+len(last.text) : next.to]; changed != old {
			for _, edit := range udiff.Lines(old, changed) {
				add(Kept, old[done:edit.Start])
				add(Removed, old[edit.Start:edit.End])
				add(Added, edit.New)
				done = edit.End
			}
		}
		add(Kept, old[done:])
		add(Kept, next.text)
		last = next
	}
	return lines
}

// commonLine is a line of both texts, and its offset in each.
type commonLine struct {
	text     string
	from, to int
}

// uniqueLines returns the lines that occur once in each text, in the order of the first.
func uniqueLines(from, to string) (unique []commonLine) {
	inFrom, inTo := lineOffsets(from), lineOffsets(to)
	for line := range strings.Lines(from) {
		if at, ok := inTo[line]; ok && at != repeated && inFrom[line] != repeated {
			unique = append(unique, commonLine{line, inFrom[line], at})
		}
	}
	return unique
}

const repeated = -1

// lineOffsets returns where each line of a text starts, unless it is repeated.
func lineOffsets(text string) map[string]int {
	offsets, at := map[string]int{}, 0
	for line := range strings.Lines(text) {
		if _, seen := offsets[line]; seen {
			offsets[line] = repeated
		} else {
			offsets[line] = at
		}
		at += len(line)
	}
	return offsets
}

// longestInOrder returns the longest subsequence of lines that are in the order of the second text too.
func longestInOrder(lines []commonLine) []commonLine {
	var ends []int // for each length, the subsequence's last line that comes earliest
	previous := make([]int, len(lines))
	for i, line := range lines {
		length := sort.Search(len(ends), func(n int) bool { return lines[ends[n]].to > line.to })
		if length > 0 {
			previous[i] = ends[length-1]
		}
		if length == len(ends) {
			ends = append(ends, i)
		}
		ends[length] = i
	}
	longest := make([]commonLine, len(ends))
	for n := range slices.Backward(ends) {
		longest[n] = lines[ends[n]]
		if n > 0 {
			ends[n-1] = previous[ends[n]]
		}
	}
	return longest
}
