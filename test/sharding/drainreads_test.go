package sharding

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/test/testbed"
)

// The API server counts requests by resource, so this is the only test here that may use NetworkPolicies.
func TestADrainThatWaitsForItsHolderCostsNoReadsWhileOtherPartitionsHaveNone(t *testing.T) {
	t.Parallel()
	s, log := newScope(t), &journal{}
	s.StartRing(`
partitions: 12
members: {type: Leases, namespace: $SCOPE}
placement: {pools: [{name: absent, percent: 25, whenEmpty: Wait}]}
resources: [{group: networking.k8s.io, resource: networkpolicies, keyExpression: "object.metadata.labels['key']"}]`)
	working, letGo := context.WithCancel(t.Context())
	defer letGo()
	a := s.newReplica("a", cluster.Config, ctrl.Options{})
	s.join(a, shard.Options{})
	hang := reconcile.Func(func(context.Context, ctrl.Request) (ctrl.Result, error) {
		log.add("hung")
		<-working.Done()
		return ctrl.Result{}, nil
	})
	guarded := shard.Guard(a.Member, &networkingv1.NetworkPolicy{}, hang)
	testbed.Must(t, ctrl.NewControllerManagedBy(a.Member).For(&networkingv1.NetworkPolicy{}).Complete(guarded))
	s.run(a)
	held := slices.Collect(awaitShare(t, a, numbering(9)).All())

	obj := &networkingv1.NetworkPolicy{ObjectMeta: s.Meta("a", "key", keyIn(held[0]))}
	s.Create(obj)
	log.await(t, "hung", 1)
	s.rekey(obj, held[1])
	s.AwaitCondition(v1alpha1.ConditionBackfilled, v1alpha1.ReasonWaitingForDrain)

	before := s.readsOf("networkpolicies")
	until := s.longestWait() + 3
	testbed.Eventually(t, func() error {
		if waited := s.longestWait(); waited < until {
			return fmt.Errorf("the drain has waited for %.1f of %.1f seconds", waited, until)
		}
		return nil
	})
	testbed.Equal(t, "the reads in three seconds of waiting", s.readsOf("networkpolicies")-before, 0)

	letGo()
	s.AwaitLabel(obj, s.partition, strconv.Itoa(held[1]))
}

// readsOf returns how many single objects of a resource the API server has been asked for.
func (s scope) readsOf(resource string) float64 {
	metrics := s.MustKubectl("", "get", "--raw", "/metrics")
	return s.sum(metrics, `apiserver_request_total\{.*resource="`+resource+`".*verb="GET".*\}`)
}

// longestWait returns the seconds for which the Ring's oldest unfinished object has waited.
func (s scope) longestWait() float64 {
	metrics, err := server.Metrics(s.t.Context())
	testbed.Must(s.t, err)
	return s.sum(metrics, `signet_backfill_oldest\w*\{ring="`+s.Name+`"\}`)
}

// sum adds up the series that match a regular expression.
func (s scope) sum(metrics, series string) (total float64) {
	for _, match := range regexp.MustCompile(series+` (\S+)`).FindAllStringSubmatch(metrics, -1) {
		value, err := strconv.ParseFloat(match[1], 64)
		testbed.Must(s.t, err)
		total += value
	}
	return total
}
