package builtin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/pkg/lifecycle"
)

const listsAtOnce = 6

// purge is one pass over the family of a deleted owner. It deletes, and waits for, only what the
// garbage collector would delete once that owner was gone. Everything is read uncached.
type purge struct {
	*ring
	root     *object
	lookOnly bool

	// namespaced says which kinds of owner are namespaced. It has nil for one that is not served.
	namespaced map[schema.GroupVersionKind]*bool
	// keeps says whether an owner keeps its dependents alive.
	keeps map[ownerInNamespace]bool
}

type ownerInNamespace struct {
	namespace, apiVersion, kind, name string
	uid                               types.UID
}

// run returns the dependents, at any depth, that the owner still has to wait for.
func (p *purge) run(ctx context.Context, res *stamp.Resource) (remaining []string, err error) {
	found, err := p.list(ctx, res)
	if err != nil {
		return nil, err
	}
	p.namespaced, p.keeps = map[schema.GroupVersionKind]*bool{}, map[ownerInNamespace]bool{}
	family := newFamily(&stamp.Object{Resource: res, ObjectMeta: p.root.ObjectMeta}, v1alpha1.ObjectFinalizer(p.rules.Ring.Name))
	for _, below := range p.rules.Resources { // Owners come first.
		for _, obj := range found[below] {
			if family.owns(obj) && p.doomed(ctx, obj, family) {
				family.add(obj, lifecycle.IsPaused(obj) || p.changingOwner(ctx, obj))
			}
		}
	}
	for _, dependent := range family.dependents {
		remaining = append(remaining, dependent.name())
		if policy, due := dependent.due(); due && !p.lookOnly {
			err = cmp.Or(err, p.delete(ctx, dependent, policy))
		}
	}
	// A read that was cut short has made its dependent look as if it were to stay.
	return remaining, cmp.Or(err, ctx.Err())
}

// byResource holds objects by their resource and UID.
type byResource map[*stamp.Resource]map[types.UID]*stamp.Object

// list finds the family without reading the whole namespace. A member of it is in the root's
// partition, or on its way there. The partition is listed last, or one that arrived in between
// would be in no list, and its owner would not wait for it.
func (p *purge) list(ctx context.Context, res *stamp.Resource) (byResource, error) {
	found, label := byResource{}, p.rules.PartitionLabel
	for _, below := range res.Descendants() {
		found[below] = map[types.UID]*stamp.Object{}
	}
	if err := p.listInto(ctx, found, "!"+label, p.rules.DrainLabel); err != nil {
		return nil, err
	}
	return found, p.listInto(ctx, found, label+"="+p.root.Labels[label])
}

// listInto adds the owned objects of found's resources that match any of the selectors.
func (p *purge) listInto(ctx context.Context, found byResource, selectors ...string) error {
	var mu sync.Mutex
	lists, ctx := errgroup.WithContext(ctx)
	lists.SetLimit(listsAtOnce)
	for below, byUID := range found {
		for _, selector := range selectors {
			lists.Go(func() error {
				err := p.objects.EachMetadata(ctx, below, p.root.Namespace, selector, func(obj *stamp.Object) error {
					mu.Lock()
					defer mu.Unlock()
					if len(obj.OwnerReferences) > 0 {
						byUID[obj.UID] = obj
					} else {
						delete(byUID, obj.UID) // Orphaned since an earlier list.
					}
					return nil
				})
				if err = client.IgnoreNotFound(err); err != nil { // A CRD that has gone took its objects along.
					return fmt.Errorf("listing %s: %w", below.GroupResource(), err)
				}
				return nil
			})
		}
	}
	return lists.Wait()
}

func (p *purge) delete(ctx context.Context, obj *relative, policy metav1.DeletionPropagation) error {
	target := blank(obj.Resource.GroupVersionKind())
	target.Namespace, target.Name = obj.Namespace, obj.Name
	err := p.member.GetClient().Delete(ctx, target, client.PropagationPolicy(policy),
		client.Preconditions{UID: &obj.UID, ResourceVersion: &obj.ResourceVersion})
	// After a conflict, the next pass judges the newer version.
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return fmt.Errorf("%s: %w", obj.name(), err)
	}
	return nil
}

