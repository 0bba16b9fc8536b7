package builtin

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/internal/stamp"
)

// object is what the controller caches of any kind: its metadata.
type object = metav1.PartialObjectMetadata

func emptyObject(kind schema.GroupVersionKind) *object {
	obj := &object{}
	obj.SetGroupVersionKind(kind)
	return obj
}

func stampObject(res *stamp.Resource, obj *object) *stamp.Object {
	return &stamp.Object{Resource: res, ObjectMeta: obj.ObjectMeta}
}

// ownerIndex is the cache's index of dependents by ownerUIDs.
const ownerIndex = "ownerUID"

func ownerUIDs(obj client.Object) []string {
	var uids []string
	for _, ref := range obj.GetOwnerReferences() {
		uids = append(uids, string(ref.UID))
	}
	return uids
}

// cachedResources are the resources that the member caches.
type cachedResources []*stamp.Resource

// among returns those of some resources that the member caches.
func (c cachedResources) among(resources []*stamp.Resource) []*stamp.Resource {
	return slices.DeleteFunc(slices.Clone(resources), func(res *stamp.Resource) bool { return !slices.Contains(c, res) })
}
