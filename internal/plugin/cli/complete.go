package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/plugin/lineage"
	"github.com/signet-k8s/signet/internal/stamp"
)

// completionTimeout keeps an unreachable cluster from freezing the shell.
const completionTimeout = 10 * time.Second

var completeManifests = cobra.FixedCompletions([]string{"yaml", "yml", "json"}, cobra.ShellCompDirectiveFilterFileExt)

func completeFlag(cmd *cobra.Command, name string, complete cobra.CompletionFunc) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, complete)) // Registering fails only if the flag is not defined.
}

func withPrefix(typed string, candidates []string) ([]string, cobra.ShellCompDirective) {
	candidates = slices.DeleteFunc(candidates, func(candidate string) bool { return !strings.HasPrefix(candidate, typed) })
	slices.Sort(candidates)
	return slices.Compact(candidates), cobra.ShellCompDirectiveNoFileComp
}

// queryCluster returns completions from the cluster. It drops errors, because a shell cannot show them.
func (p *plugin) queryCluster(cmd *cobra.Command, find func(context.Context, *cluster.Cluster) []string) []string {
	p.progress.Stop() // The terminal's line has the command that is being typed.
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	c, err := p.connect(ctx)
	if err != nil {
		return nil
	}
	return find(ctx, c)
}

func (p *plugin) objectNames(cmd *cobra.Command, typeName, prefix string) []string {
	return p.queryCluster(cmd, func(ctx context.Context, c *cluster.Cluster) (names []string) {
		if mapping, ok := c.Catalog.Find(typeName); ok {
			_ = c.Source(p.namespace()).Each(ctx, &stamp.Resource{Mapping: mapping}, func(obj *stamp.Object) error {
				names = append(names, prefix+obj.Name)
				return nil
			})
		}
		return names
	})
}

func (p *plugin) completeContexts(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	raw, _ := p.config.ToRawKubeConfigLoader().RawConfig() // An unreadable kubeconfig gives no completions.
	return withPrefix(typed, slices.Collect(maps.Keys(raw.Contexts)))
}

func (p *plugin) completeNamespaces(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return withPrefix(typed, p.objectNames(cmd, "namespaces", ""))
}

func (p *plugin) completeRings(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return withPrefix(typed, nil)
	}
	return withPrefix(typed, p.objectNames(cmd, "rings.signet.dev", ""))
}

func (p *plugin) completeRoots(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return withPrefix(typed, nil)
	}
	return withPrefix(typed, p.queryCluster(cmd, func(_ context.Context, c *cluster.Cluster) (types []string) {
		for _, mapping := range c.Catalog.Stampable() {
			if name := mapping.GroupResource(); !lineage.Refused(name) {
				types = append(types, name.String())
			}
		}
		return types
	}))
}

func (p *plugin) completeObjects(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	switch typeName, _, hasType := strings.Cut(typed, "/"); {
	case len(args) == 1 && !strings.Contains(args[0], "/"):
		return withPrefix(typed, p.objectNames(cmd, args[0], ""))
	case len(args) > 0:
		return withPrefix(typed, nil)
	case hasType:
		return withPrefix(typed, p.objectNames(cmd, typeName, typeName+"/"))
	}
	candidates, directive := withPrefix(typed,
		p.queryCluster(cmd, func(_ context.Context, c *cluster.Cluster) (types []string) {
			for _, mapping := range c.Catalog.Stampable() {
				types = append(types, mapping.GroupResource().String()+"/")
			}
			return types
		}))
	return candidates, directive | cobra.ShellCompDirectiveNoSpace
}
