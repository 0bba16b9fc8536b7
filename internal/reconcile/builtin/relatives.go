package builtin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/reconcile/builtin/report"
	"github.com/signet-k8s/signet/internal/reconcile/byowner"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/pkg/lifecycle"
)

// relatives finds the owners and the dependents of one resource's objects, to say what state they are in.
type relatives struct {
	rules    *stamp.Rules
	resource *stamp.Resource
	cached   cachedResources
	// client falls back on the API server for what cache lacks.
	cache, client client.Reader
	objects       *objects.Client
	owners        *lifecycle.OwnerResolver
	reports       *report.Records
	unreferenced  *byowner.Index[stamp.ID]
}

// checkOwner returns a message if the owner that an object names is missing, or another if that owner exists and the
// object has no reference to it. Both are empty for an object that has its owner, or needs none.
func (r relatives) checkOwner(ctx context.Context, obj *object) (missing, unowned string, err error) {
	for _, owner := range r.cached.among(r.resource.Owners) {
		if err := r.owners.Get(ctx, obj, emptyObject(owner.GroupVersionKind())); !errors.Is(err, lifecycle.ErrOwnerNotFound) {
			r.unreferenced.Forget(stampObject(r.resource, obj).ID())
			return "", "", err
		}
	}
	whole := stampObject(r.resource, obj)
	if r.resource.NamesOwners() {
		// The cache has no annotations or bodies, which the expression and the keep marks may need.
		whole, err = r.objects.Get(ctx, whole.ID())
		if whole == nil {
			return "", "", err
		}
	}
	claims := r.rules.Claims(whole)
	if len(claims) > 0 && claims[0].Withheld != "" && claims[0].UID == "" {
		// It does not matter whether that owner exists.
		return "", "It will not be deleted with the owner that it names, because " + claims[0].Withheld, nil
	}
	if slices.ContainsFunc(claims, func(claim stamp.Claim) bool { return !slices.Contains(r.cached, claim.Resource) }) {
		return "", "", nil // An owner that cannot be read is not known to be missing.
	}
	ownerLives := false
	for _, claim := range claims {
		if !claim.ByName || claim.Illegal != "" {
			continue
		}
		r.reports.Keep(stampObject(r.resource, obj)) // prune finds the index entry only through this record.
		r.unreferenced.Add(whole.ID(), claim.ID)
		// The client asks the API server for an owner in another partition, to which the object has yet to move.
		owner := emptyObject(claim.Resource.GroupVersionKind())
		if err := r.client.Get(ctx, claim.NamespacedName, owner); apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return "", "", err
		}
		if why := r.rules.WhyNoReference(whole, claim, owner.UID); why != "" {
			return "", fmt.Sprintf("It will not be deleted with %s, because %s", claim, why), nil
		}
		if owner.DeletionTimestamp == nil {
			ownerLives = true
			break
		}
	}
	if len(claims) > 0 && len(r.resource.Cycle) > 0 {
		rules := stamp.Stamper{Rules: r.rules}
		goal, err := rules.Goal(whole,
			rules.ReadOwners(func(id stamp.ID) (*stamp.Object, error) { return r.objects.Get(ctx, id) }))
		if err != nil {
			return "", "", err
		}
		if goal.CutFrom != nil {
			return "", fmt.Sprintf("It will not be deleted with %s, because its owners form a cycle", goal.CutFrom), nil
		}
	}
	switch {
	case len(claims) == 0:
		return "", "", nil
	case ownerLives:
		return "", "", nil // The backfill is about to add the reference.
	case claims[0].Illegal != "":
		return fmt.Sprintf("It cannot be owned by %s: %s", claims[0], claims[0].Illegal), "", nil
	default:
		return fmt.Sprintf("Its owner %s does not exist, or is being deleted", claims[0]), "", nil
	}
}

// dependentNames reads the cache, which has them because they share their owner's partition.
func (r relatives) dependentNames(ctx context.Context, owner *object) ([]string, error) {
	var names []string
	for _, res := range r.cached.among(r.resource.Dependents) {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(res.GroupVersion().WithKind(res.Kind + "List"))
		err := r.cache.List(ctx, list, client.InNamespace(owner.Namespace),
			client.MatchingFields{ownerIndex: string(owner.UID)}, client.UnsafeDisableDeepCopy)
		if err != nil {
			return nil, err
		}
		for _, dependent := range list.Items {
			// A dependent in another owner's partition is cached only by chance, so it is never counted.
			if dependent.Labels[r.rules.PartitionLabel] == owner.Labels[r.rules.PartitionLabel] {
				names = append(names, res.Kind+"/"+dependent.Name)
			}
		}
	}
	return names, nil
}
