package backfill

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/reconcile/backfill/progress"
	"github.com/signet-k8s/signet/internal/ring/ringcache"
	"github.com/signet-k8s/signet/internal/stamp"
)

// What the backfill does with a real API server is tested under test/. These are orders of events
// that one cannot be made to produce.

// drainFixture is a pipeline that has no workers and no watch, and a ConfigMap whose drain is requested.
type drainFixture struct {
	*pipeline
	t       *testing.T
	obj     *stamp.Object
	deleted chan struct{}
	// gets and patches count the requests for the object.
	gets, patches atomic.Int64
}

func newDrainFixture(t *testing.T) *drainFixture {
	ring := &v1alpha1.Ring{ObjectMeta: metav1.ObjectMeta{Name: "r"}, Spec: v1alpha1.RingSpec{
		Partitions: 360, Resources: []v1alpha1.Resource{{Resource: "configmaps"}},
	}}
	rules, _ := stamp.Compile(ring, "signet-system", func(name schema.GroupResource, _ string) (stamp.Mapping, error) {
		return stamp.Mapping{GroupVersionResource: name.WithVersion("v1"), Kind: "ConfigMap", Namespaced: true}, nil
	})
	s := &drainFixture{t: t, deleted: make(chan struct{}),
		obj: &stamp.Object{Resource: rules.Resources[0], ObjectMeta: metav1.ObjectMeta{
			Namespace: "ns", Name: "a", Labels: map[string]string{
				rules.PartitionLabel: "0", rules.DrainLabel: v1alpha1.DrainRequested,
			},
		}}}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	objectClient, err := objects.NewClient(&rest.Config{Host: server.URL}, server.Client())
	if err != nil {
		t.Fatal(err)
	}
	noRing := fake.NewFakeClient()
	s.pipeline = newPipeline(cluster{
		opts: Options{RelistInterval: time.Hour}, client: noRing, live: noRing, objects: objectClient,
	},
		spec{entry: &ringcache.Entry{Rules: rules}})
	t.Cleanup(s.queue.ids.ShutDown)
	t.Cleanup(s.sweeper.due.ShutDown)
	return s
}

// ServeHTTP gets the ConfigMap until it is deleted. Lists come only after that.
func (s *drainFixture) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	answer := metav1.PartialObjectMetadata{
		TypeMeta: metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadata"},
	}
	if strings.HasSuffix(request.URL.Path, "/configmaps") {
		answer.Kind += "List"
	} else {
		if request.Method == http.MethodGet {
			s.gets.Add(1)
		} else {
			s.patches.Add(1)
		}
		select {
		case <-s.deleted:
			gone := apierrors.NewNotFound(s.obj.Resource.GroupResource(), s.obj.Name).Status()
			gone.APIVersion, gone.Kind = "v1", "Status"
			w.WriteHeader(http.StatusNotFound)
			_ = json.NewEncoder(w).Encode(gone)
			return
		default:
			answer.ObjectMeta = s.obj.ObjectMeta
		}
	}
	_ = json.NewEncoder(w).Encode(answer)
}

// wantDrains does the workers' job, and then counts.
func (s *drainFixture) wantDrains(n int) {
	s.t.Helper()
	for looks := 1; s.queue.ids.Len() > 0; looks++ {
		if looks > 1 {
			s.t.Fatal("one more look was not enough")
		}
		k, _ := s.queue.ids.Get()
		s.worker.reconcile(s.t.Context(), k)
		s.queue.ids.Done(k)
	}
	if drains, all := len(s.queue.progress.In(progress.Draining)), s.queue.progress.Summarize().Waiting; drains != n ||
		all != n {
		s.t.Fatalf("%d objects wait, %d of them for a drain; want %d", all, drains, n)
	}
}

func TestADrainThatEndedSinceItWasListedIsNotWaitedFor(t *testing.T) {
	s := newDrainFixture(t)
	close(s.deleted)
	s.worker.advance(t.Context(), s.obj, nil, nil)
	s.wantDrains(0)
}

func TestADrainThatEndedInAGapOfTheWatchIsNotWaitedFor(t *testing.T) {
	s := newDrainFixture(t)
	s.worker.advance(t.Context(), s.obj, nil, nil)
	s.wantDrains(1)

	close(s.deleted)
	s.sweeper.sweep(t.Context(), allNamespaces)
	s.wantDrains(0)
}
