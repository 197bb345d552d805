package report

import (
	"fmt"
	"html"
	"math"
	"strings"

	"github.com/fsjournal/fsjournal/bench/internal/harness"
)

// The chart's layout, in pixels.
const (
	chartWidth  = 1000
	chartTop    = 84
	lineHeight  = 18
	targetX     = 170
	axisX       = 640 // where a target is just met
	perDoubling = 56
	doublings   = 3 // drawn on each side of the axis
	measuredX   = axisX + doublings*perDoubling + 14
)

// Chart returns an SVG with a bar for each binding target: to the right by how
// much it was beaten, or to the left by how much it was missed.
func Chart(caption string, verdicts []harness.Verdict) string {
	var bars strings.Builder
	y := chartTop
	for _, v := range verdicts {
		if v.Binding {
			bars.WriteString(bar(v, y))
			y += lineHeight
		}
	}
	var out strings.Builder
	fmt.Fprintf(&out, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12" fill="#222">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="12" y="24" font-size="16" font-weight="bold">How far fsjournal is ahead of each target (blue) or short of it (orange)</text>
<text x="12" y="44" fill="#666">%s</text>
%s`, chartWidth, y+12, html.EscapeString(caption), bars.String())
	for step := -doublings; step <= doublings; step++ {
		label, opacity := fmt.Sprintf("%dx", 1<<max(step, -step)), 0.15
		if step == 0 {
			label, opacity = "target", 1
		} else if step < 0 {
			label = "1/" + strings.TrimSuffix(label, "x")
		}
		fmt.Fprintf(&out, `<path d="M%d %dV%d" stroke="#222" opacity="%g"/><text x="%[1]d" y="%[5]d" text-anchor="middle">%s</text>`+"\n",
			axisX+step*perDoubling, chartTop-4, y, opacity, chartTop-10, label)
	}
	return out.String() + "</svg>\n"
}

func bar(v harness.Verdict, y int) string {
	length := perDoubling * max(-doublings, min(doublings, math.Log2(v.Margin)))
	colour := "#2b6cb0"
	if v.Margin < 1 {
		colour = "#dd6b20"
	}
	line := fmt.Sprintf(`<path d="M12 %dH%d" stroke="#eee"/><rect x="%.1f" y="%d" width="%.1f" height="%d" fill="%s"/>`,
		y+lineHeight, chartWidth-12, axisX+min(length, 0), y+3, max(math.Abs(length), 1), lineHeight-6, colour)
	text := func(x int, s string) string {
		return fmt.Sprintf(`<text x="%d" y="%d">%s</text>`, x, y+13, html.EscapeString(s))
	}
	return line + text(12, v.Row) + text(targetX, v.Target) + text(measuredX, v.Measured) + "\n"
}
