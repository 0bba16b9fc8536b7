package explain

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/plugin/lineage"
	"github.com/signet-k8s/signet/internal/plugin/scan"
	"github.com/signet-k8s/signet/internal/ring/advice"
	"github.com/signet-k8s/signet/internal/stamp"
)

// ownerReader reads owners of any kind. It reads each once, however many Rings ask.
type ownerReader struct {
	cluster *cluster.Cluster
	// byUID has nil for an owner that does not exist.
	byUID map[types.UID]*stamp.Object
}

func (r *ownerReader) read(ctx context.Context, namespace string, ref metav1.OwnerReference) (*stamp.Object, error) {
	if owner, known := r.byUID[ref.UID]; known {
		return owner, nil
	}
	res := lineage.ResourceOf(r.cluster.Catalog, lineage.KindOf(ref))
	if res == nil || (res.Namespaced && namespace == "") {
		return nil, nil
	}
	owner, err := r.cluster.Objects.Get(ctx, res.ID(namespace, ref.Name))
	if err != nil {
		return nil, err
	}
	if owner != nil && owner.UID != ref.UID {
		owner = nil
	}
	r.byUID[ref.UID] = owner
	return owner, nil
}

// adviseByLineage says what links an object to its nearest stamped owner. It returns nothing if there is none.
func (e *explainer) adviseByLineage(ctx context.Context, obj *stamp.Object) string {
	var unread error
	owners := func(obj *stamp.Object) (found []*stamp.Object) {
		for _, ref := range lineage.References(obj) {
			owner, err := e.owners.read(ctx, obj.Namespace, ref)
			if err != nil {
				unread = err
			} else if owner != nil {
				found = append(found, owner)
			}
		}
		return found
	}
	line := lineage.Nearest(obj, owners, func(owner *stamp.Object) bool {
		_, stamped := e.rules.PlaceOf(owner.Labels)
		return stamped
	})
	if line == nil {
		if unread != nil {
			e.problemf("Ask for the right to get its owners, or run this again.",
				"Cannot tell whether a stamped object owns it: %v", unread)
		}
		return ""
	}
	var resources []schema.GroupResource
	for _, link := range line {
		resources = append(resources, link.Resource.GroupResource())
	}
	return fmt.Sprintf("%s (it is below %s, which is stamped)", lineage.Advise(&e.rules.Ring.Spec, resources),
		scan.Name(line[0]))
}

// advise says how to bring in an object of one of the Ring's resources. The cause lies with the topmost of the owners
// that it follows, or with the object itself if it follows none.
func (e *explainer) advise(ctx context.Context) string {
	step := e.adviseTop(ctx)
	if e.top.UID == e.obj.UID {
		return step
	}
	return fmt.Sprintf("%s is the one that is left out: %s", scan.Name(e.top), step)
}

// adviseForLaunchers returns a clause to add for a dependent with no owner, which a launcher hides by default.
func (e *explainer) adviseForLaunchers(ctx context.Context, goal stamp.Goal) string {
	listed := e.rules.Ring.Spec.Resource(e.obj.Resource.GroupResource())
	if !goal.Unowned(e.obj) || listed == nil || listed.WhenUnowned == v1alpha1.UnownedShare {
		return ""
	}
	members, _ := e.cluster.Members(ctx, e.rules.Ring) // The rest of the advice holds without them.
	if !cluster.HasLaunchers(members) {
		return ""
	}
	return ". But the launcher hides it: if the controller uses it for another object, set whenUnowned: Share instead"
}

func (e *explainer) adviseTop(ctx context.Context) string {
	spec, res := &e.rules.Ring.Spec, e.top.Resource
	if res.IsNamespace() && !e.rules.NamespaceInScope(e.top.Name, e.top.Labels) {
		return lineage.AdviseNamespace(e.rules.Rules, e.top.Name)
	}
	if res.CanBeRoot && spec.ObjectSelector != nil {
		return fmt.Sprintf("label it to match %s, or widen objectSelector", metav1.FormatLabelSelector(spec.ObjectSelector))
	}
	if step := e.adviseByLineage(ctx, e.top); step != "" {
		return step
	}
	asRoot := advice.ForUnowned(res.GroupResource())
	for _, ref := range lineage.References(e.top) {
		owner := lineage.ResourceOf(e.cluster.Catalog, lineage.KindOf(ref))
		if owner == nil || lineage.Refused(owner.GroupResource()) {
			continue
		}
		if step := advice.ForOwned(spec, res.GroupResource(), owner.GroupResource()); step != "" {
			return step + "; or " + asRoot
		}
	}
	return asRoot
}
