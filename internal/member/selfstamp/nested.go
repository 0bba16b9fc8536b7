package selfstamp

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// stampKey matches the labels that any Ring stamps, also as the end of a JSON pointer.
var stampKey = regexp.MustCompile(`\.` + regexp.QuoteMeta(v1alpha1.Domain) + `(/|~1)(partition|drain|owner(-[0-9]+)?)$`)

// IsStamp reports whether a label is one that a Ring stamps.
func IsStamp(key string) bool {
	return strings.Contains(key, v1alpha1.Domain) && stampKey.MatchString(key)
}

type fields = map[string]any

// Stored returns a copy of the object that a request is for, or nil. Unless it is needed, only a cached one will do.
type Stored func(needed bool) fields

// LeaveOut returns a write without the stamps that it has anywhere but in the object's own metadata. A controller has
// copied those from a parent, as into a Pod template, where each change of partition would roll the Pods. Those that
// the stored object already has stay as they are. A write is left unread unless it has the text sign, which is empty
// for an object that may have an immutable selector.
func LeaveOut(req *http.Request, stored Stored, sign string) (*http.Request, error) {
	if req.Body == nil {
		return req, nil
	}
	body, err := readAndClose(req.Body)
	if err != nil {
		return nil, err
	}
	if !bytes.Contains(body, []byte(sign)) {
		return withBody(req, body), nil
	}
	contentType := mediaType(req.Header)
	merges := contentType == string(types.MergePatchType) || contentType == string(types.StrategicMergePatchType)
	edit := func(obj fields) bool { return write{merges}.leaveOut(obj, stored) }
	switch contentType {
	case string(types.JSONPatchType):
		body = editOperations(body, stored)
	case runtime.ContentTypeProtobuf:
		body = editProtobuf(body, edit)
	default:
		body = editJSON(body, edit)
	}
	return withBody(req, body), nil
}

// write says how a request's body is applied. One that merges keeps the stored keys of each map.
type write struct{ merges bool }

func (w write) leaveOut(obj fields, read Stored) (changed bool) {
	metadata, hasMetadata := obj["metadata"]
	delete(obj, "metadata")
	stored := read(hasStamps(obj))
	forgetPlaces(stored)
	changed = w.settle("", obj, stored)
	changed = keepSelector(obj, stored) || changed
	if hasMetadata {
		obj["metadata"] = metadata
	}
	return changed
}

// forgetPlaces takes the partition out of a stored child's selector of other objects' Pods, because a later Pod has
// none. An object with no owner may be a user's, whose selector stays as it is.
func forgetPlaces(stored fields) {
	owners, _, _ := unstructured.NestedFieldNoCopy(stored, "metadata", "ownerReferences")
	spec, _ := stored["spec"].(fields)
	if owners == nil || spec["template"] != nil {
		return
	}
	for _, path := range [][]string{{"selector"}, {"selector", "matchLabels"}, {"podSelector", "matchLabels"}} {
		found, _, _ := unstructured.NestedFieldNoCopy(spec, path...)
		terms, _ := found.(fields)
		maps.DeleteFunc(terms, func(key string, _ any) bool { return IsStamp(key) && !strings.Contains(key, "/owner") })
	}
}

// selectsByStampsAlone reports whether a field is a selector that would match everything without its stamps.
func selectsByStampsAlone(name string, terms fields) bool {
	isOther := func(key string) bool { return !IsStamp(key) }
	return (name == "selector" || name == "matchLabels") && !slices.ContainsFunc(slices.Collect(maps.Keys(terms)), isOther)
}

func hasStamps(value any) bool {
	switch value := value.(type) {
	case fields:
		for key, inner := range value {
			if IsStamp(key) || hasStamps(inner) {
				return true
			}
		}
	case []any:
		return slices.ContainsFunc(value, hasStamps)
	}
	return false
}

// settle gives each stamp in sent the value that it has in the same place of stored, or else removes it. name is
// that of the field whose value sent is.
func (w write) settle(name string, sent, stored any) (changed bool) {
	switch sent := sent.(type) {
	case fields:
		storedFields, _ := stored.(fields)
		if selectsByStampsAlone(name, sent) && (!w.merges || selectsByStampsAlone(name, storedFields)) {
			return false
		}
		for key, value := range sent {
			kept, isStored := storedFields[key].(string)
			switch text, isText := value.(string); {
			case !IsStamp(key):
				changed = w.settle(key, value, storedFields[key]) || changed
			case isStored && (!isText || text != kept):
				sent[key], changed = kept, true
			case !isStored && isText:
				delete(sent, key)
				changed = true
			}
		}
	case []any:
		storedItems, _ := stored.([]any)
		for i, item := range sent {
			var storedItem any
			if i < len(storedItems) {
				storedItem = storedItems[i]
			}
			changed = w.settle(name, item, storedItem) || changed
		}
	}
	return changed
}

// keepSelector puts back the stamps of a workload's stored selector, which cannot change and must match the template.
func keepSelector(sent, stored fields) (changed bool) {
	selector, _, _ := unstructured.NestedStringMap(stored, "spec", "selector", "matchLabels")
	for _, path := range [][]string{{"spec", "selector", "matchLabels"}, {"spec", "template", "metadata", "labels"}} {
		found, _, _ := unstructured.NestedFieldNoCopy(sent, path...)
		labels, isSent := found.(fields)
		for key, value := range selector {
			if isSent && IsStamp(key) && labels[key] != value {
				labels[key], changed = value, true
			}
		}
	}
	return changed
}

// editJSON also takes the YAML of an apply. Like the other two, it returns a body that it cannot read as it is.
func editJSON(body []byte, edit func(fields) bool) []byte {
	var obj fields
	if utiljson.Unmarshal(body, &obj) != nil {
		text, err := yaml.YAMLToJSON(body)
		if err != nil || utiljson.Unmarshal(text, &obj) != nil {
			return body
		}
	}
	if !edit(obj) {
		return body
	}
	edited, _ := json.Marshal(obj) // It was decoded from JSON.
	return edited
}

func editProtobuf(body []byte, edit func(fields) bool) []byte {
	typed, err := runtime.Decode(protobufCodec, body)
	if err != nil {
		return body
	}
	obj, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil || !edit(obj) || runtime.DefaultUnstructuredConverter.FromUnstructured(obj, typed) != nil {
		return body
	}
	if edited, err := runtime.Encode(protobufCodec, typed); err == nil {
		return edited
	}
	return body
}

func editOperations(body []byte, read Stored) []byte {
	var operations []fields
	if utiljson.Unmarshal(body, &operations) != nil {
		return body
	}
	kept, changed := []fields{}, false
	for _, operation := range operations {
		switch path, _ := operation["path"].(string); {
		case !strings.HasPrefix(path, "/") || strings.HasPrefix(path+"/", "/metadata/") || operation["op"] == "test":
		case IsStamp(path):
			changed = true
			continue
		case hasStamps(operation["value"]):
			steps := strings.Split(path, "/")[1:]
			stored, _, _ := unstructured.NestedFieldNoCopy(read(true), steps...)
			changed = write{}.settle(steps[len(steps)-1], operation["value"], stored) || changed
		}
		kept = append(kept, operation)
	}
	if !changed {
		return body
	}
	edited, _ := json.Marshal(kept) // They were decoded from JSON.
	return edited
}
