//go:build bench

package main

import (
	"fmt"
	"os"
	"strings"
	"time"
)

// resultsPage is relative to the repository's root.
const resultsPage = "test/bench/README.md"

// row has a baseline of the form "figure, what it is".
type row struct {
	name, measured, baseline, ratio, target string
	met                                     bool
}

// results are one table.
type results struct {
	// marker names the comments that enclose the table in resultsPage.
	marker string
	rows   []row
}

// compare adds a row for two times. limit is the highest ratio that meets the target, or 0 if there is none.
func (r *results) compare(name string, ours, baseline time.Duration, what string, limit float64) {
	ratio := ours.Seconds() / baseline.Seconds()
	result := row{name: name, measured: seconds(ours), baseline: seconds(baseline) + ", " + what, ratio: times(ratio)}
	if limit > 0 {
		result.target, result.met = fmt.Sprint("at most ", limit), ratio <= limit
	}
	r.add(result)
}

// none adds a row for a count that must be zero.
func (r *results) none(name string, count float64) {
	r.add(row{name: name, measured: fmt.Sprintf("%.0f", count), target: "none", met: count == 0})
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
	baseline, what, _ := strings.Cut(r.baseline, ", ")
	return "| " + strings.Join([]string{r.name, r.measured, baseline, what, r.ratio, r.target, verdict}, " | ") + " |\n"
}

func (r *results) table() string {
	var table strings.Builder
	table.WriteString("| Case | Signet | Baseline | The baseline is | Ratio | Target | |\n|---|--:|--:|---|--:|---|---|\n")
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

// publish replaces the table in resultsPage.
func (r *results) publish() error {
	begin, end := "<!-- "+r.marker+" -->\n", "<!-- end of "+r.marker+" -->\n"
	page, err := os.ReadFile(resultsPage)
	if err != nil {
		return err
	}
	before, rest, _ := strings.Cut(string(page), begin)
	_, after, ok := strings.Cut(rest, end)
	if !ok {
		return fmt.Errorf("%s has no place marked with %q and %q", resultsPage, begin, end)
	}
	return os.WriteFile(resultsPage, []byte(before+begin+r.table()+end+after), 0o644)
}
