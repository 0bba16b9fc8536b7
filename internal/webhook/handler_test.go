package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/ring/ringcache"
	"github.com/signet-k8s/signet/internal/stamp"
)

const ignorePath, failPath = "/stamp/r/1/uid/ignore", "/stamp/r/1/uid/fail"

type oneRing struct{ entry *ringcache.Entry }

func (b oneRing) Await(ring string, _ types.UID, _ int64, _ time.Time) *ringcache.Entry {
	if ring != "r" {
		return nil
	}
	return b.entry
}

// newHandler serves a Ring in which Secrets are roots, and own the ConfigMaps that name them.
func newHandler(t testing.TB, policy v1alpha1.FailurePolicy, get stamp.Getter) *Handler {
	ring := &v1alpha1.Ring{ObjectMeta: metav1.ObjectMeta{Name: "r", UID: "uid", Generation: 1}, Spec: v1alpha1.RingSpec{
		Partitions: 360, FailurePolicy: policy, Resources: []v1alpha1.Resource{
			{Resource: "secrets", Finalizer: &v1alpha1.Finalizer{}, RecordCreator: true},
			{
				Resource: "configmaps", Version: "v1",
				Owners: []v1alpha1.Owner{{Resource: "secrets", NameExpression: "object.data.owner"}},
			},
		},
	}}
	rules, problems := stamp.Compile(ring, "signet-system",
		func(name schema.GroupResource, _ string) (stamp.Mapping, error) {
			return stamp.Mapping{GroupVersionResource: name.WithVersion("v1"), Kind: name.Resource, Namespaced: true}, nil
		})
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	return &Handler{Rings: oneRing{&ringcache.Entry{Rules: rules}}, Log: logr.Discard(),
		Get: func(_ context.Context, id stamp.ID) (*stamp.Object, error) {
			return get(id)
		}}
}

func noOwners(stamp.ID) (*stamp.Object, error) { return nil, nil }

func creation(t testing.TB, resource, user string, object []byte) []byte {
	body, err := json.Marshal(admissionv1.AdmissionReview{Request: &admissionv1.AdmissionRequest{
		UID: "uid", Operation: admissionv1.Create, Namespace: "ns", Resource: metav1.GroupVersionResource{
			Version: "v1", Resource: resource,
		},
		UserInfo: authenticationv1.UserInfo{Username: user}, Object: runtime.RawExtension{Raw: object},
	}})
	if err != nil {
		t.Fatal(err)
	}
	return body
}

func post(t testing.TB, h *Handler, path string, body []byte) (int, *admissionv1.AdmissionResponse) {
	recorder := httptest.NewRecorder()
	h.ServeHTTP(recorder, httptest.NewRequest(http.MethodPost, path, bytes.NewReader(body)))
	var answer admissionv1.AdmissionReview
	if recorder.Code == http.StatusOK {
		if err := json.Unmarshal(recorder.Body.Bytes(), &answer); err != nil {
			t.Fatal(err)
		}
	}
	return recorder.Code, answer.Response
}

func TestOnlyFailDenies(t *testing.T) {
	panics := func(stamp.ID) (*stamp.Object, error) { panic("a bug") }
	for name, object := range map[string]string{
		"a panic":     `{"metadata":{"name":"a"},"data":{"owner":"b"}}`,
		"no metadata": `{}`,
		"wrong types": `{"metadata":{"name":"a","finalizers":7}}`,
	} {
		for _, policy := range []v1alpha1.FailurePolicy{v1alpha1.FailurePolicyIgnore, v1alpha1.FailurePolicyFail} {
			_, response := post(t, newHandler(t, policy, panics), "/stamp/r/1/uid/"+strings.ToLower(string(policy)),
				creation(t, "configmaps", "alice", []byte(object)))
			if response.Allowed != (policy == v1alpha1.FailurePolicyIgnore) || len(response.Warnings) != 1 ||
				response.Patch != nil {
				t.Errorf("%s under %s: %v", name, policy, response)
			}
		}
	}
}

