// Package advice says what to add to a Ring so that an object gets a partition. Members and the plugin give the same
// advice.
package advice

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// ForUnowned is for an object that has no owner at all, of a resource that the Ring lists with owners.
func ForUnowned(resource schema.GroupResource) string {
	return "set whenUnowned: Root on " + resource.String()
}

// ForOwned is for an object whose owner is of another resource, or of its own. It returns nothing if the Ring already
// says so, in which case the owner is the one that is left out.
func ForOwned(spec *v1alpha1.RingSpec, resource, owner schema.GroupResource) string {
	listed := spec.Resource(resource)
	var step string
	switch {
	case listed == nil:
		step = fmt.Sprintf("add {%s, owners: [{%s}]} to resources", fields(resource), fields(owner))
	case slices.ContainsFunc(listed.Owners, func(o v1alpha1.Owner) bool { return o.GroupResource() == owner }):
		return ""
	default:
		step = fmt.Sprintf("add {%s} to the owners of %s", fields(owner), resource)
	}
	if owner != resource && spec.Resource(owner) == nil {
		step += fmt.Sprintf(", and list %s in resources with owners of their own", owner)
	}
	return step
}

// fields names a resource as a Ring does.
func fields(name schema.GroupResource) string {
	if name.Group == "" {
		return "resource: " + name.Resource
	}
	return "group: " + name.Group + ", resource: " + name.Resource
}

// ForLineage is for an object whose owner, at any depth, has a partition. The lineage has the resource of that owner
// first, then those of the owners in between, and the object's last. It returns nothing if the Ring has every link.
func ForLineage(spec *v1alpha1.RingSpec, lineage []schema.GroupResource) string {
	// Each step is worked out for the Ring as the steps before it leave it.
	spec = spec.DeepCopy()
	var steps []string
	for i := 1; i < len(lineage); i++ {
		owner, resource := lineage[i-1], lineage[i]
		step := ForOwned(spec, resource, owner)
		if step == "" {
			continue
		}
		steps = append(steps, step)
		if spec.Resource(resource) == nil {
			spec.Resources = append(spec.Resources, v1alpha1.Resource{Group: resource.Group, Resource: resource.Resource})
		}
		listed := spec.Resource(resource)
		listed.Owners = append(listed.Owners, v1alpha1.Owner{Group: owner.Group, Resource: owner.Resource})
	}
	return strings.Join(steps, "; ")
}
