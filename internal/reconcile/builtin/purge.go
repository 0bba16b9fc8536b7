package builtin

import (
	"context"
	"errors"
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

// purge is one pass over the family of a deleted owner. It deletes, and waits for, only what the
// garbage collector would delete once that owner was gone. Everything is read uncached.
type purge struct {
	*ring
	root     *object
	lookOnly bool

	dependents map[types.UID][]*stamp.Object
	// keeps says whether an owner keeps its dependents alive.
	keeps     map[ownerInNamespace]bool
	remaining []string
	errs      []error
}

// run returns the dependents, at any depth, that the owner still has to wait for.
func (p *purge) run(ctx context.Context, res *stamp.Resource) ([]string, error) {
	if err := p.list(ctx, res); err != nil {
		return nil, err
	}
	p.keeps = map[ownerInNamespace]bool{}
	for _, dependent := range p.dependents[p.root.UID] {
		p.remove(ctx, dependent, p.root.UID)
	}
	slices.Sort(p.remaining)
	return slices.Compact(p.remaining), errors.Join(p.errs[:min(len(p.errs), 1)]...)
}

// list finds the family without reading the whole namespace. A member of it is in the root's
// partition, or on its way there.
func (p *purge) list(ctx context.Context, res *stamp.Resource) error {
	label := p.rules.PartitionLabel
	selectors := []string{label + "=" + p.root.Labels[label], "!" + label, p.rules.DrainLabel}

	var mu sync.Mutex
	found := map[types.UID]*stamp.Object{}
	lists, ctx := errgroup.WithContext(ctx)
	lists.SetLimit(2 * len(selectors))
	for _, below := range res.Descendants() {
		for _, selector := range selectors {
			lists.Go(func() error {
				return p.objects.EachMetadata(ctx, below, p.root.Namespace, selector, func(obj *stamp.Object) error {
					mu.Lock()
					defer mu.Unlock()
					if len(obj.OwnerReferences) > 0 {
						found[obj.UID] = obj
					}
					return nil
				})
			})
		}
	}
	if err := lists.Wait(); err != nil {
		return err
	}
	p.dependents = map[types.UID][]*stamp.Object{}
	for _, obj := range found {
		for _, ref := range obj.OwnerReferences {
			if obj.Resource.OwnerFor(ref) != nil {
				p.dependents[ref.UID] = append(p.dependents[ref.UID], obj)
			}
		}
	}
	return nil
}

// remove deletes a dependent of a doomed owner, after what hangs on it. It reports whether the
// dependent has to be waited for.
func (p *purge) remove(ctx context.Context, obj *stamp.Object, owner types.UID) bool {
	if !p.doomed(ctx, obj, owner) {
		return false
	}
	p.remaining = append(p.remaining, obj.Resource.Kind+"/"+obj.Name)
	if p.lookOnly || lifecycle.IsPaused(obj) {
		return true
	}

	// The garbage collector, too, goes by a finalizer that the dependent already has.
	policy := metav1.DeletePropagationBackground
	switch {
	case slices.Contains(obj.Finalizers, metav1.FinalizerOrphanDependents):
		policy = metav1.DeletePropagationOrphan
	case slices.Contains(obj.Finalizers, metav1.FinalizerDeleteDependents):
		policy = metav1.DeletePropagationForeground
	case !slices.Contains(obj.Finalizers, v1alpha1.ObjectFinalizer(p.rules.Ring.Name)):
		// Nothing will hold it for its own dependents, so they go from here.
		waiting, controls := p.removeBelow(ctx, obj)
		if waiting {
			return true
		}
		if controls {
			policy = metav1.DeletePropagationForeground
		}
	}
	if !obj.Deleting() {
		p.delete(ctx, obj, policy)
	}
	return true
}

// removeBelow leaves out the objects that obj controls: while it lives, they would only be replaced.
func (p *purge) removeBelow(ctx context.Context, obj *stamp.Object) (waiting, controls bool) {
	for _, below := range p.dependents[obj.UID] {
		if !slices.Contains(obj.Resource.Dependents, below.Resource) {
			continue // A reference whose kind and UID disagree could otherwise close a cycle.
		}
		if controller := metav1.GetControllerOfNoCopy(below); controller != nil && controller.UID == obj.UID {
			controls = true
		} else if p.remove(ctx, below, obj.UID) {
			waiting = true
		}
	}
	return waiting, controls
}

func (p *purge) delete(ctx context.Context, obj *stamp.Object, policy metav1.DeletionPropagation) {
	target := blank(obj.Resource.GroupVersionKind())
	target.Namespace, target.Name = obj.Namespace, obj.Name
	err := p.member.GetClient().Delete(ctx, target, client.PropagationPolicy(policy),
		client.Preconditions{UID: &obj.UID, ResourceVersion: &obj.ResourceVersion})
	// After a conflict, the next pass judges the newer version.
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		p.errs = append(p.errs, fmt.Errorf("%s/%s: %w", obj.Resource.Kind, obj.Name, err))
	}
}

// doomed reports whether a dependent is the Ring's, and has no other owner that keeps it.
func (p *purge) doomed(ctx context.Context, obj *stamp.Object, owner types.UID) bool {
	if _, placed := p.rules.PlaceOf(obj.Labels); !placed && !p.inScope(ctx, obj) {
		return false
	}
	for _, ref := range obj.OwnerReferences {
		if ref.UID != owner && p.keepsAlive(ctx, obj, ref) {
			return false
		}
	}
	return true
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

// keepsAlive is true wherever there is doubt, as with an owner that the server may not read. The
// garbage collector then decides.
func (p *purge) keepsAlive(ctx context.Context, obj *stamp.Object, ref metav1.OwnerReference) bool {
	if ref.UID == p.root.UID {
		return false
	}
	// The same reference means something else in another namespace.
	key := ownerInNamespace{obj.Namespace, ref.APIVersion, ref.Kind, ref.Name, ref.UID}
	if keeps, known := p.keeps[key]; known {
		return keeps
	}
	owner := blank(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind))
	namespaced, err := p.member.GetClient().IsObjectNamespaced(owner)
	if err == nil && namespaced && obj.Namespace == "" {
		return true // The garbage collector never deletes such an object.
	}
	keeps := true
	if err == nil {
		err = p.member.GetAPIReader().Get(ctx, client.ObjectKey{Namespace: obj.Namespace, Name: ref.Name}, owner)
		keeps = !apierrors.IsNotFound(err) && (err != nil || (owner.UID == ref.UID && !p.awaitsDependents(owner)))
	}
	p.keeps[key] = keeps
	return keeps
}

type ownerInNamespace struct {
	namespace, apiVersion, kind, name string
	uid                               types.UID
}

// awaitsDependents reports whether an owner is itself only staying until its dependents have gone.
func (p *purge) awaitsDependents(owner *object) bool {
	has := func(finalizer string) bool { return slices.Contains(owner.Finalizers, finalizer) }
	return owner.DeletionTimestamp != nil && !has(metav1.FinalizerOrphanDependents) && !lifecycle.IsPaused(owner) &&
		(has(metav1.FinalizerDeleteDependents) || has(v1alpha1.ObjectFinalizer(p.rules.Ring.Name)))
}
