package main

import (
	"fmt"
	"strings"
)

// markdown collects blocks, each with an empty line after it.
type markdown struct{ strings.Builder }

func (m *markdown) blockf(format string, args ...any) { fmt.Fprintf(m, format+"\n\n", args...) }

func (m *markdown) list(items []string) { m.blockf("- %s", strings.Join(items, "\n- ")) }

func (m *markdown) table(header []string, rows [][]string) {
	m.row(header)
	m.WriteString(strings.Repeat("|---", len(header)) + "|\n")
	for _, cells := range rows {
		m.row(cells)
	}
	m.WriteString("\n")
}

func (m *markdown) row(cells []string) {
	for _, cell := range cells {
		fmt.Fprintf(m, "| %s ", inCell.Replace(cell))
	}
	m.WriteString("|\n")
}

var inCell = strings.NewReplacer("|", `\|`, "\n", " ")

// markup escapes what a renderer would take for a tag, emphasis or a formula.
var markup = strings.NewReplacer("<", `\<`, "*", `\*`, "$", `\$`)

// prose makes plain text safe. What is between backquotes is code, and stays as it is.
func prose(text string) string {
	spans := strings.Split(text, "`")
	for i := 0; i < len(spans); i += 2 {
		spans[i] = markup.Replace(spans[i])
	}
	return strings.Join(spans, "`")
}

// code joins the values with commas, each as code. It leaves out empty ones.
func code(values ...string) string {
	var spans []string
	for _, value := range values {
		if value != "" {
			spans = append(spans, "`"+value+"`")
		}
	}
	return strings.Join(spans, ", ")
}
