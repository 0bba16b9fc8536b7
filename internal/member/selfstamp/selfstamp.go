// Package selfstamp keeps the partition label on the objects that a member writes. While the webhook is down,
// an object without it would be missing from the member's own cache, and its controller would make it again.
// Within the Ring's scope the webhook, when it is up, overrules whatever is set here.
// The package also keeps stamps out of Pod templates and selectors.
package selfstamp

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"net/http"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"
)

// fieldManager owns the label on an object that was created by an apply.
const fieldManager = "signet-member"

// Stamp says which partition the object of one request should have.
type Stamp struct {
	Label string
	// Stored are the labels that the object has now.
	Stored map[string]string
	// New returns the partition of an object that is being created, or nothing.
	New func(metav1.Object) string
}

// Send sends a write of one object. A body that it cannot read goes as it is, for the API server to judge.
func Send(next http.RoundTripper, req *http.Request, s Stamp) (*http.Response, error) {
	var edit func(body []byte) []byte
	switch contentType := mediaType(req.Header); {
	case req.Body == nil:
	case req.Method == http.MethodPost:
		edit = func(body []byte) []byte { return s.label(contentType, body, s.New) }
	case contentType == string(types.ApplyYAMLPatchType):
		return s.apply(next, req)
	case s.Stored[s.Label] == "":
	case req.Method == http.MethodPut:
		edit = func(body []byte) []byte { return s.label(contentType, body, s.keep) }
	case contentType == string(types.MergePatchType) || contentType == string(types.StrategicMergePatchType):
		edit = s.keepInPatch
	}
	if edit == nil {
		return next.RoundTrip(req)
	}
	body, err := readAndClose(req.Body)
	if err != nil {
		return nil, err
	}
	return next.RoundTrip(withBody(req, edit(body)))
}

func (s Stamp) keep(obj metav1.Object) string {
	if labels.Set(obj.GetLabels()).Has(s.Label) {
		return ""
	}
	return s.Stored[s.Label]
}

// label returns an object's body with the partition, if there is one.
func (s Stamp) label(contentType string, body []byte, partitionOf func(metav1.Object) string) []byte {
	codec := codecFor(contentType)
	obj, metadata, err := decode(codec, body)
	if err != nil {
		return body
	}
	partition := partitionOf(metadata)
	if partition == "" {
		return body
	}
	metadata.SetLabels(labels.Merge(metadata.GetLabels(), labels.Set{s.Label: partition}))
	if labelled, err := runtime.Encode(codec, obj); err == nil {
		return labelled
	}
	return body
}

// keepInPatch takes the removal of the label out of a merge patch. A controller sends one when it sets its child's
// labels as a whole.
func (s Stamp) keepInPatch(body []byte) []byte {
	var patch map[string]any
	if !bytes.Contains(body, []byte("null")) || utiljson.Unmarshal(body, &patch) != nil {
		return body
	}
	metadata, _ := patch["metadata"].(map[string]any)
	if value, found := metadata["labels"]; found && value == nil {
		each := map[string]any{}
		for key := range s.Stored {
			each[key] = nil
		}
		metadata["labels"] = each
	}
	changes, _ := metadata["labels"].(map[string]any)
	if value, found := changes[s.Label]; !found || value != nil {
		return body
	}
	delete(changes, s.Label)
	kept, _ := json.Marshal(patch) // It was decoded from JSON.
	return kept
}

// apply labels an object that an apply has created, by a second request. In the apply itself, the label would come
// to belong to the controller, whose next apply would remove it. An apply names its object, so it can be repeated.
func (s Stamp) apply(next http.RoundTripper, req *http.Request) (*http.Response, error) {
	created, err := next.RoundTrip(req)
	if err != nil || created.StatusCode != http.StatusCreated || req.URL.Query().Has("dryRun") {
		return created, err
	}
	body, err := readAndClose(created.Body)
	if err != nil {
		return nil, err
	}
	created.Body = io.NopCloser(bytes.NewReader(body))
	_, metadata, undecodable := decode(codecFor(mediaType(created.Header)), body)
	if undecodable != nil || labels.Set(metadata.GetLabels()).Has(s.Label) {
		return created, nil
	}
	partition := s.New(metadata)
	if partition == "" {
		return created, nil
	}
	patch := withBody(req, fmt.Appendf(nil, `{"metadata":{"uid":%q,"labels":{%q:%q}}}`, metadata.GetUID(),
		s.Label, partition))
	patch.Header.Set("Content-Type", string(types.MergePatchType))
	patch.URL.RawQuery = "fieldManager=" + fieldManager
	// If the patch fails, the apply has still succeeded, and the server labels the object when it is back.
	patched, err := next.RoundTrip(patch)
	if err != nil {
		return created, nil
	}
	if patched.StatusCode != http.StatusOK {
		return created, patched.Body.Close()
	}
	// The caller needs the newer resourceVersion.
	patched.Status, patched.StatusCode = created.Status, created.StatusCode
	return patched, nil
}

var protobufCodec = protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)

func codecFor(contentType string) runtime.Codec {
	if contentType == runtime.ContentTypeProtobuf {
		return protobufCodec // Only the built-in kinds have this form.
	}
	return unstructured.UnstructuredJSONScheme
}

func decode(codec runtime.Codec, body []byte) (runtime.Object, metav1.Object, error) {
	obj, err := runtime.Decode(codec, body)
	if runtime.IsMissingKind(err) && codec == unstructured.UnstructuredJSONScheme {
		kindless := &unstructured.Unstructured{} // The API server takes the kind from the path.
		return kindless, kindless, utiljson.Unmarshal(body, &kindless.Object)
	}
	if err != nil {
		return nil, nil, err
	}
	metadata, err := meta.Accessor(obj)
	return obj, metadata, err
}

func mediaType(header http.Header) string {
	parsed, _, _ := mime.ParseMediaType(header.Get("Content-Type"))
	return parsed
}

func readAndClose(body io.ReadCloser) ([]byte, error) {
	defer body.Close()
	return io.ReadAll(body)
}

func withBody(req *http.Request, body []byte) *http.Request {
	req = req.Clone(req.Context())
	req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	req.Body, req.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return req
}