func TestASlowOwnerIsLeftToTheBackfill(t *testing.T) {
	slow := func(stamp.ID) (*stamp.Object, error) {
		return nil, context.DeadlineExceeded
	}
	_, response := post(t, newHandler(t, v1alpha1.FailurePolicyFail, slow), failPath,
		creation(t, "configmaps", "alice", []byte(`{"metadata":{"name":"a"},"data":{"owner":"b"}}`)))
	if patch := string(response.Patch); !response.Allowed || !strings.Contains(patch, "partition") ||
		strings.Contains(patch, "owner") {
		t.Errorf("allowed %t with %s", response.Allowed, patch)
	}
}

func TestAReplicaThatLagsGoesByTheRegisteredPolicy(t *testing.T) {
	for _, c := range []struct {
		known v1alpha1.FailurePolicy
		path  string
		want  string
	}{
		{"Fail", "r/1/uid/fail", "stamped"},
		{"Fail", "r/2/uid/fail", "refused"},
		{"Ignore", "r/2/uid/fail", "refused"},
		{"Ignore", "r/2/uid/ignore", "stamped"},
	} {
		_, response := post(t, newHandler(t, c.known, noOwners), StampPrefix+c.path,
			creation(t, "secrets", "alice", []byte(`{"metadata":{"name":"a"}}`)))
		got := map[[2]bool]string{{true, true}: "stamped", {true, false}: "admitted", {false, false}: "refused"}[[2]bool{
			response.Allowed, response.Patch != nil,
		}]
		if got != c.want {
			t.Errorf("a replica that knows %s, called at %s: %s, want %s", c.known, c.path, got, c.want)
		}
	}
}

func TestNoBodyIsReadWithoutTheRingsUID(t *testing.T) {
	h := newHandler(t, v1alpha1.FailurePolicyIgnore, noOwners)
	for _, path := range []string{
		"/stamp/r", "/stamp/r/1", "/stamp/r/1/", "/stamp/r/1//ignore", "/stamp/r/1/uid", "/stamp/r/x/uid/ignore",
		"/stamp/r/1/guess/ignore", "/guard/r/1/guess/fail", "/stamp/gone/1/uid/ignore", ignorePath + "/more",
	} {
		body := bytes.NewReader(creation(t, "secrets", "alice", []byte(`{"metadata":{"name":"a"}}`)))
		recorder := httptest.NewRecorder()
		h.ServeHTTP(recorder, httptest.NewRequest(http.MethodPost, path, body))
		if read := body.Size() - int64(body.Len()); recorder.Code != http.StatusForbidden || read > 0 {
			t.Errorf("%s: status %d after reading %d bytes", path, recorder.Code, read)
		}
	}
}

func TestRequestsThatAreNoReviews(t *testing.T) {
	h := newHandler(t, v1alpha1.FailurePolicyFail, noOwners)
	for body, want := range map[string]int{
		"":                                     http.StatusBadRequest,
		strings.Repeat("[", 1<<20):             http.StatusBadRequest,
		strings.Repeat(" ", maxRequestBytes+1): http.StatusRequestEntityTooLarge,
	} {
		if code, _ := post(t, h, ignorePath, []byte(body)); code != want {
			t.Errorf("%.10q: status %d, want %d", body, code, want)
		}
	}
	deep := `{"request":{"uid":"u","operation":"CREATE","resource":{"resource":"configmaps"},"object":{"metadata":{},` +
		`"data":` +
		strings.Repeat("[", 1<<20) + strings.Repeat("]", 1<<20) + `}}}`
	if _, response := post(t, h, failPath, []byte(deep)); !strings.Contains(response.Result.Message, "depth") {
		t.Errorf("deep nesting: %v", response)
	}
}

func TestAnAccessReviewHasTheRequestersWholeIdentity(t *testing.T) {
	var got authorizationv1.SubjectAccessReviewSpec
	h := &Handler{Reviews: interceptor.NewClient(nil, interceptor.Funcs{
		Create: func(_ context.Context, _ client.WithWatch, obj client.Object, _ ...client.CreateOption) error {
			got = obj.(*authorizationv1.SubjectAccessReview).Spec
			return nil
		},
	})}
	review, err := parseReview(
		[]byte(`{"request":{"uid":"u","userInfo":{"username":"alice","uid":"7","groups":["dev"],"extra":{"scopes":["a"]}}}}`),
	)
	if err != nil {
		t.Fatal(err)
	}
	c := call{h: h, review: review, deadline: time.Now().Add(time.Minute)}
	allowed, _ := c.requesterMay("delete", &stamp.Resource{}, types.NamespacedName{Namespace: "ns", Name: "a"})
	want := authorizationv1.SubjectAccessReviewSpec{
		User: "alice", UID: "7", Groups: []string{"dev"}, Extra: map[string]authorizationv1.ExtraValue{"scopes": {"a"}},
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "delete", Namespace: "ns", Name: "a"},
	}
	if allowed || !reflect.DeepEqual(got, want) {
		t.Errorf("allowed %t after asking %+v, want %+v", allowed, got, want)
	}
}

