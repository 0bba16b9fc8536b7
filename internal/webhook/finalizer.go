package webhook

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/managed"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/stamp"
)

// finalizerCondition matches a request for a deleted object that may be an operator's server-side apply without its
// finalizer. Such an apply removes only what its manager alone owns, and Signet added the finalizer before the operator
// could.
func finalizerCondition(rules *stamp.Rules, res *stamp.Resource, serverUser string) string {
	entries := func(object, test string) string {
		return fmt.Sprintf(
			"%s.metadata.?managedFields.orValue([]).exists(e, e.?manager == request.?options.?fieldManager && "+
				"!has(e.subresource) && %s)", object, test,
		)
	}
	owns := fmt.Sprintf(`e.?fieldsV1[?"f:metadata"][?"f:finalizers"][?%q].hasValue()`, "v:"+strconv.Quote(res.Finalizer))
	givesUp := allOf(entries("oldObject", owns), not(entries("object", owns)))
	// Another controller sends the same once it has removed a finalizer of its own, but it has no right to follow the
	// Ring.
	isMember := fmt.Sprintf(`authorizer.group(%q).resource("rings").name(%q).check("watch").allowed()`, v1alpha1.Domain,
		rules.Ring.Name)
	isEmpty := allOf(not(entries("object", "true")), "object.metadata.finalizers == oldObject.metadata.finalizers",
		isMember)
	return allOf("has(oldObject.metadata.deletionTimestamp)", "request.?options.?fieldManager.hasValue()",
		not(sentBy(serverUser)),
		hasFinalizer("oldObject", res.Finalizer), hasFinalizer("object", res.Finalizer), anyOf(givesUp, isEmpty))
}

// yieldFinalizer returns the patch for a request that finalizerCondition matches.
//
// A manager that gives the finalizer up has it removed. One that never owned it is made its owner, because admission
// cannot tell an empty apply from any other write without effect. That change brings the operator back, and its next
// apply removes it.
func (r *review) yieldFinalizer(obj *stamp.Object) ([]byte, error) {
	manager, finalizer := gjson.GetBytes(r.raw, "request.options.fieldManager").Str, obj.Resource.Finalizer
	if manager == "" || !slices.Contains(obj.Finalizers, finalizer) {
		return nil, nil
	}
	var before, after []metav1.ManagedFieldsEntry
	if err := errors.Join(r.decode("oldObject.metadata.managedFields", &before),
		r.decode("object.metadata.managedFields", &after)); err != nil {
		return nil, err
	}
	field := managed.Finalizer(finalizer)
	after = slices.DeleteFunc(after, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager != manager && managed.IsGrant(entry, field)
	})
	switch {
	case slices.ContainsFunc(managed.Owners(after, field), isRealOwner):
		return nil, nil
	case slices.Contains(managed.Owners(before, field), manager):
		m := obj.Metadata()
		m.Finalizers = slices.DeleteFunc(m.Finalizers, func(name string) bool { return name == finalizer })
		return obj.JSONPatch(m)
	default:
		value, err := json.Marshal(append(after,
			managed.Grant(manager, gjson.GetBytes(r.raw, "request.object.apiVersion").Str, field)))
		return fmt.Appendf(nil, `[{"op":"add","path":"/metadata/managedFields","value":%s}]`, value), err
	}
}

// listManager is not the backfill's manager, because a second entry of one name would replace the first.
const listManager = objects.FieldManager + "-webhook"

// holdFinalizers extends a patch that adds a finalizer, so that Signet owns the list though none of its items. Nobody
// owns what a webhook adds, and the last manager to apply a finalizer of its own would otherwise take the whole list
// away with that.
func (r *review) holdFinalizers(patch []byte) []byte {
	entries := gjson.GetBytes(r.raw, "request.object.metadata.managedFields")
	if entries.Get(`#(operation=="Update")#.fieldsV1.f:metadata.f:finalizers|0`).Exists() {
		return patch
	}
	entry := fmt.Sprintf(`{"manager":%q,"operation":"Update","apiVersion":%s,"fieldsType":"FieldsV1",`+
		`"fieldsV1":{"f:metadata":{"f:finalizers":{}}}}`,
		listManager, cmp.Or(gjson.GetBytes(r.raw, "request.object.apiVersion").Raw, `""`))
	path := "/metadata/managedFields/-"
	if !entries.IsArray() {
		path, entry = "/metadata/managedFields", "["+entry+"]"
	}
	return fmt.Appendf(bytes.TrimSuffix(patch, []byte("]")), `,{"op":"add","path":%q,"value":%s}]`, path, entry)
}

// isRealOwner is false of the managers that own a finalizer only because Signet added it. The API server makes up the
// second for all that an object without managedFields has at its first apply.
func isRealOwner(manager string) bool {
	return manager != objects.FieldManager && manager != "before-first-apply"
}

func (r *review) decode(path string, entries *[]metav1.ManagedFieldsEntry) error {
	return json.Unmarshal([]byte(cmp.Or(gjson.GetBytes(r.raw, "request."+path).Raw, "null")), entries)
}
