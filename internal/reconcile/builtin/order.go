package builtin

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/internal/stamp"
)

// order is a deleted owner and the dependents that go with it. It decides which to delete next, without I/O.
type order struct {
	root       *relative
	dependents []*relative
	// owners are the relatives whose dependents go in this pass, the root among them.
	owners    map[types.UID]*relative
	finalizer string
}

type relative struct {
	*stamp.Object
	below []*relative
	// spared is set on one that is waited for but must not be deleted.
	spared bool
	// disown is set on a spared one that is waited for only until Signet has taken its reference off.
	disown bool
	// controller is the relative that would replace it for as long as that one lives.
	controller *relative
}

func newOrder(root *stamp.Object, finalizer string) *order {
	f := &order{root: &relative{Object: root}, finalizer: finalizer}
	f.owners = map[types.UID]*relative{root.UID: f.root}
	return f
}

// owner returns the relative that a reference points to as one of the Ring's owners, or nil.
func (f *order) owner(obj *stamp.Object, ref metav1.OwnerReference) *relative {
	if owner := f.owners[ref.UID]; owner != nil && obj.Resource.OwnerFor(ref) == owner.Resource {
		return owner
	}
	return nil
}

func (f *order) owns(obj *stamp.Object) bool {
	return slices.ContainsFunc(obj.OwnerReferences, func(ref metav1.OwnerReference) bool { return f.owner(obj, ref) != nil })
}

// givesUp reports whether an owner is one whose dependents go.
func (f *order) givesUp(owner types.UID) bool { return f.owners[owner] != nil }

// add takes in a dependent, after all of its owners.
func (f *order) add(obj *stamp.Object, spared bool) *relative {
	r := &relative{Object: obj, spared: spared}
	f.dependents = append(f.dependents, r)
	for _, ref := range obj.OwnerReferences {
		if owner := f.owner(obj, ref); owner != nil {
			owner.below = append(owner.below, r)
			if ref.Controller != nil && *ref.Controller && owner != f.root {
				r.controller = owner
			}
		}
	}
	// With one of these finalizers, it settles the fate of its own dependents once it is deleted. What a
	// foreground deletion waits for is followed, to see whether that in turn waits for the root.
	decidesItself := r.has(f.finalizer) || r.has(metav1.FinalizerOrphanDependents) || (r.has(metav1.FinalizerDeleteDependents) && !r.Deleting())
	if !spared && !decidesItself {
		f.owners[obj.UID] = r
	}
	return r
}

// awaited returns the dependents that the root waits for.
func (f *order) awaited(now time.Time) []*relative {
	return slices.DeleteFunc(slices.Clone(f.dependents), func(r *relative) bool { return r.inUse(now) })
}

// inUseFinalizers keep a deleted object for as long as something uses it, as a Pod does a claim. The user
// may well be one that goes only after the root.
var inUseFinalizers = []string{
	"kubernetes.io/pvc-protection",
	"kubernetes.io/pv-protection",
	"kubernetes.io/vac-protection",
	"resource.kubernetes.io/delete-protection",
	"networking.k8s.io/service-cidr-finalizer",
	"gateway-exists-finalizer.gateway.networking.k8s.io",
}

// inUseGrace is the time that a controller gets to take such a finalizer off an object that is not in use.
// That matters only if the object has others, which are then waited for.
const inUseGrace = 500 * time.Millisecond

func (r *relative) hasOtherFinalizers() bool {
	return slices.ContainsFunc(r.Finalizers, func(name string) bool { return !slices.Contains(inUseFinalizers, name) })
}

// doneOnceDeleted reports whether the root need not wait for a relative once its deletion is accepted.
// Pods and Namespaces take their time without a finalizer.
func (r *relative) doneOnceDeleted(now time.Time) bool {
	policy, due := r.due(now)
	graceful := r.Resource.IsNamespace() || (r.Resource.Group == "" && r.Resource.Kind == "Pod")
	return due && policy == metav1.DeletePropagationBackground && !graceful && !r.hasOtherFinalizers()
}

// inUse reports whether a deleted relative stays only because it is in use, or waits for such ones.
func (r *relative) inUse(now time.Time) bool {
	switch {
	case !r.Deleting():
		return false
	case slices.ContainsFunc(inUseFinalizers, r.has):
		return !r.hasOtherFinalizers() || now.After(stamp.DeletionBegan(&r.ObjectMeta).Add(inUseGrace))
	default:
		return r.has(metav1.FinalizerDeleteDependents) && len(r.below) > 0 &&
			!slices.ContainsFunc(r.below, func(below *relative) bool { return !below.inUse(now) })
	}
}

func (r *relative) name() string { return r.Resource.Kind + "/" + r.Name }

func (r *relative) has(finalizer string) bool { return slices.Contains(r.Finalizers, finalizer) }

// held reports whether deleting the relative would take a spared one.
func (r *relative) held() bool { return r.spared || slices.ContainsFunc(r.below, (*relative).held) }

// due reports whether the relative is to be deleted now, and how. What it controls goes through the
// garbage collector's foreground deletion, which stops the controller first.
func (r *relative) due(now time.Time) (metav1.DeletionPropagation, bool) {
	waits := slices.ContainsFunc(r.below, func(below *relative) bool { return below.controller == nil && !below.inUse(now) })
	controls := slices.ContainsFunc(r.below, func(below *relative) bool { return below.controller == r })
	switch {
	case r.Deleting() || r.controller != nil || waits || r.held():
		return "", false
	case r.has(metav1.FinalizerOrphanDependents): // The garbage collector, too, goes by such a finalizer.
		return metav1.DeletePropagationOrphan, true
	case r.has(metav1.FinalizerDeleteDependents) || controls:
		return metav1.DeletePropagationForeground, true
	default:
		return metav1.DeletePropagationBackground, true
	}
}
