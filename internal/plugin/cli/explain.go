package cli

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/internal/plugin/explain"
)

const wantObject = "name one object, as TYPE/NAME"

func (p *plugin) parseObject(cmd *cobra.Command, args []string) (typeName string, _ types.NamespacedName, _ error) {
	typeName, name, _ := strings.Cut(strings.Join(args, "/"), "/")
	if typeName == "" || name == "" || strings.Contains(name, "/") {
		return "", types.NamespacedName{}, usageError(cmd, errors.New(wantObject))
	}
	return typeName, types.NamespacedName{Namespace: p.namespace(), Name: name}, nil
}

func (p *plugin) explainCommand() *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:   "explain TYPE/NAME",
		Short: "Say who reconciles an object, or why nobody does",
		Long: `For each Ring, say whether an object is in scope and why, and give its key, partition,
holder, owner and dependents. Say what its deletion waits for, and what to do about any problem.
For an object that is left out, say what to add to the Ring.

The exit status is 0 if it has a live holder in every Ring that covers it, 2 if it lacks
one, 3 if no Ring covers it, and 1 on an error.`,
		Example: `  # Who reconciles this Deployment, and what depends on it?
  kubectl signet explain deployment/storefront -n shop

  # The same for a script
  kubectl signet explain cm storefront-config -n shop -o json`,
		Args:              argsBetween(1, 2, wantObject),
		ValidArgsFunction: p.completeObjects,
		RunE: func(cmd *cobra.Command, args []string) error {
			typeName, key, err := p.parseObject(cmd, args)
			if err != nil {
				return err
			}
			c, err := p.connect(cmd.Context())
			if err != nil {
				return err
			}
			report, err := explain.Object(cmd.Context(), c, typeName, key)
			if err != nil {
				return err
			}
			switch err := p.print(output, report); {
			case err != nil:
				return err
			case slices.ContainsFunc(report.Rings, func(ring explain.Ring) bool { return ring.InScope && !ring.Held }):
				return exitNoHolder
			case !slices.ContainsFunc(report.Rings, func(ring explain.Ring) bool { return ring.InScope }):
				return exitInNoRing
			default:
				return nil
			}
		},
	}
	output.addFlag(cmd)
	p.addServerNamespaceFlag(cmd)
	return cmd
}
