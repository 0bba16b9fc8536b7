package tutorial

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// step is a command of the page, with the output that the page shows for it.
type step struct {
	Line    int
	Command string
	Output  string
}

// stepsIn returns the steps of a page's console blocks. A command begins with "$ ". If it opens a loop, it goes on to
// the line "done".
func stepsIn(page string) ([]step, error) {
	var steps []step
	var inBlock, inStep, inLoop bool
	for i, line := range strings.Split(page, "\n") {
		command, isCommand := strings.CutPrefix(line, "$ ")
		switch {
		case strings.HasPrefix(line, "```"):
			inBlock, inStep, inLoop = line == "```console", false, false
		case isCommand && !inBlock:
			return nil, fmt.Errorf("line %d: a command outside a console block would not be run", i+1)
		case isCommand:
			steps = append(steps, step{Line: i + 1, Command: command})
			inStep, inLoop = true, strings.HasSuffix(command, "; do")
		case inLoop:
			steps[len(steps)-1].Command += "\n" + line
			inLoop = strings.TrimSpace(line) != "done"
		case inStep:
			steps[len(steps)-1].Output += line + "\n"
		case inBlock:
			return nil, fmt.Errorf("line %d: output with no command", i+1)
		}
	}
	return steps, nil
}

// onlyReads tells whether the command can be repeated until the cluster has caught up with the page. Typing gives a
// reader that time.
func (s step) onlyReads() bool { return reading.MatchString(s.Command) }

var reading = regexp.MustCompile(`^kubectl (-n \S+ )?(get|events|signet (status|explain|check)) `)

// varying are the parts of an output that differ between runs. Everything else must be as the page shows it.
var varying = []struct {
	pattern     *regexp.Regexp
	replacement string
}{
	{regexp.MustCompile(`^(export \w+=).*`), "${1}PATH"},
	{regexp.MustCompile(`\bmirror-[a-z0-9.-]+-[a-z0-9]{5}\b`), "MEMBER"},
	{regexp.MustCompile(`\b(\d+m\d+s|\d+[ms])\b`), "AGE"},
	// The second and third replicas may join in one table or in two, which decides the epoch and who gets what.
	{regexp.MustCompile(`epoch \d+`), "epoch N"},
	{regexp.MustCompile(`^MEMBER [\d,-]+$`), "MEMBER PARTITIONS"},
	{regexp.MustCompile(`^(MEMBER Live \S+ \d+) \d+$`), "$1 OBJECTS"},
}

// normalize returns an output's lines without their alignment and their varying parts. It drops empty lines.
func normalize(output string) []string {
	var lines []string
	for line := range strings.Lines(output) {
		line = strings.Join(strings.Fields(line), " ")
		for _, part := range varying {
			line = part.pattern.ReplaceAllString(line, part.replacement)
		}
		if line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}

// check returns an error unless output is what the page shows. There, the line "..." stands for any number of lines.
func (s step) check(output string) error {
	var pattern strings.Builder
	for _, line := range normalize(s.Output) {
		if line == "..." {
			pattern.WriteString(`(.*\n)*`)
		} else {
			pattern.WriteString(regexp.QuoteMeta(line) + `\n`)
		}
	}
	var got strings.Builder
	for _, line := range normalize(output) {
		got.WriteString(line + "\n")
	}
	if !regexp.MustCompile("^" + pattern.String() + "$").MatchString(got.String()) {
		return fmt.Errorf("it printed:\n%s\nbut the page shows:\n%s", output, s.Output)
	}
	return nil
}

func TestStepsAreReadFromConsoleBlocks(t *testing.T) {
	got, err := stepsIn("```go\ncode\n```\n```console\n$ true\n$ for a in b; do\n  echo $a\n  done\nb\n```\nText.\n")
	want := []step{{Line: 5, Command: "true"}, {Line: 6, Command: "for a in b; do\n  echo $a\n  done", Output: "b\n"}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("error %v, and steps (-want +got):\n%s", err, diff)
	}
	for _, page := range []string{"```sh\n$ true\n```\n", "```console\ntrue\n```\n"} {
		if _, err := stepsIn(page); err == nil {
			t.Errorf("%q was accepted, although its command would not be run", page)
		}
	}
}

func TestOnlyVaryingPartsMayDiffer(t *testing.T) {
	for _, c := range []struct {
		name, shown, printed string
		matches              bool
	}{
		{"an age and its alignment", "blue  0s  102", "blue  2m10s  102", true},
		{"a member", "Holder: mirror-vm-f9d8n (Live)", "Holder: mirror-my-host-x2k8p (Live)", true},
		{"lines that are left out", "a\n...\nd\n...", "a\nb\nc\nd", true},
		{"a partition", "blue 0s 102", "blue 0s 103", false},
		{"a share", "mirror-vm-f9d8n Live █░ 120 4", "mirror-vm-f9d8n Live █░ 180 4", false},
		{"a further line", "a", "a\nb", false},
		{"a missing line", "...\na\nb\n...", "a", false},
		{"output where the page has none", "", "Error", false},
	} {
		if err := (step{Output: c.shown}).check(c.printed); (err == nil) != c.matches {
			t.Errorf("%s: got %v, want a match to be %t", c.name, err, c.matches)
		}
	}
}
