package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/plugin/quarantine"
)

func (p *plugin) quarantineCommand() *cobra.Command {
	req := &quarantine.Request{Working: p.progress.Working}
	cmd := p.withQuarantineRequest(req, quarantine.Hold, &cobra.Command{
		Use:   "quarantine TYPE/NAME",
		Short: "Keep every member off an object",
		Long: `Label an object so that nobody reconciles it, and wait until its holder has let go. A reconcile
that is running is cancelled after the member's grace period. The object can still be edited.
The quarantine lasts until kubectl signet release, or until the object is deleted.`,
		Example: "  kubectl signet quarantine helmrelease/shop -n team-a",
		Args:    argsBetween(1, 2, wantObject),
	})
	cmd.Flags().DurationVar(&req.Timeout, "timeout", time.Minute,
		"How long to wait for the holder to let go. 0 does not wait.")
	return cmd
}

func (p *plugin) releaseCommand() *cobra.Command {
	req := &quarantine.Request{}
	cmd := p.withQuarantineRequest(req, quarantine.Release, &cobra.Command{
		Use:   "release (TYPE/NAME | --partition NUMBER)",
		Short: "End the quarantine of an object or a partition",
		Long: `Give an object or a partition another try. If it crashes its holder again, it goes back into
quarantine.`,
		Example: `  kubectl signet release helmrelease/shop -n team-a
  kubectl signet release --ring flux --partition 17`,
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("partition") == (len(args) > 0) {
				return usageError(cmd, errors.New(wantObject+", or give --partition"))
			}
			return nil
		},
	})
	cmd.Flags().IntVar(&req.Partition, "partition", 0, "The partition to release, in place of an object.")
	return cmd
}

func (p *plugin) withQuarantineRequest(
	req *quarantine.Request, run func(context.Context, *cluster.Cluster, quarantine.Request) (quarantine.Report, error),
	cmd *cobra.Command,
) *cobra.Command {
	var output format
	cmd.ValidArgsFunction = p.completeObjects
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if req.Timeout < 0 {
			return usageError(cmd, errors.New("--timeout must not be negative"))
		}
		if len(args) > 0 {
			req.Type, req.Object, err = p.parseObject(cmd, args)
		}
		if err != nil {
			return err
		}
		c, err := p.connect(cmd.Context())
		if err != nil {
			return err
		}
		report, err := run(cmd.Context(), c, *req)
		if err != nil {
			return err
		}
		return p.print(output, report)
	}
	p.addRingFlag(cmd, &req.Ring, "The Ring to change. The default is every Ring that has the object.")
	output.addFlag(cmd)
	return cmd
}