// doomed reports whether a dependent is the Ring's, and has no owner outside the family that keeps it.
func (p *purge) doomed(ctx context.Context, obj *stamp.Object, family *family) bool {
	if _, placed := p.rules.PlaceOf(obj.Labels); !placed && !p.inScope(ctx, obj) {
		return false
	}
	return !slices.ContainsFunc(obj.OwnerReferences, func(ref metav1.OwnerReference) bool {
		return !p.resolvable(obj, ref) || (!family.givesUp(ref.UID) && p.keepsAlive(ctx, obj, ref))
	})
}

// changingOwner reports whether Signet's reference is to an owner that the dependent no longer names.
// The backfill is about to take it off, and the user has not given the object up.
func (p *purge) changingOwner(ctx context.Context, obj *stamp.Object) bool {
	ours := types.UID(obj.Labels[p.rules.OwnerLabel])
	stamped := slices.ContainsFunc(obj.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == ours })
	if !stamped || !obj.Resource.NamesOwners() || obj.Deleting() {
		return false
	}
	if obj.Resource.ReadsBody {
		if obj, _ = p.objects.Get(ctx, obj.Resource, client.ObjectKey{Namespace: obj.Namespace, Name: obj.Name}); obj == nil {
			return true // The next pass knows better.
		}
	}
	return !slices.ContainsFunc(p.rules.Claims(obj), func(claim stamp.Claim) bool { return claim.UID == ours })
}

// inScope matters for the unstamped dependents of a cluster-scoped owner, which can be anywhere.
func (p *purge) inScope(ctx context.Context, obj *stamp.Object) bool {
	if obj.Resource.IsNamespace() {
		return p.rules.NamespaceInScope(obj.Name, obj.Labels)
	}
	if obj.Namespace == p.root.Namespace {
		return true
	}
	namespace := blank(corev1.SchemeGroupVersion.WithKind("Namespace"))
	err := p.member.GetAPIReader().Get(ctx, client.ObjectKey{Name: obj.Namespace}, namespace)
	return err == nil && p.rules.NamespaceInScope(namespace.Name, namespace.Labels)
}

// resolvable is false for a reference that the garbage collector cannot follow: to a kind or version
// that is not served, or from a cluster-scoped object to a namespaced one. It never deletes an object
// that has one.
func (p *purge) resolvable(obj *stamp.Object, ref metav1.OwnerReference) bool {
	kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
	if _, known := p.namespaced[kind]; !known {
		p.namespaced[kind] = nil
		if namespaced, err := p.member.GetClient().IsObjectNamespaced(blank(kind)); err == nil {
			p.namespaced[kind] = &namespaced
		}
	}
	namespaced := p.namespaced[kind]
	return namespaced != nil && (!*namespaced || obj.Namespace != "")
}

// keepsAlive is true wherever there is doubt, as with an owner that the server may not read. The
// garbage collector then decides.
func (p *purge) keepsAlive(ctx context.Context, obj *stamp.Object, ref metav1.OwnerReference) bool {
	// The same reference means something else in another namespace.
	key := ownerInNamespace{obj.Namespace, ref.APIVersion, ref.Kind, ref.Name, ref.UID}
	if _, known := p.keeps[key]; !known {
		owner := blank(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind))
		err := p.member.GetAPIReader().Get(ctx, client.ObjectKey{Namespace: obj.Namespace, Name: ref.Name}, owner)
		p.keeps[key] = !apierrors.IsNotFound(err) && (err != nil || (owner.UID == ref.UID && !p.awaitsDependents(owner)))
	}
	return p.keeps[key]
}

// awaitsDependents reports whether an owner is itself only staying until its dependents have gone.
func (p *purge) awaitsDependents(owner *object) bool {
	has := func(finalizer string) bool { return slices.Contains(owner.Finalizers, finalizer) }
	return owner.DeletionTimestamp != nil && !has(metav1.FinalizerOrphanDependents) && !lifecycle.IsPaused(owner) &&
		(has(metav1.FinalizerDeleteDependents) || has(v1alpha1.ObjectFinalizer(p.rules.Ring.Name)))
}
