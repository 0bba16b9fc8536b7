package cascade

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/signet-k8s/signet/internal/stamp"
)

// deletionTree is a deleted owner and the dependents that go with it. It decides which to delete next, without I/O.
type deletionTree struct {
	root       *node
	dependents []*node
	// owners are the nodes whose dependents are deleted in this pass, the root among them.
	owners map[types.UID]*node
	// above are the dependents that also own the root, in a cycle of objects.
	above     sets.Set[types.UID]
	finalizer string
}

type node struct {
	*stamp.Object
	below []*node
	// protected is set on a node that is waited for but must not be deleted.
	protected bool
	// correction is set on a protected node that is waited for only until Signet has changed its references.
	correction *stamp.Step
	// controller is the node that would recreate this one if it were deleted first.
	controller *node
}

func newDeletionTree(root *stamp.Object, finalizer string) *deletionTree {
	t := &deletionTree{root: &node{Object: root}, finalizer: finalizer}
	t.owners = map[types.UID]*node{root.UID: t.root}
	return t
}

// owner returns the node that a reference points to as one of the Ring's owners, or nil.
func (t *deletionTree) owner(obj *stamp.Object, ref metav1.OwnerReference) *node {
	if owner := t.owners[ref.UID]; owner != nil && obj.Resource.OwnerFor(ref) == owner.Resource {
		return owner
	}
	return nil
}

func (t *deletionTree) owns(obj *stamp.Object) bool {
	return slices.ContainsFunc(obj.OwnerReferences, func(ref metav1.OwnerReference) bool {
		return t.owner(obj, ref) != nil
	})
}

// cascadesFrom reports whether an owner's dependents are deleted in this pass.
func (t *deletionTree) cascadesFrom(owner types.UID) bool { return t.owners[owner] != nil }

// add takes in a dependent. All of its owners must have been added first.
func (t *deletionTree) add(obj *stamp.Object, protected bool) *node {
	n := &node{Object: obj, protected: protected}
	t.dependents = append(t.dependents, n)
	for _, ref := range obj.OwnerReferences {
		if owner := t.owner(obj, ref); owner != nil {
			owner.below = append(owner.below, n)
			if ref.Controller != nil && *ref.Controller && owner != t.root {
				n.controller = owner
			}
		}
	}
	// A node with one of these finalizers deals with its own dependents once it is deleted. The dependents of a
	// foreground deletion under way are still followed, because they may in turn be waiting for the root.
	decidesItself := n.hasFinalizer(t.finalizer) || n.hasFinalizer(metav1.FinalizerOrphanDependents) ||
		(n.hasFinalizer(metav1.FinalizerDeleteDependents) && !n.Deleting())
	if !protected && !decidesItself {
		t.owners[obj.UID] = n
	}
	return n
}

// awaited returns the dependents that the root waits for.
func (t *deletionTree) awaited(now time.Time) []*node {
	return slices.DeleteFunc(slices.Clone(t.dependents), func(n *node) bool { return n.inUse(now) || t.mayAwaitRoot(n) })
}

// onlyHasToGo reports whether a node is a deleted, direct dependent, for which the root waits until it changes or goes.
func (t *deletionTree) onlyHasToGo(n *node) bool {
	isToRoot := func(ref metav1.OwnerReference) bool { return t.owner(n.Object, ref) == t.root }
	mayStopCounting := t.above.Has(n.UID) || len(n.below) > 0 || slices.ContainsFunc(inUseFinalizers, n.hasFinalizer)
	return n.Deleting() && slices.ContainsFunc(n.OwnerReferences, isToRoot) && !mayStopCounting
}

// mayAwaitRoot reports whether a deleted node waits for its dependents, and the root is one of them. If the root waited
// for it too, both would stay until the timeout.
func (t *deletionTree) mayAwaitRoot(n *node) bool {
	return t.above.Has(n.UID) && n.Deleting() &&
		(n.hasFinalizer(t.finalizer) || n.hasFinalizer(metav1.FinalizerDeleteDependents))
}

// ownersAmong returns those of an object's dependents that own it, at any depth.
func ownersAmong(obj *stamp.Object, dependents []*stamp.Object) sets.Set[types.UID] {
	unreached := map[types.UID]*stamp.Object{}
	for _, dependent := range dependents {
		unreached[dependent.UID] = dependent
	}
	owners, reached := sets.New[types.UID](), []*stamp.Object{obj}
	for i := 0; i < len(reached); i++ {
		for _, ref := range reached[i].OwnerReferences {
			if owner := unreached[ref.UID]; owner != nil {
				delete(unreached, ref.UID)
				owners.Insert(ref.UID)
				reached = append(reached, owner)
			}
		}
	}
	return owners
}

// inUseFinalizers keep a deleted object for as long as something uses it, as a Pod does a claim. That user may be
// deleted only after the root, so waiting for such an object could deadlock.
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

func (n *node) hasOtherFinalizers() bool {
	return slices.ContainsFunc(n.Finalizers, func(name string) bool { return !slices.Contains(inUseFinalizers, name) })
}

// doneOnceDeleted reports whether the root need not wait for a node once its deletion is accepted. Pods and Namespaces
// can outlast that without any finalizer.
func (n *node) doneOnceDeleted(now time.Time) bool {
	policy, due := n.due(now)
	graceful := n.Resource.IsNamespace() || (n.Resource.Group == "" && n.Resource.Kind == "Pod")
	return due && policy == metav1.DeletePropagationBackground && !graceful && !n.hasOtherFinalizers()
}

// inUse reports whether a deleted node remains only because it is in use, or waits for nodes that are.
func (n *node) inUse(now time.Time) bool {
	switch {
	case !n.Deleting():
		return false
	case slices.ContainsFunc(inUseFinalizers, n.hasFinalizer):
		return !n.hasOtherFinalizers() || now.After(stamp.DeletionBegan(&n.ObjectMeta).Add(inUseGrace))
	default:
		return n.hasFinalizer(metav1.FinalizerDeleteDependents) && len(n.below) > 0 &&
			!slices.ContainsFunc(n.below, func(below *node) bool { return !below.inUse(now) })
	}
}

func (n *node) name() string { return n.Resource.Kind + "/" + n.Name }

func (n *node) hasFinalizer(finalizer string) bool { return slices.Contains(n.Finalizers, finalizer) }

// takesProtected reports whether deleting the node would also delete a protected one.
func (n *node) takesProtected() bool {
	return n.protected || slices.ContainsFunc(n.below, (*node).takesProtected)
}

// due reports whether the node is to be deleted now, and how. A controller is deleted in the foreground, so that it
// stops before the garbage collector deletes its children.
func (n *node) due(now time.Time) (metav1.DeletionPropagation, bool) {
	waits := slices.ContainsFunc(n.below, func(below *node) bool { return below.controller == nil && !below.inUse(now) })
	controls := slices.ContainsFunc(n.below, func(below *node) bool { return below.controller == n })
	switch {
	case n.Deleting() || n.controller != nil || waits || n.takesProtected():
		return "", false
		// The garbage collector also takes the policy from the finalizer.
	case n.hasFinalizer(metav1.FinalizerOrphanDependents):
		return metav1.DeletePropagationOrphan, true
	case n.hasFinalizer(metav1.FinalizerDeleteDependents) || controls:
		return metav1.DeletePropagationForeground, true
	default:
		return metav1.DeletePropagationBackground, true
	}
}
