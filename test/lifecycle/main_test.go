// Package lifecycle_test tests pkg/lifecycle and the ledger example on a real control plane.
package lifecycle_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/signet-k8s/signet/examples/ledger/api"
	"github.com/signet-k8s/signet/pkg/lifecycle"
	"github.com/signet-k8s/signet/test/testbed"
)

const (
	finalizer = "example.com/ours"
	pause     = `{"metadata":{"labels":{"signet.dev/paused":"true"}}}`
	resume    = `{"metadata":{"labels":{"signet.dev/paused":null}}}`
)

var cluster *testbed.Cluster

func TestMain(m *testing.M) {
	opts := testbed.Options{CRDs: []string{testbed.Path("examples/ledger/crds"), "testdata/crds.yaml"}}
	testbed.Main(m, opts, func(ctx context.Context, c *testbed.Cluster) error {
		cluster = c
		if err := api.AddToScheme(c.Client.Scheme()); err != nil {
			return err
		}
		_, err := c.StartServer(ctx)
		return err
	})
}

// wire records the patches of a client, and lets a test act just before one is sent.
type wire struct {
	mu      sync.Mutex
	patches []patch
	before  func(patch)
}

type patch struct{ path, contentType, body string }

func (p patch) onStatus() bool { return strings.HasSuffix(p.path, "/status") }

func (w *wire) config() *rest.Config {
	config := rest.CopyConfig(cluster.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return promhttp.RoundTripperFunc(func(r *http.Request) (*http.Response, error) {
			if r.Method != http.MethodPatch {
				return next.RoundTrip(r)
			}
			body, err := io.ReadAll(r.Body)
			if err != nil {
				return nil, err
			}
			r.Body = io.NopCloser(bytes.NewReader(body))
			p := patch{r.URL.Path, r.Header.Get("Content-Type"), string(body)}
			w.mu.Lock()
			w.patches = append(w.patches, p)
			w.mu.Unlock()
			if w.before != nil {
				w.before(p)
			}
			return next.RoundTrip(r)
		})
	})
	return config
}

func (w *wire) statusPatches() []patch {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.patches), func(p patch) bool { return !p.onStatus() })
}

func (w *wire) client(t *testing.T) client.Client {
	c, err := client.New(w.config(), client.Options{Scheme: cluster.Client.Scheme(), Mapper: cluster.Client.RESTMapper()})
	testbed.Must(t, err)
	return c
}

func (w *wire) patcher(t *testing.T) *lifecycle.StatusPatcher {
	c := w.client(t)
	return lifecycle.NewStatusPatcher(c, c)
}

// script is an actuator that records its calls. Without a function, a method succeeds at once.
type script[T client.Object] struct {
	reconcile func(T) (lifecycle.Result, error)
	delete    func(T) (lifecycle.DeleteResult, error)

	mu    sync.Mutex
	calls map[string][]time.Time
}

func (a *script[T]) record(verb string, obj T) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.calls == nil {
		a.calls = map[string][]time.Time{}
	}
	a.calls[verb+" "+obj.GetName()] = append(a.calls[verb+" "+obj.GetName()], time.Now())
}

func (a *script[T]) Reconcile(_ context.Context, obj T) (lifecycle.Result, error) {
	a.record("Reconcile", obj)
	if a.reconcile == nil {
		return lifecycle.Result{}, nil
	}
	return a.reconcile(obj)
}

func (a *script[T]) Delete(_ context.Context, obj T) (lifecycle.DeleteResult, error) {
	a.record("Delete", obj)
	if a.delete == nil {
		return lifecycle.DeleteResult{Release: true}, nil
	}
	return a.delete(obj)
}

// times returns when a call such as "Delete a" was made.
func (a *script[T]) times(call string) []time.Time {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.calls[call])
}

func (a *script[T]) await(t *testing.T, call string, n int) []time.Time {
	t.Helper()
	testbed.Eventually(t, func() error {
		if got := len(a.times(call)); got < n {
			return fmt.Errorf("%s was called %d times, want %d", call, got, n)
		}
		return nil
	})
	return a.times(call)
}

func (a *script[T]) expect(t *testing.T, call string, n int) {
	t.Helper()
	if got := len(a.times(call)); got != n {
		t.Errorf("%s was called %d times, want %d", call, got, n)
	}
}

func newManager(t *testing.T, s *testbed.Scope, w *wire) ctrl.Manager {
	mgr, err := ctrl.NewManager(w.config(), ctrl.Options{
		Scheme:     cluster.Client.Scheme(),
		Cache:      cache.Options{DefaultNamespaces: map[string]cache.Config{s.Name: {}}},
		Controller: config.Controller{SkipNameValidation: new(true)},
		Metrics:    metricsserver.Options{BindAddress: "0"},
	})
	testbed.Must(t, err)
	return mgr
}

func start(t *testing.T, mgr ctrl.Manager) {
	done := make(chan error)
	go func() { done <- mgr.Start(t.Context()) }()
	t.Cleanup(func() { testbed.Must(t, <-done) })
}

// drive runs an actuator on the scope's namespace until the test ends.
func drive[T client.Object](
	t *testing.T, s *testbed.Scope, w *wire, example T, a lifecycle.Actuator[T], opts lifecycle.Options[T],
) {
	mgr := newManager(t, s, w)
	r, err := lifecycle.New(mgr, example, a, opts)
	testbed.Must(t, err)
	testbed.Must(t, r.Builder().Complete(r))
	start(t, mgr)
}

func entry(m metav1.ObjectMeta) *api.Entry { return &api.Entry{ObjectMeta: m} }

func custom(kind string, m metav1.ObjectMeta) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetAPIVersion("test.example.com/v1")
	u.SetKind(kind)
	u.SetNamespace(m.Namespace)
	u.SetName(m.Name)
	return u
}

func pod(m metav1.ObjectMeta) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: m, Spec: testbed.Deployment(m).Spec.Template.Spec}
}

func condition(conditionType, message string) metav1.Condition {
	return metav1.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: "Tested", Message: message}
}

func ownedBy(m metav1.ObjectMeta, apiVersion, kind string, owner client.Object) metav1.ObjectMeta {
	m.OwnerReferences = append(m.OwnerReferences, metav1.OwnerReference{
		APIVersion: apiVersion, Kind: kind, Name: owner.GetName(), UID: owner.GetUID(),
	})
	return m
}

func awaitFinalizers(s *testbed.Scope, obj client.Object, want ...string) {
	s.Await(obj, func() error {
		if !slices.Equal(obj.GetFinalizers(), want) {
			return fmt.Errorf("the finalizers are %v, want %v", obj.GetFinalizers(), want)
		}
		return nil
	})
}

// withClient is a manager whose client is another.
type withClient struct {
	ctrl.Manager
	client client.Client
}

func (m withClient) GetClient() client.Client { return m.client }

func uncached(t *testing.T, s *testbed.Scope, w *wire) ctrl.Manager {
	return withClient{newManager(t, s, w), w.client(t)}
}

// awaitAdmission waits until the API server calls the webhook, by which an object gets a finalizer.
func awaitAdmission(t *testing.T, obj client.Object) {
	testbed.Eventually(t, func() error {
		probe := obj.DeepCopyObject().(client.Object)
		if err := cluster.Client.Create(t.Context(), probe, client.DryRunAll); err != nil || len(probe.GetFinalizers()) > 0 {
			return err
		}
		return errors.New("a new object gets no finalizer")
	})
}
