package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/plugin/manifest"
	"github.com/signet-k8s/signet/internal/plugin/plan"
	"github.com/signet-k8s/signet/internal/text"
)

type planOptions struct {
	files   manifestFlags
	objects []string
	members int
	output  format
}

func (p *plugin) planCommand() *cobra.Command {
	var o planOptions
	cmd := &cobra.Command{
		Use:   "plan (-f FILE | -k DIR)",
		Short: "Preview what a new or edited Ring would do, writing nothing",
		Long: `Check a Ring, and count the objects that would gain a stamp, an owner or a finalizer, move, or
lose their stamps. Show the resulting balance, the heaviest keys, and where an expression fails.
For a change of placement, show the keys that get pinned, the pools, and each share before and after.

It writes nothing, and needs neither the Signet server nor its CRD. It reads all namespaces,
unless -n is given. With --objects it needs no cluster, and -n is then the namespace of the
objects that name none.`,
		Example: `  # What would this Ring do to the cluster?
  kubectl signet plan -f ring.yaml

  # How evenly would five replicas share the work?
  kubectl signet plan -f ring.yaml --members 5

  # With no cluster
  helm template ./chart | kubectl signet plan -f ring.yaml --objects - -n shop

  # With no cluster, on what kubectl apply -k would apply
  kubectl signet plan -f ring.yaml -k overlays/prod`,
		Args:              argsBetween(0, 0, "plan takes no arguments; give files with -f and --objects"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return p.plan(cmd, &o) },
	}
	o.files.addFlags(
		cmd, "A folder to build with kustomize. Without -f the Ring is read from it, and with -f the objects are.",
	)
	cmd.Flags().StringSliceVar(&o.objects, "objects", nil,
		"A file, folder or URL of manifests to use in place of a cluster, or - for standard input. May be repeated.")
	completeFlag(cmd, "objects", completeManifests)
	cmd.Flags().IntVar(&o.members, "members", 0,
		fmt.Sprintf("Show the balance among this many members. The default is the Ring's own, or else %d.",
			plan.DefaultMembers))
	o.output.addFlag(cmd)
	p.addServerNamespaceFlag(cmd)
	return cmd
}

func (p *plugin) plan(cmd *cobra.Command, o *planOptions) error {
	if cmd.Flags().Changed("members") && (o.members < 1 || o.members > v1alpha1.MaxMembers) {
		return usageError(cmd, fmt.Errorf("--members must be 1 to %d", v1alpha1.MaxMembers))
	}
	// If an empty --objects were ignored, an unset shell variable would make plan read the cluster instead.
	if cmd.Flags().Changed("objects") && len(o.objects) == 0 {
		return usageError(cmd, errors.New("--objects needs a file"))
	}
	if len(o.files.paths) > 0 && o.files.Kustomize != "" {
		o.objects = append(o.objects, o.files.Kustomize)
	}
	report, err := p.makePlan(cmd, o)
	if err != nil {
		return err
	}
	return p.print(o.output, report)
}

func (p *plugin) makePlan(cmd *cobra.Command, o *planOptions) (plan.Report, error) {
	rings, documents, err := o.files.read(cmd)
	if err != nil {
		return plan.Report{}, err
	}
	planner, err := p.newPlanner(cmd, o, documents)
	if err != nil {
		return plan.Report{}, err
	}
	return planner.Plan(cmd.Context(), rings, o.members)
}

func (p *plugin) newPlanner(
	cmd *cobra.Command, o *planOptions, ringDocuments []manifest.Document,
) (*plan.Planner, error) {
	if len(o.objects) == 0 {
		c, err := p.connect(cmd.Context())
		if err != nil {
			return nil, err
		}
		return plan.ForCluster(cmd.Context(), c, *p.config.Namespace)
	}
	o.files.OnDocument = func(source string) { p.progress.Working("Reading %s", source) }
	objects, err := o.files.Read(o.objects)
	if err != nil {
		return nil, err
	}
	if len(objects) == 0 {
		return nil, fmt.Errorf("there is no object in %s", strings.Join(o.objects, ", "))
	}
	p.progress.Working("Planning for %s", text.Count(len(objects), "object"))
	return plan.ForFiles(objects, ringDocuments, p.namespace(), cmp.Or(p.serverNamespace, cluster.DefaultServerNamespace))
}
