//go:build bench

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

type row struct {
	name, measured, baseline, ratio, target string
	met                                     bool
}

// bar is a pair of bars in the chart.
type bar struct {
	name           string
	ours, baseline time.Duration
}

// results are one table.
type results struct {
	// marker names the comments that enclose the table in performance.md.
	marker string
	rows   []row
	bars   []bar
}

func (r *results) add(result row) {
	r.rows = append(r.rows, result)
	progress(result.line())
}

func progress(line string) { fmt.Fprint(os.Stderr, time.Now().Format(time.TimeOnly), " ", line) }

func (r row) line() string {
	var verdict string
	switch {
	case r.met:
		verdict = "met"
	case r.target != "":
		verdict = "**missed**"
	}
	return "| " + strings.Join([]string{r.name, r.measured, r.baseline, r.ratio, r.target, verdict}, " | ") + " |\n"
}

func (r *results) table() string {
	var table strings.Builder
	table.WriteString("| Case | Signet | Baseline | Ratio | Target | |\n|---|---|---|---|---|---|\n")
	for _, result := range r.rows {
		table.WriteString(result.line())
	}
	return table.String()
}

func times(ratio float64) string          { return fmt.Sprintf("%.2f×", ratio) }
func mebibytes(bytes float64) string      { return fmt.Sprintf("%.1f MiB", bytes/mebibyte) }
func microseconds(d time.Duration) string { return fmt.Sprintf("%d µs", d.Microseconds()) }
func milliseconds(d time.Duration) string {
	return fmt.Sprintf("%.4g ms", d.Round(10*time.Microsecond).Seconds()*1000)
}
func seconds(d time.Duration) string {
	return fmt.Sprintf("%.3g s", d.Round(10*time.Millisecond).Seconds())
}

// publish replaces the table in performance.md, and the chart beside it if there are bars to draw.
func (r *results) publish(dir string) error {
	begin, end := "<!-- "+r.marker+" -->\n", "<!-- end of "+r.marker+" -->\n"
	path := filepath.Join(dir, "performance.md")
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	before, rest, _ := strings.Cut(string(page), begin)
	_, after, ok := strings.Cut(rest, end)
	if !ok {
		return fmt.Errorf("%s has no place marked with %q and %q", path, begin, end)
	}
	if err := os.WriteFile(path, []byte(before+begin+r.table()+end+after), 0o644); err != nil || len(r.bars) == 0 {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "handover.svg"), []byte(r.chart()), 0o644)
}

func (r *results) chart() string {
	const left, width, top, pitch = 120, 480, 56, 52
	const ours, theirs = "#1f6feb", "#9aa4af"
	longest := time.Nanosecond
	for _, b := range r.bars {
		longest = max(longest, b.ours, b.baseline)
	}
	var svg strings.Builder
	fmt.Fprintf(&svg,
		`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13">
<rect width="100%%" height="100%%" fill="white"/>
<text x="12" y="24" font-weight="bold">Time until every object has its new holder</text>
<rect x="%d" y="34" width="10" height="10" fill="%s"/><text x="%d" y="44">Signet's table</text>
<rect x="%d" y="34" width="10" height="10" fill="%s"/><text x="%d" y="44">relabelling the objects that move</text>
`, left+width+70, top+pitch*len(r.bars), left, ours, left+16, left+130, theirs, left+146)
	for i, b := range r.bars {
		y := top + i*pitch
		fmt.Fprintf(&svg, "<text x=\"12\" y=\"%d\">%s</text>\n", y+23, b.name)
		for j, d := range []time.Duration{b.ours, b.baseline} {
			length := max(1, int(width*d/longest))
			fmt.Fprintf(&svg,
				"<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"17\" fill=\"%s\"/><text x=\"%d\" y=\"%d\">%s</text>\n",
				left, y+19*j, length, []string{ours, theirs}[j], left+length+6, y+19*j+13, seconds(d))
		}
	}
	return svg.String() + "</svg>\n"
}
