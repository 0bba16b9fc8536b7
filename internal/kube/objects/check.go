package objects

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	before, err := c.whole(ctx, obj)
	if err != nil {
		return err
	}
	stored, err := metadataOf([]byte(before))
	if err != nil {
		return err
	}
	if mayLoseFields(target, stored.ManagedFields) {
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
	after, err := send(ctx, inJSON(c.json.Patch(types.MergePatchType), target.GroupVersionResource, obj.Namespace).
		Name(obj.Name).Param("fieldManager", FieldManager).Param("dryRun", metav1.DryRunAll).Body(patch))
	if err != nil {
		return err
	}
	fieldsBefore, fieldsAfter := gjson.Parse(before).Map(), gjson.ParseBytes(after).Map()
	delete(fieldsBefore, "metadata")
	delete(fieldsAfter, "metadata")
	if field := firstDifference(fieldsBefore, fieldsAfter); field != "" {
		return HeldError{"a mutating webhook or policy would change its " + field, wayPastMutator}
	}
	return nil
}

// mayLoseFields is false of an object that was all written in the target's version, which then has all of its fields.
func mayLoseFields(target storage.Target, entries []metav1.ManagedFieldsEntry) bool {
	version := target.GroupVersion().String()
	inOtherVersion := func(entry metav1.ManagedFieldsEntry) bool { return entry.APIVersion != version }
	return target.Lossy && (len(entries) == 0 || slices.ContainsFunc(entries, inOtherVersion))
}

// firstDifference names a field in which two objects differ. It looks only into spec, because the keys of other
// maps can be a Secret's.
func firstDifference(a, b map[string]gjson.Result) string {
	keys := slices.Concat(slices.Collect(maps.Keys(a)), slices.Collect(maps.Keys(b)))
	slices.Sort(keys)
	for _, key := range keys {
		if sameValue(a[key], b[key]) {
			continue
		}
		if key == "spec" && (a[key].IsObject() || b[key].IsObject()) {
			return strings.TrimSuffix(key+"."+firstDifference(a[key].Map(), b[key].Map()), ".")
		}
		return key
	}
	return ""
}

// sameValue compares JSON a level at a time, so that neither side is decoded whole.
func sameValue(a, b gjson.Result) bool {
	switch {
	case a.Raw == b.Raw:
		return true
	case a.IsObject() && b.IsObject():
		return maps.EqualFunc(a.Map(), b.Map(), sameValue)
	case a.IsArray() && b.IsArray():
		return slices.EqualFunc(a.Array(), b.Array(), sameValue)
	default:
		return a.Type == b.Type && a.String() == b.String()
	}
}
