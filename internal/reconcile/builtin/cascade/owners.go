package cascade

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/notfound"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/pkg/lifecycle"
)

// ownerState says whether an owner keeps its dependent alive. Of several owners, the greatest state counts.
type ownerState int

const (
	// ownerGone means that the owner does not exist, or is being deleted with the family.
	ownerGone ownerState = iota
	// ownerLive means that the owner exists, or that it could not be read. The garbage collector decides.
	ownerLive
	// ownerUnresolved means that the reference is illegal, or its version is not served. For half a minute after a
	// version is retired, the garbage collector wrongly treats such an owner as gone.
	ownerUnresolved
)

// ownerChecker reads the other owners of dependents, and caches the answers for one pass.
type ownerChecker struct {
	rules *stamp.Rules
	// ready is whether the Ring is, and so whether its rules are complete.
	ready      bool
	objects    *objects.Client
	discovery  *discovery.DiscoveryClient
	namespaces client.Reader
	tree       *deletionTree

	// served has nil for a version that is not served, or whose discovery failed.
	served map[string]*metav1.APIResourceList
	// states is keyed by namespace too, because the same reference names another object there.
	states map[referenceInNamespace]ownerState
	// named has nil for an owner that does not exist.
	named map[stamp.ID]*stamp.Object
}

type referenceInNamespace struct {
	namespace, apiVersion, kind, name string
	uid                               types.UID
}

func (c *ownerChecker) stateOfOwners(ctx context.Context, obj *stamp.Object) (worst ownerState) {
	for _, ref := range obj.OwnerReferences {
		// Signet's own reference counts in any version, since the backfill would bring it up to date.
		if owner := c.tree.owner(obj, ref); owner != nil && (obj.Namespace != "" || owner.Namespace == "") &&
			(ref.APIVersion == owner.Resource.GroupVersion().String() || slices.Contains(c.rules.OwnReferences(obj), ref)) {
			continue
		}
		key := referenceInNamespace{obj.Namespace, ref.APIVersion, ref.Kind, ref.Name, ref.UID}
		if _, known := c.states[key]; !known {
			c.states[key] = c.follow(ctx, obj.Namespace, ref)
		}
		worst = max(worst, c.states[key])
	}
	return worst
}

func (c *ownerChecker) follow(ctx context.Context, namespace string, ref metav1.OwnerReference) ownerState {
	mapping, served := c.mapping(ctx, ref)
	switch {
	case !served || (mapping.Namespaced && namespace == ""):
		return ownerUnresolved
	case c.tree.cascadesFrom(ref.UID):
		return ownerGone
	}
	owner, err := c.objects.Get(ctx, (&stamp.Resource{Mapping: mapping}).ID(namespace, ref.Name))
	switch {
	case notfound.Unserved(err, ref.Name):
		return ownerUnresolved
	case err != nil || (owner != nil && owner.UID == ref.UID && !c.awaitsDependents(owner)):
		return ownerLive
	default:
		return ownerGone
	}
}

// mapping asks discovery, because a RESTMapper never forgets a version.
func (c *ownerChecker) mapping(ctx context.Context, ref metav1.OwnerReference) (_ stamp.Mapping, served bool) {
	version, err := schema.ParseGroupVersion(ref.APIVersion)
	if err != nil {
		return stamp.Mapping{}, false
	}
	if _, asked := c.served[ref.APIVersion]; !asked {
		// The discovery client's own method takes no context.
		list, path := &metav1.APIResourceList{}, rest.DefaultVersionedAPIPath("/apis", version)
		if version.Group == "" {
			path = rest.DefaultVersionedAPIPath("/api", version)
		}
		if c.discovery.RESTClient().Get().AbsPath(path).Do(ctx).Into(list) != nil {
			list = nil
		}
		c.served[ref.APIVersion] = list
	}
	if list := c.served[ref.APIVersion]; list != nil {
		for _, res := range list.APIResources {
			if res.Kind == ref.Kind && !strings.Contains(res.Name, "/") {
				return stamp.Mapping{
					GroupVersionResource: version.WithResource(res.Name), Kind: res.Kind, Namespaced: res.Namespaced,
				}, true
			}
		}
	}
	return stamp.Mapping{}, false
}

// awaitsDependents reports whether an owner is deleted, and remains only until its dependents have gone.
func (c *ownerChecker) awaitsDependents(owner *stamp.Object) bool {
	has := func(finalizer string) bool { return slices.Contains(owner.Finalizers, finalizer) }
	return owner.Deleting() && !has(metav1.FinalizerOrphanDependents) && !lifecycle.IsPaused(owner) &&
		(has(metav1.FinalizerDeleteDependents) || has(v1alpha1.ObjectFinalizer(c.rules.Ring.Name)))
}

// correction returns the step for a dependent that must not be deleted because its references are out of date, or nil.
func (c *ownerChecker) correction(ctx context.Context, obj *stamp.Object) (*stamp.Step, error) {
	// The rules of a Ring that is not ready may lack an expression that it has.
	mayGain := obj.Resource.NamesOwners() && metav1.GetControllerOfNoCopy(obj) == nil
	mayLose := len(c.rules.OwnReferences(obj)) > 0 && (c.ready || obj.Resource.NamesOwners())
	if obj.Deleting() || (!mayGain && !mayLose) {
		return nil, nil
	}
	if obj.Resource.ReadsBody {
		whole, err := c.objects.Get(ctx, obj.ID())
		if whole == nil || whole.ResourceVersion != obj.ResourceVersion {
			return nil, err // Its deletion, which names the listed version, has no effect.
		}
		obj = whole
	}
	step, needed, err := stamp.Stamper{Rules: c.rules}.Rescue(obj, func(id stamp.ID) (*stamp.Object, error) {
		return c.namedOwner(ctx, id)
	})
	if !needed {
		return nil, err
	}
	return &step, nil
}

// namedOwner is a stamp.Getter in which the owners that this pass deletes have already gone.
func (c *ownerChecker) namedOwner(ctx context.Context, id stamp.ID) (*stamp.Object, error) {
	if id == c.tree.root.ID() {
		return nil, nil
	}
	if _, known := c.named[id]; !known {
		owner, err := c.objects.Get(ctx, id)
		if err != nil {
			return nil, err
		}
		c.named[id] = owner
	}
	if owner := c.named[id]; owner != nil && !c.tree.cascadesFrom(owner.UID) {
		return owner, nil
	}
	return nil, nil
}

// inScope matters for the unstamped dependents of a cluster-scoped owner, which can be anywhere.
func (c *ownerChecker) inScope(ctx context.Context, obj *stamp.Object) bool {
	if _, placed := c.rules.PlaceOf(obj.Labels); placed {
		return true
	}
	if obj.Resource.IsNamespace() {
		return c.rules.NamespaceInScope(obj.Name, obj.Labels)
	}
	if obj.Namespace == c.tree.root.Namespace {
		return true
	}
	namespace := &metav1.PartialObjectMetadata{}
	namespace.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Namespace"))
	err := c.namespaces.Get(ctx, client.ObjectKey{Name: obj.Namespace}, namespace)
	return err == nil && c.rules.NamespaceInScope(namespace.Name, namespace.Labels)
}
