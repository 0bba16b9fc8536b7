package sharding

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/test/testbed"
)

var errNetwork = errors.New("the network is down")

// startBehind runs replica a behind a faulty network.
func (s scope) startBehind(
	opts shard.Options, log *journal, network func(*http.Request, http.RoundTripper) (*http.Response, error),
) *replica {
	s.t.Helper()
	return s.startNamedBehind("a", opts, log, network)
}

func (s scope) startNamedBehind(
	name string, opts shard.Options, log *journal, network func(*http.Request, http.RoundTripper) (*http.Response, error),
) *replica {
	s.t.Helper()
	r := s.newReplica(name, cluster.Config, ctrl.Options{})
	r.network = network
	s.join(r, opts)
	s.addController(r, log.record)
	return s.run(r)
}

func is(request *http.Request, method, resource string) bool {
	return request.Method == method && strings.Contains(request.URL.Path, "/"+resource)
}

// until returns a copy of the request that is also cancelled when ctx ends.
func until(ctx context.Context, request *http.Request) *http.Request {
	both, cancel := context.WithCancel(request.Context())
	context.AfterFunc(ctx, cancel)
	return request.Clone(both)
}

func TestAWatchThatExpires(t *testing.T) {
	s := startRing(t)
	objects, log := s.fill(), &journal{}
	connected, cut := context.WithCancel(t.Context())
	defer cut()
	var reconnected, expired atomic.Bool
	a := s.startBehind(shard.Options{}, log, func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		query := request.URL.Query()
		switch {
		case !is(request, http.MethodGet, "configmaps") || !query.Has("watch") ||
			strings.Contains(query.Get("labelSelector"), s.drain):
		case connected.Err() == nil:
			request = until(connected, request)
		case !reconnected.Load():
			log.add("refused")
			return nil, errNetwork
		case !expired.Swap(true):
			// No version is sure to be too old for a young API server, so this answers as an older one would.
			const tooOld = `{"type":"ERROR","object":{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"Expired",` +
				`"code":410}}`
			return &http.Response{
				StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}},
				Body: io.NopCloser(strings.NewReader(tooOld)),
			}, nil
		}
		return next.RoundTrip(request)
	})
	s.settle(a, s.start("b", shard.Options{}, log.record))
	var own []int
	for p := range a.Partitions().All() {
		own = append(own, p)
		log.await(t, fmt.Sprint("a saw ", p), 1)
	}
	kept, edited, deleted, moved := own[0], own[1], own[2], own[3]
	elsewhere := v1alpha1.FirstPartitions(partitions).Difference(a.Partitions())

	cut()
	log.await(t, "refused", 1)
	s.Patch(objects[edited], `{"data":{"edited":"yes"}}`)
	testbed.Must(t, s.Client.Delete(t.Context(), objects[deleted]))
	s.Create(&corev1.ConfigMap{ObjectMeta: s.Meta("new", "key", keyIn(kept))})
	for p := range elsewhere.All() {
		s.rekey(objects[moved], p)
		break
	}
	log.await(t, fmt.Sprint("b saw ", moved), 1)
	a.lists.Clear()
	reconnected.Store(true)

	log.await(t, fmt.Sprint("a saw ", edited), 2)
	log.await(t, fmt.Sprint("a missed ", deleted), 1)
	log.await(t, "a saw new", 1)
	s.Create(&corev1.ConfigMap{ObjectMeta: s.Meta("last", "key", keyIn(kept))})
	log.await(t, "a saw last", 1)
	listed := false
	for range a.lists.Range {
		listed = true
	}
	testbed.Equal(t, "whether a watch expired", expired.Load(), true)
	testbed.Equal(t, "whether a listed again", listed, true)
	testbed.Equal(t, "the reconciles of an untouched object", log.count(fmt.Sprint("a saw ", kept)), 1)
	testbed.Equal(t, "the reconciles that took the move for a deletion", log.count(fmt.Sprint("a missed ", moved)), 0)
}

// Seven lists of the Ring fail. With an informer's back-off the eighth would come after settle has timed out.
func TestTheTableIsReadSoonAfterAnOutage(t *testing.T) {
	s := startRing(t)
	log := &journal{}
	s.settle(s.startBehind(shard.Options{}, log,
		func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
			if !is(request, http.MethodGet, "rings") || log.count("list") >= 7 {
				return next.RoundTrip(request)
			}
			if !request.URL.Query().Has("watch") {
				log.add("list")
			}
			return nil, errNetwork
		}))
	testbed.Equal(t, "the lists that failed", log.count("list"), 7)
}

