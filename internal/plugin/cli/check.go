package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/signet-k8s/signet/internal/plugin/check"
)

func (p *plugin) checkCommand() *cobra.Command {
	var output format
	var wait time.Duration
	cmd := &cobra.Command{
		Use:   "check [RING]",
		Short: "Say whether all is well, and what to do if not",
		Long: `Check the installation, the webhook's reachability, the server's rights, the members and the
objects, and give the next step for each problem. Nothing is written.

Objects are searched in all namespaces, unless -n is given.

The exit status is 0 if all is well, or there are only warnings. It is 1 if there is a problem,
or if a check could not be made, as when you may not read something.`,
		Example: `  # After an install, or in an incident
  kubectl signet check

  # In a pipeline, give a Ring and its controller two minutes to start
  kubectl signet check shop --wait=2m

  # How things stand now, for a script
  kubectl signet check --wait=0 -o json`,
		Args:              argsBetween(0, 1, "check takes one Ring at most"),
		ValidArgsFunction: p.completeRings,
		RunE: func(cmd *cobra.Command, args []string) error {
			ring, err := ringArgument(args)
			if err != nil {
				return err
			}
			if wait < 0 {
				return usageError(cmd, errors.New("--wait must not be negative"))
			}
			c, err := p.connect(cmd.Context())
			if err != nil {
				return err
			}
			checker := &check.Checker{
				Cluster: c, Ring: ring, Namespace: *p.config.Namespace, Wait: wait, Working: p.progress.Working,
			}
			report, err := checker.Run(cmd.Context())
			if err != nil {
				return err
			}
			if err := p.print(output, report); err != nil || report.Healthy {
				return err
			}
			return exitFailed
		},
	}
	cmd.Flags().DurationVar(&wait, "wait", 10*time.Second, "How long to wait for a problem to clear before reporting it.")
	completeFlag(cmd, "wait", cobra.NoFileCompletions)
	output.addFlag(cmd)
	p.addServerNamespaceFlag(cmd)
	return cmd
}
