package objects

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/internal/kube/managed"
	"github.com/signet-k8s/signet/internal/stamp"
)

// shareLabels makes Signet a second owner of those of some labels that another manager has applied, and returns
// the object as it then is.
//
// A server-side apply removes what its manager alone owns and no longer asks for. GitOps tools skip an apply
// whose dry run shows no change, and the webhook puts a label back in dry runs too. So such a tool still owns
// a label that left its manifests long ago, and would remove it once the webhook has gone.
func (c *Client) shareLabels(ctx context.Context, obj *stamp.Object, keys []string) (*stamp.Object, error) {
	if len(keys) == 0 {
		return obj, nil
	}
	target, err := c.Target(ctx, obj.Resource)
	if err != nil {
		return nil, err
	}
	stored, err := c.getMetadata(ctx, obj)
	if err != nil {
		return nil, err
	}
	applied := func(key string, bySignet bool) bool {
		return slices.ContainsFunc(stored.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
			return (entry.Manager == FieldManager) == bySignet && entry.Operation == metav1.ManagedFieldsOperationApply &&
				managed.Has(entry, managed.Label(key))
		})
	}
	if !slices.ContainsFunc(keys, func(key string) bool { return applied(key, false) }) {
		return obj, nil
	}
	// An apply gives up what it leaves out, so it repeats the labels that were shared for an earlier Ring.
	shared := maps.Clone(obj.Labels)
	maps.DeleteFunc(shared, func(key, _ string) bool { return !slices.Contains(keys, key) && !applied(key, true) })
	// The UID keeps the apply from creating an object that has just been deleted.
	patch, err := json.Marshal(metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: target.GroupVersion().String(), Kind: obj.Resource.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: obj.Name, UID: obj.UID, ResourceVersion: obj.ResourceVersion, Labels: shared},
	})
	if err != nil {
		return nil, err
	}
	stored, err = c.patch(ctx, obj, types.ApplyPatchType, patch)
	if err != nil {
		return nil, err
	}
	return Convert(obj.Resource, stored)
}
