//go:build linux

package main

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// chart draws hotseat's lead over the best peer as a bar for each row. A bar that ends before the line at 1 is a loss.
func chart(rows []*row, setup string) string {
	const (
		width, left, right = 760, 270, 190
		top, pitch, gap    = 52, 17, 10
		win, loss          = "#2a7ab0", "#d1603d"
	)
	rows = slices.DeleteFunc(slices.Clone(rows), func(r *row) bool { return !r.unit.ranked() || r.bestPeer() == "" })
	longest := 1.0
	for _, r := range rows {
		longest = max(longest, r.lead(hotseat, r.bestPeer()))
	}
	scale := (width - left - right) / longest

	var body strings.Builder
	text := func(x float64, y int, attributes, content string) {
		fmt.Fprintf(&body, "<text x=\"%.0f\" y=\"%d\" %s>%s</text>\n", x, y, attributes, html.EscapeString(content))
	}
	text(10, 22, `font-size="15" font-weight="bold"`, "hotseat's speed as a multiple of the best peer's")
	text(width-10, 22, `text-anchor="end" fill="#444"`, setup)
	y := top - gap
	for i, r := range rows {
		if i == 0 || r.model != rows[i-1].model {
			y += gap
			text(10, y+11, `font-weight="bold"`, r.model)
		}
		lead, colour := r.lead(hotseat, r.bestPeer()), win
		if lead < 1 {
			colour = loss
		}
		text(left-8, y+11, `text-anchor="end"`, r.name)
		fmt.Fprintf(&body, "<rect x=\"%d\" y=\"%d\" width=\"%.1f\" height=\"13\" fill=\"%s\"/>\n", left, y, lead*scale, colour)
		text(left+max(lead, 1)*scale+6, y+11, `fill="#444"`, fmt.Sprintf("%.2f× %s", lead, r.bestPeer()))
		y += pitch
	}
	text(left+scale, top-10, `text-anchor="middle"`, "1×")
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12">
<rect width="100%%" height="100%%" fill="white"/>
%s<path d="M%.1f %dV%d" stroke="black"/>
</svg>
`, width, y+gap, body.String(), left+scale, top-6, y)
}
