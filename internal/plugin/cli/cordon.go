package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/plugin/cordon"
)

func (p *plugin) cordonCommand() *cobra.Command {
	req := &cordon.Request{Cordon: true}
	cmd := p.withCordonRequest(req, &cobra.Command{
		Use:   "cordon MEMBER",
		Short: "Take a member's share away, and leave its process running",
		Long: `Hand a member's partitions to the others, as if it had left, and give it no more. MEMBER is
its name in kubectl signet status, or its Pod's. The cordon lasts for as long as a Pod has that name.`,
		Example: `  # Look into a replica while the others do its work
  kubectl signet cordon shop-controller-6d5f7b8c9-x2k8p`,
	})
	cmd.Flags().BoolVar(&req.Force, "force", false, "Cordon it even if no other member could take its share.")
	return cmd
}

func (p *plugin) uncordonCommand() *cobra.Command {
	return p.withCordonRequest(&cordon.Request{}, &cobra.Command{
		Use:     "uncordon MEMBER",
		Short:   "Give a cordoned member a share again",
		Example: "  kubectl signet uncordon shop-controller-6d5f7b8c9-x2k8p",
	})
}

func (p *plugin) withCordonRequest(req *cordon.Request, cmd *cobra.Command) *cobra.Command {
	var output format
	cmd.Args, cmd.ValidArgsFunction = argsBetween(1, 1, "name one member, or its Pod"), p.completeMembers
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		req.Name = args[0]
		if req.Name == "" {
			return usageError(cmd, errors.New("the member's name is empty"))
		}
		c, err := p.connect(cmd.Context())
		if err != nil {
			return err
		}
		report, err := cordon.Run(cmd.Context(), c, *req)
		if err != nil {
			return err
		}
		return p.print(output, report)
	}
	p.addRingFlag(cmd, &req.Ring, "The Ring to change. The default is every Ring that has the member.")
	output.addFlag(cmd)
	p.addServerNamespaceFlag(cmd)
	return cmd
}

func (p *plugin) addRingFlag(cmd *cobra.Command, ring *string, usage string) {
	cmd.Flags().StringVar(ring, "ring", "", usage)
	completeFlag(cmd, "ring", func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return p.completeRings(cmd, nil, typed)
	})
}

func (p *plugin) completeMembers(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return withPrefix(typed, p.queryCluster(cmd, func(ctx context.Context, c *cluster.Cluster) (names []string) {
		rings, _ := c.Rings(ctx)
		for _, ring := range rings {
			for _, member := range ring.Status.Members {
				names = append(names, member.Name)
			}
		}
		return names
	}))
}
