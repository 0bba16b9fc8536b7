// Package plan previews what a Ring would do to a set of objects.
package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/plugin/manifest"
	"github.com/signet-k8s/signet/internal/plugin/scan"
	"github.com/signet-k8s/signet/internal/ring/discover"
	"github.com/signet-k8s/signet/internal/ring/membership"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/internal/table"
)

// DefaultMembers is how many members are assumed for a Ring that has none.
const DefaultMembers = 3

// Planner previews Rings against the objects of a cluster or of manifests.
type Planner struct {
	source          scan.Source
	resolve         stamp.Resolver
	catalog         *discover.Catalog
	rings           []v1alpha1.Ring
	serverNamespace string
	// objects is nil if there is no cluster.
	objects *objects.Client
	// liveShards finds the shards that a leaseSelector matches. It is nil if there is no cluster.
	liveShards func(context.Context, *v1alpha1.Ring) ([]string, error)
	// readMembers returns the members even if it fails to read their Leases. It is nil if there is no cluster.
	readMembers func(context.Context, *v1alpha1.Ring) ([]cluster.Member, error)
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
		source: c.Source(namespace), resolve: c.Catalog.Resolve, catalog: c.Catalog, rings: rings, objects: c.Objects,
		serverNamespace: c.ServerNamespace(), liveShards: c.LiveShards, readMembers: c.Members,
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
		source: objects, resolve: catalog.Assume, catalog: catalog.Catalog, rings: rings, serverNamespace: serverNamespace,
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
		current = &p.rings[at]
		if current.DeletionTimestamp != nil {
			return Ring{}, fmt.Errorf(
				"the Ring %s is being deleted. Wait for that, or finish it with kubectl signet cleanup %[1]s", file.Name,
			)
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
	ch := change{before: current.DeepCopy(), rules: rules, objects: p.objects, catalog: p.catalog}
	// Later Rings in the files are checked for conflicts against this version of the Ring.
	if current == nil {
		p.rings = append(p.rings, *ring)
	} else {
		*current = *ring
	}
	var leasesErr error
	ch.membersBefore = cluster.Unread(ring, table.Read(&ring.Status).Rows)
	if p.readMembers != nil {
		ch.membersBefore, leasesErr = p.readMembers(ctx, ring)
	}
	ch.members, err = p.membersAfter(ctx, ring, ch.membersBefore, memberCount)
	if err != nil {
		return Ring{}, err
	}
	ch.assumed = len(ch.members) == 0
	if ch.assumed {
		ch.members = assumeMembers(ring, memberCount)
	}
	plan, err := ch.preview(ctx, p.source)
	plan.Warnings = append(p.warnings(rules), plan.Warnings...)
	if leasesErr != nil && ring.Spec.Placement != nil {
		plan.Warnings = append(plan.Warnings, fmt.Sprintf("The members' pools, weights and work are left out: %v", leasesErr))
	}
	return plan, err
}

// membersAfter returns the members that a Ring has or lists. It returns none if the user gave a count instead.
func (p *Planner) membersAfter(
	ctx context.Context, ring *v1alpha1.Ring, before []cluster.Member, count int,
) (_ []cluster.Member, err error) {
	names := membership.Of(ring).Names
	switch {
	case count > 0 && len(names) > 0:
		return nil, fmt.Errorf("--members does not apply to Ring %s: edit its members.names instead", ring.Name)
	case count > 0 || len(names) > 0:
	case ring.Spec.Members.LeaseSelector != nil && p.liveShards != nil:
		names, err = p.liveShards(ctx, ring)
	default:
		return before, nil
	}
	rows := make([]table.Row, len(names))
	for i, name := range names {
		rows[i].Name = name
	}
	return cluster.Unread(ring, rows), err
}