func FuzzHandler(f *testing.F) {
	f.Add(creation(f, "secrets", "alice", []byte(`{"metadata":{"name":"a","labels":{"r.signet.dev/drain":"x"}}}`)))
	f.Add(creation(f, "configmaps", "alice", []byte(`{"metadata":{"generateName":"a"},"data":{"owner":"b"}}`)))
	f.Add(
		[]byte(
			`{"request":{"uid":"u","operation":"UPDATE","resource":{"resource":"secrets"},"object":{"metadata":{}},` +
				`"oldObject":{"metadata":{"labels":{"r.signet.dev/partition":"1"}}}}}`,
		),
	)
	h := newHandler(f, v1alpha1.FailurePolicyIgnore, noOwners)
	f.Fuzz(func(t *testing.T, body []byte) {
		code, response := post(t, h, ignorePath, body)
		if code == http.StatusOK && (!response.Allowed ||
			slices.ContainsFunc(response.Warnings, func(w string) bool { return strings.Contains(w, "internal error") })) {
			t.Fatalf("denied, or panicked: %v", response)
		}
	})
}

// The fast decoder must agree with the standard one on anything that an API server would send, and
// the patch must apply, leave all but metadata alone, and leave nothing for a second pass.
func FuzzDecoderAndPatch(f *testing.F) {
	f.Add("alice", []byte(`{"name":"a"}`), "plain")
	f.Add(
		"a\"\\\u2028", []byte(`{"name":"é😀","labels":{},"annotations":{"a/b~":"{\"metadata\":\"\\\\"},"finalizers":["x"]}`),
		`"metadata":{"name":"decoy"}\`,
	)
	f.Add(
		"",
		[]byte(`{"generateName":"a","labels":{"r.signet.dev/owner":"u"},"ownerReferences":[{"uid":"u","controller":false}]}`),
		"}]",
	)
	h := newHandler(f, v1alpha1.FailurePolicyIgnore, noOwners)
	f.Fuzz(func(t *testing.T, user string, metadata []byte, filler string) {
		var object struct {
			Data     map[string]string `json:"data"`
			Metadata metav1.ObjectMeta `json:"metadata"`
		}
		if json.Unmarshal(metadata, &object.Metadata) != nil {
			return
		}
		object.Data = map[string]string{"metadata": strings.ToValidUTF8(filler, ""), "object": "x"}
		user, data := strings.ToValidUTF8(user, ""), maps.Clone(object.Data)
		raw, err := json.Marshal(object)
		if err != nil {
			return
		}
		review, err := parseReview(creation(t, "secrets", user, raw))
		if err != nil {
			t.Fatal(err)
		}
		got, err := review.object("object", &stamp.Resource{})
		standard := &stamp.Object{ObjectMeta: object.Metadata}
		if err != nil || review.user != user || got.Name != standard.Name || got.GenerateName != standard.GenerateName ||
			!standard.Carries(got.Metadata()) {
			t.Fatalf("decoded %s as %+v, %v", raw, got, err)
		}

		_, response := post(t, h, ignorePath, creation(t, "secrets", user, raw))
		if response.Patch != nil {
			patch, err := jsonpatch.DecodePatch(response.Patch)
			if err == nil {
				raw, err = patch.Apply(raw)
			}
			object.Data = nil
			if err != nil || json.Unmarshal(raw, &object) != nil || !reflect.DeepEqual(object.Data, data) {
				t.Fatalf("applying %s gives %s, %v", response.Patch, raw, err)
			}
		}
		if _, response := post(t, h, ignorePath, creation(t, "secrets", user, raw)); response.Patch != nil {
			t.Fatalf("a second pass gives %s", response.Patch)
		}
	})
}
