package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/signet-k8s/signet/internal/plugin/suggest"
)

const wantResource = "name one resource type, such as deployments"

func (p *plugin) suggestCommand() *cobra.Command {
	var o suggest.Options
	var output format
	cmd := &cobra.Command{
		Use:   "suggest RESOURCE",
		Short: "Draft a Ring from what a resource's objects own",
		Long: `Print a Ring of type Leases whose root is RESOURCE, with every resource that its objects own,
at any depth, by the cluster's ownerReferences. Dependents are optional unless a controller
reconciles them.

It writes nothing, reads only metadata, and needs neither the Signet server nor its CRD. It reads
all namespaces, unless -n is given. A resource that it cannot list is named on standard error.`,
		Example: `  # Draft a Ring for an operator's resource
  kubectl signet suggest rabbitmqclusters --members-namespace rabbitmq-system > ring.yaml

  # See what the draft would do
  kubectl signet suggest deploy -n shop --name shop | kubectl signet plan -f -`,
		Args:              argsBetween(1, 1, wantResource),
		ValidArgsFunction: p.completeRoots,
		RunE: func(cmd *cobra.Command, args []string) error {
			o.Root, o.Namespace = args[0], *p.config.Namespace
			o.MembersNamespace = cmp.Or(o.MembersNamespace, p.namespace())
			if err := validateSuggest(o); err != nil {
				return usageError(cmd, err)
			}
			return p.suggest(cmd, o, output)
		},
	}
	cmd.Flags().StringVar(&o.Name, "name", "", "The Ring's name. The default is the resource's plural.")
	completeFlag(cmd, "name", cobra.NoFileCompletions)
	cmd.Flags().StringVar(&o.MembersNamespace, "members-namespace", "",
		"The namespace of the controller's Leases. The default is that of -n, or of the context.")
	completeFlag(cmd, "members-namespace", p.completeNamespaces)
	output.addFlag(cmd)
	p.addServerNamespaceFlag(cmd)
	return cmd
}

func validateSuggest(o suggest.Options) error {
	const rule = "which has at most 63 lower-case letters, digits and hyphens"
	switch {
	case o.Root == "" || strings.ContainsAny(o.Root, "/,"):
		return errors.New(wantResource)
	case o.Name != "" && len(validation.IsDNS1123Label(o.Name)) > 0:
		return fmt.Errorf("%q cannot be a Ring's name, %s", o.Name, rule)
	case len(validation.IsDNS1123Label(o.MembersNamespace)) > 0:
		return fmt.Errorf("%q cannot be a namespace's name, %s", o.MembersNamespace, rule)
	default:
		return nil
	}
}

func (p *plugin) suggest(cmd *cobra.Command, o suggest.Options, output format) error {
	c, err := p.connect(cmd.Context())
	if err != nil {
		return err
	}
	draft, err := suggest.Ring(cmd.Context(), c, o)
	if err != nil {
		return err
	}
	for _, warning := range draft.Warnings {
		p.warnf("%s", warning)
	}
	if output == formatJSON {
		return p.write(draft.JSON())
	}
	return p.write(draft.YAML(), nil)
}
