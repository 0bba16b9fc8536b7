package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/signet-k8s/signet/internal/plugin/cli"
)

func pluginCommands(m *markdown) error {
	root := cli.Commands()
	var index [][]string
	for _, cmd := range root.Commands() {
		index = append(index, []string{fmt.Sprintf("[`%s`](#%[1]s)", cmd.Name()), prose(cmd.Short)})
	}
	m.table([]string{"Command", "What it does"}, index)

	for _, cmd := range root.Commands() {
		describeCommand(m, cmd)
	}

	// Only their names are given, because some of their defaults depend on the user's home folder.
	var shared []string
	root.PersistentFlags().VisitAll(func(flag *pflag.Flag) { shared = append(shared, "--"+flag.Name) })
	m.blockf("## Connection flags")
	m.blockf("Every command takes these, and they mean the same as in kubectl:")
	m.blockf("%s.", code(shared...))
	return nil
}

func describeCommand(m *markdown, cmd *cobra.Command) {
	m.blockf("## %s", cmd.Name())
	m.blockf("```text\n%s\n```", cmd.UseLine())
	m.blockf("%s", prose(cmp.Or(cmd.Long, cmd.Short+".")))
	m.blockf("```sh\n%s\n```", strings.ReplaceAll(strings.TrimSpace(cmd.Example), "\n  ", "\n"))

	var rows [][]string
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		names := code("--" + flag.Name)
		if flag.Shorthand != "" {
			names = code("-"+flag.Shorthand, "--"+flag.Name)
		}
		value := flag.DefValue
		if slices.Contains([]string{"false", "0", "[]"}, value) {
			value = ""
		}
		kind, usage := pflag.UnquoteUsage(flag)
		rows = append(rows, []string{names, cmp.Or(kind, "bool"), code(value), prose(usage)})
	})
	m.table(flagsHeader, rows)
}
