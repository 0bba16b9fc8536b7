// Package display lays out the plugin's output. Everything that goes through it is escaped, so text
// from an object cannot steer a terminal or forge a line.
package display

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/signet-k8s/signet/internal/text"
)

// Escape spells out control and formatting characters as Go would, such as \n and \x1b.
func Escape(s string) string {
	var out strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// Bar draws a progress bar. Any part above zero fills at least one cell.
func Bar(part, whole int) string {
	const width = 20
	filled := 0
	if part > 0 && whole > 0 {
		filled = min(max((part*width+whole/2)/whole, 1), width)
	}
	return strings.Repeat("█", filled) + strings.Repeat("░", width-filled)
}

// Tone is how text looks on a terminal.
type Tone string

// The tones, as ANSI parameters.
const (
	Plain   Tone = ""
	Strong  Tone = "1"
	Bad     Tone = "31"
	Good    Tone = "32"
	Caution Tone = "33"
)

// Row is one line of a table.
type Row struct {
	Tone  Tone
	Cells []string
}

// Cells returns a Row of strings and counts.
func Cells(tone Tone, cells ...any) Row {
	row := Row{Tone: tone}
	for _, cell := range cells {
		row.Cells = append(row.Cells, fmt.Sprint(cell))
	}
	return row
}

// AddColumn extends a heading and the rows after it, one for each item, unless no item has a value.
func AddColumn[T any](rows []Row, heading string, items []T, value func(T) string) {
	AddColumnWithDefault(rows, heading, "-", items, value)
}

// AddColumnWithDefault is AddColumn with another text for the items that have no value.
func AddColumnWithDefault[T any](rows []Row, heading, fallback string, items []T, value func(T) string) {
	if !slices.ContainsFunc(items, func(item T) bool { return value(item) != "" }) {
		return
	}
	rows[0].Cells = append(rows[0].Cells, heading)
	for i, item := range items {
		rows[i+1].Cells = append(rows[i+1].Cells, cmp.Or(text.Clip(value(item), 63), fallback))
	}
}

// Page collects lines of output.
type Page struct {
	// Colour is whether tones are written as ANSI escape sequences.
	Colour bool

	lines strings.Builder
}

func (p *Page) String() string { return p.lines.String() }

// Linef adds one line.
func (p *Page) Linef(tone Tone, format string, args ...any) {
	line := strings.TrimRight(Escape(fmt.Sprintf(format, args...)), " ")
	if p.Colour && tone != Plain {
		line = "\x1b[" + string(tone) + "m" + line + "\x1b[0m"
	}
	p.lines.WriteString(line + "\n")
}

// Gap adds an empty line, unless the page is empty.
func (p *Page) Gap() {
	if p.lines.Len() > 0 {
		p.lines.WriteByte('\n')
	}
}

// List adds a heading and its items, unless there are none. total includes the items that the caller left out.
func (p *Page) List(tone Tone, heading string, items []string, total int) {
	if len(items) == 0 {
		return
	}
	p.Gap()
	p.Linef(tone, "%s", heading)
	for _, item := range items {
		p.Linef(Plain, "  %s", item)
	}
	if total > len(items) {
		p.Linef(Plain, "  and %d more", total-len(items))
	}
}

// Table adds indented rows with their columns aligned.
func (p *Page) Table(rows ...Row) {
	width := func(cell string) int { return utf8.RuneCountInString(Escape(cell)) }
	widths := map[int]int{}
	for _, row := range rows {
		for i, cell := range row.Cells {
			widths[i] = max(widths[i], width(cell))
		}
	}
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row.Cells {
			line.WriteString("  " + cell + strings.Repeat(" ", widths[i]-width(cell)))
		}
		p.Linef(row.Tone, "%s", line.String())
	}
}
