// Package suggest drafts a Ring from the ownerReferences of a cluster's objects. It writes nothing.
package suggest

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/plugin/lineage"
	"github.com/signet-k8s/signet/internal/stamp"
)

// Options say what to draft.
type Options struct {
	// Root is a resource type in any spelling that kubectl takes.
	Root string
	// Name is the Ring's. The default is the root's plural.
	Name             string
	MembersNamespace string
	// Namespace limits the objects that are read, unless it is empty.
	Namespace string
}

// object is all that is kept of a root or an owned object. Nothing is kept of the others.
type object struct {
	resource *stamp.Resource
	uid      types.UID
}

// survey is who owns what.
type survey struct {
	root  *stamp.Resource
	roots []object
	// dependents is keyed by the owner's UID.
	dependents map[types.UID][]object
}

// Ring drafts a Ring. Owners do not record their dependents, so it lists the metadata of every resource, once each.
func Ring(ctx context.Context, c *cluster.Cluster, o Options) (*Draft, error) {
	root, err := findRoot(c, o.Root)
	if err != nil {
		return nil, err
	}
	d := newDraft(root.GroupResource(), o)
	s := &survey{root: root, dependents: map[types.UID][]object{}}
	rules, _ := c.Stamper(&v1alpha1.Ring{}) // Every Ring excludes the same namespaces.
	list := func(res *stamp.Resource) bool {
		err := c.Source(o.Namespace).Each(ctx, res, func(obj *stamp.Object) error {
			if !slices.Contains(rules.ExcludedNamespaces, namespaceOf(obj)) {
				s.add(obj)
			}
			return nil
		})
		if err != nil {
			d.warnf("The draft may lack %s, or what they own: %v", res.GroupResource(), err)
			d.incomplete = true
		}
		return err == nil
	}
	if list(root) && len(s.roots) == 0 {
		d.warnf(
			"There are no %s %s, so the draft lists nothing else. Create one, let its controller work, and run this again.",
			root.GroupResource(), d.where(),
		)
	}
	if len(s.roots) > 0 {
		for _, res := range possibleDependents(c.Catalog.Stampable(), root) {
			list(res)
		}
		for _, group := range c.Catalog.FailedGroups() {
			d.warnf("The draft may lack resources of API group %s, which is not answering.", group)
			d.incomplete = true
		}
	}
	d.follow(s)
	if _, err := c.RingOrAll(ctx, d.name); err == nil {
		d.warnf("Ring %s exists, and applying the draft would change it. --name gives the draft another name.", d.name)
	}
	return d, ctx.Err()
}

func findRoot(c *cluster.Cluster, typeName string) (*stamp.Resource, error) {
	mapping, err := c.FindType(typeName)
	if err != nil {
		return nil, err
	}
	name := mapping.GroupResource()
	if lineage.Refused(name) {
		return nil, fmt.Errorf("no Ring may list %s: a slow webhook on it could stop the cluster", name)
	}
	if _, err := c.Catalog.Resolve(name, ""); err != nil {
		return nil, fmt.Errorf("no Ring may list %s: %w", name, err)
	}
	return &stamp.Resource{Mapping: mapping}, nil
}

// possibleDependents leaves out cluster-scoped resources below a namespaced root, which cannot own them.
func possibleDependents(served []stamp.Mapping, root *stamp.Resource) (resources []*stamp.Resource) {
	for _, mapping := range served {
		name := mapping.GroupResource()
		if name != root.GroupResource() && !lineage.Refused(name) && (mapping.Namespaced || !root.Namespaced) {
			resources = append(resources, &stamp.Resource{Mapping: mapping})
		}
	}
	return resources
}

func namespaceOf(obj *stamp.Object) string {
	if obj.Resource.IsNamespace() {
		return obj.Name
	}
	return obj.Namespace
}

func (s *survey) add(obj *stamp.Object) {
	kept := object{obj.Resource, obj.UID}
	if obj.Resource == s.root {
		s.roots = append(s.roots, kept)
	}
	for _, ref := range obj.OwnerReferences {
		s.dependents[ref.UID] = append(s.dependents[ref.UID], kept)
	}
}

func (o object) name() schema.GroupResource { return o.resource.GroupResource() }
