package proxy

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/apipath"
	"github.com/signet-k8s/signet/internal/member/selfstamp"
)

// ownerMemory lets one read of an owner serve a burst of its children.
const ownerMemory = time.Second

var errFamilyIncomplete = errors.New("signet-run is still giving the controller this object's family, so try again")

// children gives a new dependent its owner's partition. While the webhook is down it would otherwise be missing from
// the child's watch, and be made again.
type children struct {
	*Proxy
	scope Scope
	moves *moves
	// partitions has those of owners, by their UIDs.
	partitions *cache.Expiring
}

func newChildren(p *Proxy, scope Scope, m *moves) children {
	return children{Proxy: p, scope: scope, moves: m, partitions: cache.NewExpiring()}
}

// send sends any write.
func (c children) send(req *http.Request, target apipath.Target) (*http.Response, error) {
	res, listed := c.scope.find(target.Resource)
	if !listed || len(res.owners) == 0 || target.IsSubresource {
		return c.transport.RoundTrip(req)
	}
	var refusal error
	next := promhttp.RoundTripperFunc(func(req *http.Request) (*http.Response, error) {
		if refusal != nil && req.Method == http.MethodPost {
			return nil, refusal
		}
		return c.transport.RoundTrip(req)
	})
	return selfstamp.Send(next, req, selfstamp.Stamp{
		Label: v1alpha1.PartitionLabel(c.scope.ring),
		New: func(obj metav1.Object) (label string) {
			label, refusal = c.partitionOfOwner(req.Context(), res, target.Namespace, obj)
			// The child may make the object only because it has yet to store the one that exists.
			if partition, ok := v1alpha1.ParsePartition(label); ok && c.moves.inDoubt.Get(partition) > 0 {
				refusal = apierrors.NewConflict(res.name, obj.GetName(), errFamilyIncomplete)
			}
			return label
		},
	})
}

// partitionOfOwner returns nothing for an owner in another namespace, since that does not show the object to be in the
// Ring's scope.
func (c children) partitionOfOwner(
	ctx context.Context, res resource, namespace string, obj metav1.Object,
) (string, error) {
	refs := obj.GetOwnerReferences()
	if controller := metav1.GetControllerOf(obj); controller != nil {
		refs = slices.Insert(slices.Clone(refs), 0, *controller)
	}
	for _, ref := range refs {
		if known, ok := c.partitions.Get(ref.UID); ok {
			return known.(string), nil
		}
		kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
		mapping, err := c.opts.Mapper.RESTMapping(kind.GroupKind(), kind.Version)
		if err != nil || !slices.Contains(res.owners, mapping.Resource.GroupResource()) {
			continue
		}
		owner, err := c.objects.Resource(mapping.Resource).Namespace(namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || (err == nil && owner.UID != ref.UID) {
			continue
		}
		if err != nil {
			return "", err
		}
		label := owner.Labels[v1alpha1.PartitionLabel(c.scope.ring)]
		c.partitions.Set(ref.UID, label, ownerMemory)
		return label, nil
	}
	return "", nil
}
