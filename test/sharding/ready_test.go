package sharding

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/cert"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/test/testbed"
)

// network stands between a replica and the API server.
type network func(*http.Request, http.RoundTripper) (*http.Response, error)

func forbidding(resource string, on *atomic.Bool) network {
	return func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if !on.Load() || !is(request, http.MethodGet, resource) {
			return next.RoundTrip(request)
		}
		answer := httptest.NewRecorder()
		answer.WriteHeader(http.StatusForbidden)
		return answer.Result(), nil
	}
}

func TestAFaultThatAllShareLeavesThemReady(t *testing.T) {
	s, log := startRing(t), &journal{}
	var forbidden atomic.Bool
	var all []*replica
	for _, name := range []string{"a", "b", "c"} {
		all = append(all, s.startNamedBehind(name, shard.Options{Revision: "v1"}, log, forbidding("secrets", &forbidden)))
	}
	s.settle(all...)
	awaitReady(t, all...)
	forbidden.Store(true)
	testbed.Must(t, all[2].stop()) // The others must list to take its share.
	testbed.Eventually(t, func() error {
		for _, r := range all[:2] {
			testbed.Equal(t, "the readiness of "+r.name, r.ReadyzCheck(nil), nil)
		}
		return testbed.Contains(message(s.Ring(), v1alpha1.ConditionAssigned), s.Name+"-a-", s.Name+"-b-", "forbidden")
	})
}

func TestWhileTheServerIsDownOnlyARolloutStops(t *testing.T) {
	s, log := newScope(t), &journal{}
	s.StartRing(ringSpec)
	s.settle(s.start("old", shard.Options{Revision: "v1"}, log.record))
	testbed.Must(t, server.Stop())
	defer func() {
		var err error
		server, err = cluster.StartServer(t.Context())
		testbed.Must(t, err)
	}()
	var always atomic.Bool
	always.Store(true)
	// These two start first, so their patience has run out by the time that the third is ready.
	next := s.start("next", shard.Options{Revision: "v2"}, log.record)
	broken := s.startNamedBehind("broken", shard.Options{Revision: "v1"}, log, forbidding("secrets", &always))
	awaitReady(t, s.start("restarted", shard.Options{Revision: "v1"}, log.record))
	testbed.Must(t, testbed.Contains(fmt.Sprint(next.ReadyzCheck(nil)), "check that the Signet server is running"))
	testbed.Must(t, testbed.Contains(fmt.Sprint(broken.ReadyzCheck(nil)), "Cannot list secrets"))
}

func TestAResourceThatIsLoadingExcusesNoFault(t *testing.T) {
	s, log := startRing(t), &journal{}
	s.settle(s.start("old", shard.Options{Revision: "v1"}, log.record))
	var always, loaded atomic.Bool
	always.Store(true)
	loadingOnce := func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if !is(request, http.MethodGet, "configmaps") || loaded.Swap(true) {
			return forbidding("secrets", &always)(request, next)
		}
		answer := httptest.NewRecorder()
		answer.Header().Set("Retry-After", "1")
		http.Error(answer, "storage is (re)initializing", http.StatusTooManyRequests)
		return answer.Result(), nil
	}
	next := s.startNamedBehind("next", shard.Options{Revision: "v2"}, log, loadingOnce)
	testbed.Eventually(t, func() error {
		err := next.ReadyzCheck(nil)
		if err == nil {
			t.Fatal("a replica that may not list Secrets is ready")
		}
		return testbed.Contains(fmt.Sprint(err, " ", loaded.Load()), "Cannot list secrets", "true")
	})
}

func TestAPodIsReadyToServeTheConversionsThatItsCacheNeeds(t *testing.T) {
	s := startRing(t)
	s.settle(s.start("old", shard.Options{Revision: "v1"}, (&journal{}).record))
	next := s.newReplica("next", cluster.Config, ctrl.Options{})
	s.join(next, shard.Options{Revision: "v2"})

	// As a Service does, this passes a request on only while the Pod is ready.
	var turnedAway atomic.Int64
	service := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if next.ReadyzCheck(nil) != nil {
			turnedAway.Add(1)
			http.Error(w, "no endpoints", http.StatusServiceUnavailable)
			return
		}
		convert(w, request)
	}))
	t.Cleanup(service.Close)
	ca, err := cert.EncodeCertificates(service.Certificate())
	testbed.Must(t, err)
	group := s.Name + ".example.com"
	definition := &apiextensionsv1.CustomResourceDefinition{Spec: apiextensionsv1.CustomResourceDefinitionSpec{
		Group: group, Scope: apiextensionsv1.NamespaceScoped, Names: apiextensionsv1.CustomResourceDefinitionNames{
			Plural: "things", Kind: "Thing",
		},
		Conversion: &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.WebhookConverter,
			Webhook: &apiextensionsv1.WebhookConversion{
				ClientConfig:             &apiextensionsv1.WebhookClientConfig{URL: &service.URL, CABundle: ca},
				ConversionReviewVersions: []string{"v1"},
			}},
	}}
	definition.Name = "things." + group
	for _, version := range []string{"v1", "v2"} {
		definition.Spec.Versions = append(definition.Spec.Versions, apiextensionsv1.CustomResourceDefinitionVersion{
			Name: version, Served: true, Storage: version == "v1", Schema: &apiextensionsv1.CustomResourceValidation{
				OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object"},
			},
		})
	}
	s.Create(definition)
	t.Cleanup(func() { testbed.Must(t, s.Client.Delete(context.Background(), definition)) })
	thing := func(version string) *unstructured.Unstructured {
		return &unstructured.Unstructured{
			Object: map[string]any{
				"apiVersion": group + "/" + version, "kind": "Thing", "metadata": map[string]any{"namespace": s.Name, "name": "a"},
			},
		}
	}
	testbed.Eventually(t, func() error { return s.Client.Create(t.Context(), thing("v1")) })

	testbed.Must(t, ctrl.NewControllerManagedBy(next.Member).For(&corev1.ConfigMap{}).
		Watches(thing("v2"), handler.Funcs{}).
		Complete(shard.Guard(next.Member, &corev1.ConfigMap{},
			reconcile.Func(func(context.Context, ctrl.Request) (ctrl.Result, error) { return ctrl.Result{}, nil }))))
	s.run(next)
	testbed.Eventually(t, func() error {
		return testbed.Contains(fmt.Sprint(rowOf(s.Ring(), next.LeaseName())), s.Name+"-next-")
	})
	if turnedAway.Load() == 0 {
		t.Error("no conversion failed for want of a ready Pod")
	}
}

// convert answers a ConversionReview between versions that have the same fields.
func convert(w http.ResponseWriter, request *http.Request) {
	var review apiextensionsv1.ConversionReview
	if err := json.NewDecoder(request.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	review.Response = &apiextensionsv1.ConversionResponse{
		UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess},
	}
	for _, raw := range review.Request.Objects {
		obj := &unstructured.Unstructured{}
		_ = obj.UnmarshalJSON(raw.Raw) // The API server refuses an empty answer.
		obj.SetAPIVersion(review.Request.DesiredAPIVersion)
		review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, runtime.RawExtension{Object: obj})
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review)
}
