package deletion_test

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/policy"
	"github.com/signet-k8s/signet/test/testbed"
)

func TestAFinalizerThatCannotBeRemovedIsReported(t *testing.T) {
	s := begin(t, strings.Replace(shop, "10m", "1s", 1))
	a := s.deployment("a")
	s.awaitOwners(s.configMap("held", label("app", "a"), finalizer(foreign)), a)
	removePolicy := policy.Enforce(t, s.Scope,
		"{apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments]}",
		`{expression: "has(object.metadata.finalizers) && !('probe' in object.metadata.labels)"}`,
		func() error {
			return s.Client.Update(t.Context(), testbed.Deployment(s.Meta("a", "probe", "yes")), client.DryRunAll)
		})

	s.delete(a)
	s.awaitEvent(a, "Warning ReleaseFailed", "removing the finalizer", "422")
	ring := s.AwaitCondition(v1alpha1.ConditionBackfilled, v1alpha1.ReasonFailing)
	testbed.Must(t, testbed.Contains(fmt.Sprint(ring.Status), "Deployment "+s.Name+"/a: removing the finalizer"))
	testbed.Equal(t, "the failures", s.Metric(server, "signet_ring_failures"), 1)

	removePolicy()
	s.AwaitGone(a)
	s.AwaitCondition(v1alpha1.ConditionBackfilled, v1alpha1.ReasonUpToDate)
	events := fmt.Sprint(s.events(a))
	testbed.Equal(t, "the timeout and release Events",
		fmt.Sprint(strings.Count(events, "DeletionTimedOut"), strings.Count(events, "ReleaseFailed")), "1 1")
	testbed.Equal(t, "the timeouts", s.Metric(server, "signet_deletion_timeouts_total"), 1)
}
