package main

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
)

var flagsHeader = []string{"Flag", "Type", "Default", "Meaning"}

// printedFlag matches one flag as flag.PrintDefaults prints it: its name, type, usage and default.
var printedFlag = regexp.MustCompile(`(?m)^  -([\w-]+) ?(\w*)\n? *\t(.*?)(?: \(default "?([^"()\n]*)"?\))?$`)

// flagsOf asks a program for its help, because its flags are in a package main, which cannot be imported.
func flagsOf(program string) func(*markdown) error {
	return func(m *markdown) error {
		help, err := exec.Command("go", "run", program, "--help").CombinedOutput()
		if err != nil {
			return fmt.Errorf("running %s: %w\n%s", program, err, help)
		}
		rows, err := flagRows(string(help))
		if err != nil {
			return err
		}
		m.table(flagsHeader, rows)
		return nil
	}
}

func flagRows(help string) ([][]string, error) {
	var rows [][]string
	for _, match := range printedFlag.FindAllStringSubmatch(help, -1) {
		name, kind, usage, value := match[1], match[2], match[3], match[4]
		if kind == "" {
			kind = "bool"
		}
		dashes := "--"
		if len(name) == 1 {
			dashes = "-"
		}
		rows = append(rows, []string{code(dashes + name), kind, code(value), prose(usage)})
	}
	// Each line of usage starts with a tab, so a usage of several lines is not cut short unnoticed.
	if want := strings.Count(help, "\t"); len(rows) != want || want == 0 {
		return nil, fmt.Errorf("found %d flags, but %d lines of usage, in:\n%s", len(rows), want, help)
	}
	return rows, nil
}
