package builtin

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/notfound"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/pkg/lifecycle"
)

// fate is what a dependent's ownerReferences say about it. Of several, the greatest counts.
type fate int

const (
	// goes: the owner is gone, or is going with the family.
	goes fate = iota
	// stays: the owner lives, or the server may not read it. The garbage collector decides.
	stays
	// unknown: the reference cannot be followed, because its version is not served or it is illegal. For
	// half a minute after a version is retired, the garbage collector takes such an owner for gone.
	unknown
)

// judge works out dependents' fates, and remembers what it has read for one pass.
type judge struct {
	*ring
	family *order
	// served has nil for a version that is not served, or whose discovery failed.
	served map[string]*metav1.APIResourceList
	// The same reference means something else in another namespace.
	fates map[referenceInNamespace]fate
}

type referenceInNamespace struct {
	namespace, apiVersion, kind, name string
	uid                               types.UID
}

func newJudge(r *ring, f *order) *judge {
	return &judge{ring: r, family: f, served: map[string]*metav1.APIResourceList{}, fates: map[referenceInNamespace]fate{}}
}

func (j *judge) fate(ctx context.Context, obj *stamp.Object) (worst fate) {
	for _, ref := range obj.OwnerReferences {
		// Signet's own reference counts in any version, since the backfill would bring it up to date.
		if owner, ours := j.family.owner(obj, ref), j.rules.OwnReference(obj); owner != nil && (obj.Namespace != "" || owner.Namespace == "") &&
			(ref.APIVersion == owner.Resource.GroupVersion().String() || (ours != nil && ours.UID == ref.UID)) {
			continue
		}
		key := referenceInNamespace{obj.Namespace, ref.APIVersion, ref.Kind, ref.Name, ref.UID}
		if _, known := j.fates[key]; !known {
			j.fates[key] = j.follow(ctx, obj.Namespace, ref)
		}
		worst = max(worst, j.fates[key])
	}
	return worst
}

func (j *judge) follow(ctx context.Context, namespace string, ref metav1.OwnerReference) fate {
	mapping, served := j.mapping(ctx, ref)
	switch {
	case !served || (mapping.Namespaced && namespace == ""):
		return unknown
	case j.family.givesUp(ref.UID):
		return goes
	case !mapping.Namespaced:
		namespace = ""
	}
	owner, err := j.objects.Get(ctx, &stamp.Resource{Mapping: mapping}, types.NamespacedName{Namespace: namespace, Name: ref.Name})
	switch {
	case notfound.Unserved(err, ref.Name):
		return unknown
	case err != nil || (owner != nil && owner.UID == ref.UID && !j.awaitsDependents(owner)):
		return stays
	default:
		return goes
	}
}

// mapping asks discovery, because a RESTMapper never forgets a version.
func (j *judge) mapping(ctx context.Context, ref metav1.OwnerReference) (_ stamp.Mapping, served bool) {
	version, err := schema.ParseGroupVersion(ref.APIVersion)
	if err != nil {
		return stamp.Mapping{}, false
	}
	if _, asked := j.served[ref.APIVersion]; !asked {
		j.served[ref.APIVersion], _ = j.discovery.ServerResourcesForGroupVersionWithContext(ctx, ref.APIVersion)
	}
	if list := j.served[ref.APIVersion]; list != nil {
		for _, res := range list.APIResources {
			if res.Kind == ref.Kind && !strings.Contains(res.Name, "/") {
				return stamp.Mapping{GroupVersionResource: version.WithResource(res.Name), Kind: res.Kind, Namespaced: res.Namespaced}, true
			}
		}
	}
	return stamp.Mapping{}, false
}

// awaitsDependents reports whether an owner is itself only staying until its dependents have gone.
func (j *judge) awaitsDependents(owner *stamp.Object) bool {
	has := func(finalizer string) bool { return slices.Contains(owner.Finalizers, finalizer) }
	return owner.Deleting() && !has(metav1.FinalizerOrphanDependents) && !lifecycle.IsPaused(owner) &&
		(has(metav1.FinalizerDeleteDependents) || has(v1alpha1.ObjectFinalizer(j.rules.Ring.Name)))
}

// changingOwner reports whether Signet's reference is to an owner that the dependent no longer names.
// The backfill is about to take it off, and the user has not given the object up.
func (j *judge) changingOwner(ctx context.Context, obj *stamp.Object) bool {
	ours := j.rules.OwnReference(obj)
	if ours == nil || !obj.Resource.NamesOwners() || obj.Deleting() {
		return false
	}
	if obj.Resource.ReadsBody {
		if obj, _ = j.objects.Get(ctx, obj.Resource, obj.Key()); obj == nil {
			return true // The next pass knows better.
		}
	}
	return !slices.ContainsFunc(j.rules.Claims(obj), func(claim stamp.Claim) bool { return claim.UID == ours.UID })
}

// inScope matters for the unstamped dependents of a cluster-scoped owner, which can be anywhere.
func (j *judge) inScope(ctx context.Context, obj *stamp.Object) bool {
	if _, placed := j.rules.PlaceOf(obj.Labels); placed {
		return true
	}
	if obj.Resource.IsNamespace() {
		return j.rules.NamespaceInScope(obj.Name, obj.Labels)
	}
	if obj.Namespace == j.family.root.Namespace {
		return true
	}
	namespace := blank(corev1.SchemeGroupVersion.WithKind("Namespace"))
	err := j.member.GetAPIReader().Get(ctx, client.ObjectKey{Name: obj.Namespace}, namespace)
	return err == nil && j.rules.NamespaceInScope(namespace.Name, namespace.Labels)
}
