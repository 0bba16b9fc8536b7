package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/plugin/manifest"
	"github.com/signet-k8s/signet/internal/plugin/scan"
	"github.com/signet-k8s/signet/internal/stamp"
)

// DefaultMembers is how many members are assumed for a Ring that has none.
const DefaultMembers = 3

// World is what a Ring would be applied to.
type World struct {
	source          scan.Source
	resolve         stamp.Resolver
	rings           []v1alpha1.Ring
	serverNamespace string
	// liveShards finds the shards of a leaseSelector; nil with no cluster.
	liveShards func(context.Context, *v1alpha1.Ring) ([]string, error)
	// caveats returns where the plan just made could differ from what would happen.
	caveats func(*stamp.Rules) []string
}

// InCluster returns a cluster's objects, in one namespace or in all if that is empty.
func InCluster(ctx context.Context, c *cluster.Cluster, namespace string) (*World, error) {
	rings, err := c.Rings(ctx)
	if err != nil && !errors.Is(err, cluster.ErrNoCRD) {
		return nil, err
	}
	return &World{
		source: c.Source(namespace), resolve: c.Catalog.Resolve, rings: rings,
		serverNamespace: c.ServerNamespace(), liveShards: c.LiveShards,
		caveats: func(*stamp.Rules) []string {
			if namespace == "" {
				return nil
			}
			return []string{"Only namespace " + namespace + " was read. The Ring applies to every namespace that it selects."}
		},
	}, nil
}

// InFiles returns the objects in manifests. Those beside them are read only for their CRDs.
func InFiles(documents, beside []manifest.Document, namespace, serverNamespace string) (*World, error) {
	catalog, err := manifest.NewCatalog(slices.Concat(documents, beside))
	if err != nil {
		return nil, err
	}
	objects := manifest.NewObjects(documents, catalog, namespace)
	rings, err := objects.Rings()
	return &World{
		source: objects, resolve: catalog.Assume, rings: rings, serverNamespace: serverNamespace,
		caveats: func(rules *stamp.Rules) []string {
			return append(objects.TakeWarnings(), catalog.Assumptions(rules.Resources)...)
		},
	}, err
}

// Plan previews each Ring. If members is not zero, the balance is among that many.
func (w *World) Plan(ctx context.Context, rings []manifest.Ring, members int) (report Report, err error) {
	for _, ring := range rings {
		plan, err := w.plan(ctx, ring, members)
		if err != nil {
			return Report{}, err
		}
		report.Rings = append(report.Rings, plan)
	}
	return report, nil
}

func (w *World) plan(ctx context.Context, file manifest.Ring, memberCount int) (Ring, error) {
	var current *v1alpha1.Ring
	if at := slices.IndexFunc(w.rings, func(ring v1alpha1.Ring) bool { return ring.Name == file.Name }); at >= 0 {
		if current = &w.rings[at]; current.DeletionTimestamp != nil {
			return Ring{}, fmt.Errorf("the Ring %s is being deleted. Wait for that, or finish it with kubectl signet cleanup %[1]s", file.Name)
		}
	}
	ring, err := file.Over(ctx, current)
	if err != nil {
		return Ring{}, err
	}
	rules, problems := stamp.Compile(ring, w.serverNamespace, w.resolve)
	if conflict := stamp.LabelConflict(ring, w.rings); conflict != nil {
		problems = append(problems, conflict)
	}
	if len(problems) > 0 {
		return Ring{}, file.Refuse(problems)
	}
	// The Rings that follow in the files have to fit in with it.
	if current == nil {
		w.rings = append(w.rings, *ring)
	} else {
		*current = *ring
	}
	members, err := w.members(ctx, ring, memberCount)
	if err != nil {
		return Ring{}, err
	}
	plan, err := tallyUp(ctx, rules, members, w.source)
	plan.Exists, plan.Warnings = current != nil, w.caveats(rules)
	return plan, err
}

// members are those to share the partitions among.
type members struct {
	names   []string
	assumed bool
}

func (w *World) members(ctx context.Context, ring *v1alpha1.Ring, count int) (m members, err error) {
	switch spec := ring.Spec.Members; {
	case count > 0 && len(spec.Names) > 0:
		return m, fmt.Errorf("--members does not apply to Ring %s: edit its members.names instead", ring.Name)
	case count > 0:
	case len(spec.Names) > 0:
		m.names = spec.Names
	case spec.LeaseSelector != nil && w.liveShards != nil:
		m.names, err = w.liveShards(ctx, ring)
	default:
		for _, member := range ring.Status.Members {
			m.names = append(m.names, member.Name)
		}
	}
	if m.assumed = len(m.names) == 0; m.assumed {
		count = cmp.Or(count, DefaultMembers)
		for i := range count {
			m.names = append(m.names, fmt.Sprintf("member-%0*d", len(fmt.Sprint(count)), i+1))
		}
	}
	return m, err
}
