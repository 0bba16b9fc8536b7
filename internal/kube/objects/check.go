package objects

import (
	"context"
	"maps"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/internal/kube/storage"
	"github.com/signet-k8s/signet/internal/stamp"
)

// HeldError says why an optional step was not written: it would have changed more than the object's metadata.
type HeldError struct {
	Why string
	// WayOn is a sentence that tells a user what to do about all objects that are held for this cause.
	WayOn string
}

func (e HeldError) Error() string { return e.Why }

const (
	wayPastMutator = "Update each one yourself when that change suits you, as with kubectl annotate, and Signet then " +
		"stamps it. " +
		"Or have the webhook or policy skip the server's requests"
	wayPastStorage = "Serve the storage version again, or make a served one the storage version"
)

// Check returns a HeldError if a step is optional and its patch would change the object outside metadata. It stores
// nothing.
func (c *Client) Check(ctx context.Context, obj *stamp.Object, step stamp.Step) error {
	if !step.Optional {
		return nil
	}
	target, err := c.Target(ctx, obj.Resource)
	if err != nil {
		return err
	}
	mayBeMutated := c.mayBeMutated(ctx, obj, step.Meta.Labels)
	if !target.Lossy && !mayBeMutated {
		return nil
	}
	before, err := c.Whole(ctx, obj)
	if err != nil {
		return err
	}
	if mayLoseFields(target, before) {
		return HeldError{
			"its storage version is not served, so a patch would erase any field that " + target.Version + " lacks",
			wayPastStorage,
		}
	}
	if !mayBeMutated {
		return nil
	}
	patch, err := obj.MergePatch(step.Meta)
	if err != nil {
		return err
	}
	after, err := c.dynamic.Resource(target.GroupVersionResource).Namespace(obj.Namespace).
		Patch(ctx, obj.Name, types.MergePatchType, patch, metav1.PatchOptions{
			FieldManager: FieldManager, DryRun: []string{metav1.DryRunAll},
		})
	if err != nil {
		return err
	}
	delete(before.Object, "metadata")
	delete(after.Object, "metadata")
	if field := firstDifference(before.Object, after.Object); field != "" {
		return HeldError{"a mutating webhook or policy would change its " + field, wayPastMutator}
	}
	return nil
}

// mayLoseFields is false of an object that was all written in the target's version, which then has all of its fields.
func mayLoseFields(target storage.Target, whole *unstructured.Unstructured) bool {
	inOtherVersion := func(entry metav1.ManagedFieldsEntry) bool { return entry.APIVersion != whole.GetAPIVersion() }
	entries := whole.GetManagedFields()
	return target.Lossy && (len(entries) == 0 || slices.ContainsFunc(entries, inOtherVersion))
}

// firstDifference names a field in which two objects differ. It looks only into spec, because the keys of other
// maps can be a Secret's.
func firstDifference(a, b map[string]any) string {
	keys := slices.Concat(slices.Collect(maps.Keys(a)), slices.Collect(maps.Keys(b)))
	slices.Sort(keys)
	for _, key := range keys {
		if reflect.DeepEqual(a[key], b[key]) {
			continue
		}
		innerA, _ := a[key].(map[string]any)
		innerB, _ := b[key].(map[string]any)
		if key == "spec" && len(innerA)+len(innerB) > 0 {
			return key + "." + firstDifference(innerA, innerB)
		}
		return key
	}
	return ""
}
