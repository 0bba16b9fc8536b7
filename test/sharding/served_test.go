package sharding

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/test/testbed"
)

func (s scope) awaitNotServed(want string, unserved int) {
	s.t.Helper()
	testbed.Eventually(s.t, func() error {
		if got := s.Metric(server, "signet_ring_unserved_partitions"); got != unserved {
			return fmt.Errorf("%d partitions are unserved, want %d", got, unserved)
		}
		ring := s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonNotServed)
		return testbed.Contains(message(ring, v1alpha1.ConditionAssigned), want)
	})
}

func TestPartitionsWhoseListHangsAreUnserved(t *testing.T) {
	s, log := startRing(t), &journal{}
	s.fill()
	a := s.start("a", shard.Options{}, log.record)
	s.settle(a)

	var hung atomic.Bool
	answered := make(chan struct{})
	b := s.newReplica("b", cluster.Config, ctrl.Options{})
	b.network = func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		query := request.URL.Query()
		if b.LeaseName() != "" && !query.Has("watch") && strings.Contains(query.Get("labelSelector"), "10,11") {
			hung.Store(true)
			select {
			case <-answered:
			case <-request.Context().Done():
			}
		}
		return next.RoundTrip(request)
	}
	s.join(b, shard.Options{})
	s.addController(b, log.record)
	s.run(b)

	s.AwaitMembers(2)
	s.awaitNotServed(b.LeaseName()+" is not working on 6 of its 6 partitions", 6)
	testbed.Equal(t, "whether the list hung", hung.Load(), true)
	s.awaitNotServingMetric(1)

	close(answered)
	log.await(t, "b saw 11", 1)
	s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonAllAssigned)
	s.awaitNotServingMetric(0)
}

func TestAMemberServesWhatItsAnswerHolds(t *testing.T) {
	s := startRing(t)
	a, joined := s.lease("a", 300), time.Now()
	s.Create(a)
	s.awaitNotServed("a is not working on 12 of its 12 partitions", 12)
	if waited := time.Since(joined); waited < 5*time.Second {
		t.Errorf("the member had only %s to answer", waited)
	}
	s.answer(a, s.Ring().Status.Epoch, "0-9")
	s.awaitNotServed("a is not working on 2 of its 12 partitions", 2)
	s.answer(a, s.Ring().Status.Epoch, "0-11")
	s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonAllAssigned)

	s.Patch(a, `{"metadata":{"annotations":{"signet.dev/pending":"3-5,700"}}}`)
	s.awaitNotServed("a is not working on 3 of its 12 partitions", 3)
	s.Patch(a, `{"metadata":{"annotations":{"signet.dev/pending":"lots"}}}`)
	ring := s.AwaitCondition(v1alpha1.ConditionLeasesValid, v1alpha1.ReasonMalformedLease)
	testbed.Must(t, testbed.Contains(message(ring, v1alpha1.ConditionLeasesValid), "a: signet.dev/pending must be"))
	testbed.Equal(t, "a's partitions", rowOf(ring, "a").Partitions, "0-11")
}
