// Package plan previews what a Ring would do to a set of objects.
package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/membership"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/plugin/manifest"
	"github.com/signet-k8s/signet/internal/plugin/scan"
	"github.com/signet-k8s/signet/internal/stamp"
)

// DefaultMembers is how many members are assumed for a Ring that has none.
const DefaultMembers = 3

// Planner previews Rings against the objects of a cluster or of manifests.
type Planner struct {
	source          scan.Source
	resolve         stamp.Resolver
	rings           []v1alpha1.Ring
	serverNamespace string
	// liveShards finds the shards that a leaseSelector matches. It is nil if there is no cluster.
	liveShards func(context.Context, *v1alpha1.Ring) ([]string, error)
	// warnings says where the plan just made could differ from what would happen.
	warnings func(*stamp.Rules) []string
}

// ForCluster returns a Planner for a cluster's objects, in one namespace or in all if that is empty.
func ForCluster(ctx context.Context, c *cluster.Cluster, namespace string) (*Planner, error) {
	rings, err := c.Rings(ctx)
	if err != nil && !errors.Is(err, cluster.ErrNoCRD) {
		return nil, err
	}
	return &Planner{
		source: c.Source(namespace), resolve: c.Catalog.Resolve, rings: rings,
		serverNamespace: c.ServerNamespace(), liveShards: c.LiveShards,
		warnings: func(*stamp.Rules) []string {
			if namespace == "" {
				return nil
			}
			return []string{"Only namespace " + namespace + " was read. The Ring applies to every namespace that it selects."}
		},
	}, nil
}

// ForFiles returns a Planner for the objects in documents. Of crdDocuments, it uses only the CRDs.
func ForFiles(documents, crdDocuments []manifest.Document, namespace, serverNamespace string) (*Planner, error) {
	catalog, err := manifest.NewCatalog(slices.Concat(documents, crdDocuments))
	if err != nil {
		return nil, err
	}
	objects := manifest.NewObjects(documents, catalog, namespace)
	rings, err := objects.Rings()
	return &Planner{
		source: objects, resolve: catalog.Assume, rings: rings, serverNamespace: serverNamespace,
		warnings: func(rules *stamp.Rules) []string {
			return append(objects.TakeWarnings(), catalog.Assumptions(rules.Resources)...)
		},
	}, err
}

// Plan previews each Ring. If members is not zero, the balance is among that many.
func (p *Planner) Plan(ctx context.Context, rings []manifest.Ring, members int) (report Report, err error) {
	for _, ring := range rings {
		plan, err := p.plan(ctx, ring, members)
		if err != nil {
			return Report{}, err
		}
		report.Rings = append(report.Rings, plan)
	}
	return report, nil
}

func (p *Planner) plan(ctx context.Context, file manifest.Ring, memberCount int) (Ring, error) {
	var current *v1alpha1.Ring
	if at := slices.IndexFunc(p.rings, func(ring v1alpha1.Ring) bool { return ring.Name == file.Name }); at >= 0 {
		if current = &p.rings[at]; current.DeletionTimestamp != nil {
			return Ring{}, fmt.Errorf("the Ring %s is being deleted. Wait for that, or finish it with kubectl signet cleanup %[1]s", file.Name)
		}
	}
	ring, err := file.Over(ctx, current)
	if err != nil {
		return Ring{}, err
	}
	rules, problems := stamp.Compile(ring, p.serverNamespace, p.resolve)
	if conflict := stamp.LabelConflict(ring, p.rings); conflict != nil {
		problems = append(problems, conflict)
	}
	if len(problems) > 0 {
		return Ring{}, file.Refuse(problems)
	}
	// Later Rings in the files are checked for conflicts against this version of the Ring.
	if current == nil {
		p.rings = append(p.rings, *ring)
	} else {
		*current = *ring
	}
	members, err := p.memberNames(ctx, ring, memberCount)
	if err != nil {
		return Ring{}, err
	}
	assumed := len(members) == 0
	if assumed {
		count := cmp.Or(memberCount, DefaultMembers)
		for i := range count {
			members = append(members, fmt.Sprintf("member-%0*d", len(fmt.Sprint(count)), i+1))
		}
	}
	plan, err := countChanges(ctx, rules, members, assumed, p.source)
	plan.Exists, plan.Warnings = current != nil, p.warnings(rules)
	return plan, err
}

// memberNames returns the members that a Ring has or lists. It returns none if the user gave a count instead.
func (p *Planner) memberNames(ctx context.Context, ring *v1alpha1.Ring, count int) (names []string, err error) {
	switch listed := membership.Of(ring).Names; {
	case count > 0 && len(listed) > 0:
		return nil, fmt.Errorf("--members does not apply to Ring %s: edit its members.names instead", ring.Name)
	case count > 0 || len(listed) > 0:
		return listed, nil
	case ring.Spec.Members.LeaseSelector != nil && p.liveShards != nil:
		return p.liveShards(ctx, ring)
	}
	for _, member := range ring.Status.Members {
		names = append(names, member.Name)
	}
	return names, nil
}
