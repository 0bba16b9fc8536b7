package webhook

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// benchmarkReview returns a review of a Secret that needs a patch: a create, or an update that drops
// the stamps. kubectl apply repeats the whole object in an annotation, so an applied Secret has half
// of its size in its metadata.
func benchmarkReview(t testing.TB, operation admissionv1.Operation, size int, applied bool) []byte {
	secret := &corev1.Secret{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: metav1.ObjectMeta{
		Namespace: "ns", Name: "a", Labels: map[string]string{"app": "shop", "tier": "web"},
		ManagedFields: []metav1.ManagedFieldsEntry{{
			Manager: "kubectl", Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: "v1", Time: new(metav1.Now()),
			FieldsType: "FieldsV1",
			FieldsV1: &metav1.FieldsV1{
				Raw: []byte(`{"f:data":{".":{},"f:value":{}},"f:metadata":{"f:labels":{".":{},"f:app":{},"f:tier":{}}}}`),
			},
		}},
	}}
	if applied {
		size /= 2
		secret.Annotations = map[string]string{
			corev1.LastAppliedConfigAnnotation: fmt.Sprintf(`{"data":{"value":%q}}`, strings.Repeat("A", size)),
		}
	}
	secret.Data = map[string][]byte{"value": make([]byte, size*3/4)} // Base64 makes it a third longer.
	kind := metav1.GroupVersionKind{Version: "v1", Kind: "Secret"}
	resource := metav1.GroupVersionResource{Version: "v1", Resource: "secrets"}
	request := &admissionv1.AdmissionRequest{
		UID: "7f0b2b52-5f3c-4b1e-9d55-0c1f6a1f2e3d", Kind: kind, Resource: resource, RequestKind: &kind,
		RequestResource: &resource,
		Namespace:       "ns", Name: "a", Operation: operation, Object: runtime.RawExtension{Object: secret},
		UserInfo: authenticationv1.UserInfo{Username: "alice", Groups: []string{"system:authenticated"}},
	}
	if operation == admissionv1.Update {
		old := secret.DeepCopy()
		old.Labels[v1alpha1.PartitionLabel("r")], old.Finalizers = "7", []string{v1alpha1.ObjectFinalizer("r")}
		metav1.SetMetaDataAnnotation(&old.ObjectMeta, v1alpha1.AnnotationCreatedBy, "alice")
		request.OldObject.Object = old
	}
	body, err := json.Marshal(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"}, Request: request,
	})
	if err != nil {
		t.Fatal(err)
	}
	return body
}

func BenchmarkHandler(b *testing.B) {
	h := newHandler(b, v1alpha1.FailurePolicyFail, noOwners)
	for _, operation := range []admissionv1.Operation{admissionv1.Create, admissionv1.Update} {
		for _, c := range []struct {
			name    string
			size    int
			applied bool
		}{{"1KB", 1 << 10, false}, {"100KB", 100 << 10, false}, {"100KB applied", 100 << 10, true}} {
			b.Run(string(operation)+"/"+c.name, func(b *testing.B) {
				body := benchmarkReview(b, operation, c.size, c.applied)
				if _, response := post(b, h, ignorePath, body); !bytes.Contains(response.Patch, []byte("partition")) {
					b.Fatalf("not stamped: %v", response)
				}
				reader, recorder := bytes.NewReader(nil), &httptest.ResponseRecorder{}
				request := httptest.NewRequest(http.MethodPost, ignorePath, io.NopCloser(reader))
				b.ReportAllocs()
				for b.Loop() {
					reader.Reset(body)
					h.ServeHTTP(recorder, request)
				}
			})
		}
	}
}
