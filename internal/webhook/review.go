package webhook

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tidwall/gjson"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/signet-k8s/signet/internal/kube/pick"
	"github.com/signet-k8s/signet/internal/stamp"
)

// review is an AdmissionReview whose fields are looked up with gjson, which skips what it is not asked for.
// encoding/json would scan the whole body, and make BenchmarkHandler 2 to 80 times as slow at 100 KB.
type review struct {
	raw         []byte
	uid         types.UID
	operation   admissionv1.Operation
	resource    schema.GroupResource
	user        string
	subresource string
	// bodies has the fields of "object" and "oldObject" that expressions read, as JSON.
	bodies map[string][]byte
}

func parseReview(raw []byte) (*review, error) {
	// The API server writes these fields before the objects, so each look-up ends early.
	field := func(path string) string { return gjson.GetBytes(raw, path).Str }
	r := &review{
		raw:       raw,
		uid:       types.UID(field("request.uid")),
		operation: admissionv1.Operation(field("request.operation")),
		resource:  schema.GroupResource{Group: field("request.resource.group"), Resource: field("request.resource.resource")},
		user:      field("request.userInfo.username"),
	}
	// This field is usually absent, and a look-up would then go through the objects.
	if r.operation == admissionv1.Update {
		r.subresource = field("request.subResource")
	}
	if r.uid == "" {
		return nil, errors.New("the body is not an AdmissionReview with a request")
	}
	return r, nil
}

func (r *review) userInfo() []byte { return []byte(gjson.GetBytes(r.raw, "request.userInfo").Raw) }

// pickBodies takes from the request what the resource's expressions read, and reserves the memory to decode that.
func (r *review) pickBodies(res *stamp.Resource, memory *reservation) error {
	if res == nil || !res.ReadsBody {
		return nil
	}
	r.bodies = map[string][]byte{}
	fields, request := res.StampFields(), gjson.GetBytes(r.raw, "request")
	for _, which := range []string{"object", "oldObject"} {
		r.bodies[which] = fields.From(request.Get(which).Raw)
		if err := memory.add(pick.DecodedBytes(r.bodies[which])); err != nil {
			return err
		}
	}
	return nil
}

// objects returns the stored object, which is nil for a create, and the requested one, which is nil for a delete.
func (r *review) objects(res *stamp.Resource) (old, obj *stamp.Object, err error) {
	if r.operation != admissionv1.Create {
		old, err = r.object("oldObject", res)
	}
	if r.operation != admissionv1.Delete && err == nil {
		obj, err = r.object("object", res)
	}
	return old, obj, err
}

// object returns the request's "object" or "oldObject". It picks out the metadata that stamping reads,
// because decoding an ObjectMeta, with its managedFields, makes the handler 1.3 to 1.7 times as slow at 100 KB.
func (r *review) object(which string, res *stamp.Resource) (*stamp.Object, error) {
	metadata := gjson.GetBytes(r.raw, "request."+which+".metadata")
	if !metadata.IsObject() {
		return nil, fmt.Errorf("request.%s has no metadata", which)
	}
	obj := &stamp.Object{Resource: res}
	var err error
	metadata.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "name":
			obj.Name = value.Str
		case "generateName":
			obj.GenerateName = value.Str
		case "namespace":
			obj.Namespace = value.Str
		case "labels":
			obj.Labels = stringMap(value)
		case "annotations":
			obj.Annotations = stringMap(value)
		case "finalizers":
			err = json.Unmarshal([]byte(value.Raw), &obj.Finalizers)
		case "ownerReferences":
			err = json.Unmarshal([]byte(value.Raw), &obj.OwnerReferences)
		case "uid":
			obj.UID = types.UID(value.Str)
		case "resourceVersion":
			obj.ResourceVersion = value.Str
		case "deletionTimestamp":
			if value.Type != gjson.Null {
				obj.DeletionTimestamp = &metav1.Time{}
			}
		}
		return err == nil
	})
	// The API server drops these of a new object, which can have them from a saved copy.
	if r.operation == admissionv1.Create {
		obj.UID, obj.ResourceVersion, obj.DeletionTimestamp = "", "", nil
	}
	if err != nil {
		return nil, fmt.Errorf("request.%s.metadata: %w", which, err)
	}
	if !res.Namespaced {
		obj.Namespace = ""
	} else if obj.Namespace == "" {
		obj.Namespace = gjson.GetBytes(r.raw, "request.namespace").Str
	}
	if res.ReadsBody {
		if err := utiljson.Unmarshal(r.bodies[which], &obj.Body); err != nil {
			return nil, fmt.Errorf("request.%s: %w", which, err)
		}
	}
	return obj, nil
}

func stringMap(object gjson.Result) map[string]string {
	if !object.IsObject() {
		return nil
	}
	values := map[string]string{}
	object.ForEach(func(key, value gjson.Result) bool {
		values[key.Str] = value.Str
		return true
	})
	return values
}