func TestAMemberStartsDuringAnOutage(t *testing.T) {
	s := startRing(t)
	var reviews atomic.Int32
	s.settle(s.startBehind(shard.Options{}, &journal{},
		func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
			if is(request, http.MethodPost, "selfsubjectaccessreviews") && reviews.Add(1) <= 2 {
				return nil, errNetwork
			}
			return next.RoundTrip(request)
		}))
	if n := reviews.Load(); n <= 2 {
		t.Errorf("the member sent %d access reviews, want two that fail and then more", n)
	}
}

// If the unconfirmed Lease got a share, it would keep it for two minutes, and settle would time out.
func TestALeaseWhoseCreationWasNotConfirmedGetsNoShare(t *testing.T) {
	s := startRing(t)
	var lost atomic.Bool
	s.settle(s.startBehind(shard.Options{}, &journal{},
		func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
			response, err := next.RoundTrip(request)
			if err == nil && is(request, http.MethodPost, "leases") && !lost.Swap(true) {
				return nil, errors.Join(errNetwork, response.Body.Close())
			}
			return response, err
		}))
	testbed.Equal(t, "whether the answer to a Lease's creation was lost", lost.Load(), true)
}

// The test reads the renewal's deadline instead of waiting for it, so the machine's speed does not matter.
func TestAnUnansweredRenewalLeavesTimeForAnother(t *testing.T) {
	const duration = 2 * time.Minute
	s := startRing(t)
	timeout := make(chan time.Duration, 1)
	s.settle(s.startBehind(shard.Options{LeaseDuration: duration}, &journal{},
		func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
			if deadline, ok := request.Context().Deadline(); ok && is(request, http.MethodPut, "leases") {
				select {
				case timeout <- time.Until(deadline):
				default:
				}
			}
			return next.RoundTrip(request)
		}))
	testbed.Eventually(t, func() error {
		if len(timeout) == 0 {
			return errors.New("no renewal with a deadline was sent")
		}
		return nil
	})
	// A renewal is sent after a quarter of the duration, and the member stops working after four fifths.
	if left := duration*4/5 - duration/4 - <-timeout; left < duration/5 {
		t.Errorf("only %s of %s is left once a renewal has been given up", left, duration)
	}
}

func TestPartitionsDoNotWaitForARunnableThatIsSlowToStop(t *testing.T) {
	s := startRing(t)
	log, release := &journal{}, make(chan struct{})
	a := s.start("a", shard.Options{}, log.record)
	t.Cleanup(func() { close(release) })
	testbed.Must(t, a.Add(manager.RunnableFunc(func(context.Context) error {
		log.add("runnable started")
		<-release
		return nil
	})))
	b := s.start("b", shard.Options{}, log.record)
	s.settle(a, b)
	log.await(t, "runnable started", 1)

	a.cancel()
	s.awaitRow(b.LeaseName(), "0-11", "")
	lease := &coordinationv1.Lease{ObjectMeta: s.Meta(a.LeaseName())}
	testbed.Must(t, s.Client.Get(t.Context(), client.ObjectKeyFromObject(lease), lease))
	testbed.Equal(t, "whether a still has its Lease", lease.Spec.HolderIdentity != nil, true)
}

func TestADeletedCRDDoesNotHoldUpOtherKinds(t *testing.T) {
	t.Parallel()
	s, log := newScope(t), &journal{}
	kind := schema.GroupVersionKind{Group: s.Name + ".example.com", Version: "v1", Kind: "Widget"}
	crd := &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: "widgets." + kind.Group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: kind.Group, Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Plural: "widgets", Kind: kind.Kind},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: kind.Version, Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{
					OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object"},
				},
			}},
		},
	}
	s.Create(crd.DeepCopy())
	s.StartRing(ringSpec + "- {resource: widgets, group: " + kind.Group + "}")
	s.fill()
	a, b := s.start("a", shard.Options{}, log.record), s.start("b", shard.Options{}, log.record)
	s.settle(a, b)
	widgets := &metav1.PartialObjectMetadataList{}
	widgets.SetGroupVersionKind(kind.GroupVersion().WithKind("WidgetList"))
	s.awaitCached(a, widgets, nil)

	testbed.Must(t, s.Client.Delete(t.Context(), crd))
	s.AwaitGone(crd.DeepCopy())
	testbed.Must(t, b.stop())
	s.settle(a)

	s.Create(crd)
	testbed.Eventually(t, func() error {
		_, err := s.Kubectl(t.Context(),
			fmt.Sprintf("{apiVersion: %s, kind: Widget, metadata: {name: back}}", kind.GroupVersion()),
			"create", "--validate=false", "-n", s.Name, "-f", "-")
		return err
	})
	s.awaitCached(a, widgets, []string{"back"})
}
