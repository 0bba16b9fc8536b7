package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/signet-k8s/signet/internal/plugin/status"
)

func (p *plugin) statusCommand() *cobra.Command {
	var output format
	var watch bool
	cmd := &cobra.Command{
		Use:   "status [RING]",
		Short: "Show a Ring's members, their shares and loads, and what is waiting",
		Long: `Show each member of a Ring, with its partitions, objects, revision, Pod, load, pool and weight.
Then show the busiest partitions and their keys, the handovers under way and who is holding them
up, and the objects that are waiting for a stamp. If no server is running, say so, and mark the
conditions as stale.

Objects are counted in all namespaces, unless -n is given.`,
		Example: `  # Every Ring
  kubectl signet status

  # Follow a rollout of the members of one
  kubectl signet status shop --watch`,
		Args:              argsBetween(0, 1, "status takes one Ring at most"),
		ValidArgsFunction: p.completeRings,
		RunE: func(cmd *cobra.Command, args []string) error {
			ring, err := ringArgument(args)
			if err != nil {
				return err
			}
			c, err := p.connect(cmd.Context())
			if err != nil {
				return err
			}
			reporter := &status.Reporter{Cluster: c, Ring: ring, Namespace: *p.config.Namespace}
			if watch {
				return reporter.Watch(cmd.Context(),
					func(report status.Report) error { return p.printWatchUpdate(output, report) },
					func(err error) { p.warnf("%v; trying again", err) })
			}
			report, err := reporter.Report(cmd.Context())
			if err != nil {
				return err
			}
			return p.print(output, report)
		},
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "Keep running, and show each change.")
	output.addFlag(cmd)
	p.addServerNamespaceFlag(cmd)
	return cmd
}

// printWatchUpdate replaces the previous report on a terminal, and elsewhere prints after it.
func (p *plugin) printWatchUpdate(output format, report status.Report) error {
	const clearScreen = "\x1b[H\x1b[2J"
	p.progress.Stop() // A later count may change nothing, and no report would then erase its line.
	switch now := time.Now().Format(time.TimeOnly); {
	case output == formatYAML:
		fmt.Fprintln(p.Out, "---")
	case output == formatJSON:
	case canRedraw(p.Out):
		fmt.Fprintf(p.Out, "%sLast change at %s. Ctrl-C stops watching.\n\n", clearScreen, now)
	default:
		fmt.Fprintln(p.Out, "---", now)
	}
	return p.print(output, report)
}
