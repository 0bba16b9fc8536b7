package objects

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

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
	resource := c.metadata.Resource(obj.Resource.GroupVersionResource).Namespace(obj.Namespace)
	stored, err := resource.Get(ctx, obj.Name, metav1.GetOptions{}) // Convert has dropped managedFields.
	if err != nil {
		return nil, err
	}
	applied := func(key string, bySignet bool) bool {
		return slices.ContainsFunc(stored.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
			return (entry.Manager == FieldManager) == bySignet && hasApplied(entry, key)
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
		TypeMeta:   metav1.TypeMeta{APIVersion: obj.Resource.GroupVersion().String(), Kind: obj.Resource.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: obj.Name, UID: obj.UID, ResourceVersion: obj.ResourceVersion, Labels: shared},
	})
	if err != nil {
		return nil, err
	}
	if stored, err = resource.Patch(ctx, obj.Name, types.ApplyPatchType, patch, metav1.PatchOptions{FieldManager: FieldManager}); err != nil {
		return nil, err
	}
	return Convert(obj.Resource, stored)
}

// hasApplied reports whether an entry is a server-side apply, and includes a label.
func hasApplied(entry metav1.ManagedFieldsEntry, label string) bool {
	if entry.Operation != metav1.ManagedFieldsOperationApply || entry.FieldsV1 == nil {
		return false
	}
	fields, _ := entry.FieldsV1.MarshalJSON() // It was decoded from JSON.
	return bytes.Contains(fields, fmt.Appendf(nil, `"f:%s"`, label))
}
