package sharding

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/test/testbed"
)

// With one object in a slice, the share takes twelve slices.
func TestALargeShareIsServedWhileItIsHandedOver(t *testing.T) {
	s := startRing(t)
	s.fill()
	log := &journal{}
	old := s.start("old", shard.Options{SliceSize: 1, Revision: "1"},
		func(_ context.Context, r *replica, _ ctrl.Request) (ctrl.Result, error) {
			if n := r.Partitions().Len(); n > 0 && n < partitions {
				log.add("old served a part")
			}
			return ctrl.Result{RequeueAfter: 30 * time.Millisecond}, nil
		})
	s.settle(old)
	s.start("heir", shard.Options{Revision: "2"}, log.record)
	testbed.Eventually(t, func() error { return testbed.Contains(fmt.Sprint(s.Ring().Status.Members), "-heir-") })

	s.Patch(s.Ring(), fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, v1alpha1.AnnotationCordoned, old.LeaseName()))
	for p := range partitions {
		log.await(t, fmt.Sprint("heir saw ", p), 1)
	}
	if log.count("old served a part") == 0 {
		t.Error("the old member let go of everything at once")
	}
}

func TestAMemberWithALargeShareStopsWithoutAnAnswer(t *testing.T) {
	s := startRing(t)
	s.fill()
	log := &journal{}
	a := s.newReplica("a", cluster.Config, ctrl.Options{})
	var stopping atomic.Bool
	a.network = func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if stopping.Load() && strings.Contains(request.URL.Path, "/leases/") && !a.Partitions().IsEmpty() {
			log.add("a could not ask to leave")
			return nil, http.ErrServerClosed
		}
		return next.RoundTrip(request)
	}
	s.join(a, shard.Options{SliceSize: 1})
	s.addController(a, log.record)
	s.settle(s.run(a))
	b := s.start("b", shard.Options{}, log.record)
	s.settle(a, b)

	stopping.Store(true)
	testbed.Must(t, a.stop())
	log.await(t, "a could not ask to leave", 1)
	s.settle(b)
	s.Create(&corev1.ConfigMap{ObjectMeta: s.Meta("last")})
	log.await(t, "b saw last", 1)
}
