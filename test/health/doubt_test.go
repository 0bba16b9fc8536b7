package health_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

func isDiscovery(path string) bool { return path == "/api" || path == "/apis" }

func TestAFailedRequestChangesNothingThatIsRegistered(t *testing.T) {
	for name, c := range map[string]struct {
		matches        func(string) bool
		added, message string
	}{
		"discovery": {isDiscovery, "nothings", "Discovery failed"},
		"access review": {
			func(path string) bool { return strings.HasSuffix(path, "/selfsubjectaccessreviews") }, "configmaps",
			"checking the right",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := cluster.NewScope(t)
			s.Grant(v1alpha1.Resource{Resource: "configmaps"})
			const spec = "failurePolicy: Fail\n" + deployments
			s.StartRing(spec)
			s.AwaitCondition(v1alpha1.ConditionReachable, v1alpha1.ReasonAnswered)
			s.AwaitMembers(1)
			before := registered(t, s)

			end := api.inject(t, c.matches, unavailable)
			s.EditRing(spec + "- resource: " + c.added)
			awaitCondition(t, s, v1alpha1.ConditionReady, v1alpha1.ReasonCannotTell, metav1.ConditionUnknown, c.message)
			testbed.Equal(t, "the configuration", registered(t, s), before)
			// The earlier spec is still at work.
			obj := testbed.Deployment(s.Meta("a"))
			s.Create(obj)
			testbed.Equal(t, "the finalizers", len(obj.Finalizers), 1)
			testbed.Must(t, s.Client.Delete(t.Context(), obj))
			s.AwaitGone(obj)
			s.AwaitCondition(v1alpha1.ConditionReachable, v1alpha1.ReasonAnswered)
			s.EditRing(spec)
			end()
			s.AwaitCondition(v1alpha1.ConditionReady, v1alpha1.ReasonRegistered)
			testbed.Equal(t, "the configuration", registered(t, s), before)
		})
	}
}

func TestAnEditNeedsNoDiscoveryOfKnownResources(t *testing.T) {
	s := cluster.NewScope(t)
	s.Grant(v1alpha1.Resource{Resource: "configmaps"})
	s.StartRing(deployments)
	end := api.inject(t, isDiscovery, unavailable)
	s.EditRing(deployments + "- resource: configmaps")
	s.AwaitCondition(v1alpha1.ConditionReady, v1alpha1.ReasonRegistered)
	end()
}

// An API server that is starting can answer without some of its groups.
func TestAResourceThatIsMissingForAMomentLosesItsFinalizers(t *testing.T) {
	s := cluster.NewScope(t)
	obj := testbed.Deployment(s.Meta("a"))
	s.Create(obj)
	ring := s.StartRing(deployments)
	s.Await(obj, func() error { return testbed.Contains(fmt.Sprint(obj.Finalizers), v1alpha1.ObjectFinalizer(s.Name)) })

	end := api.inject(t, func(path string) bool { return path == "/apis" }, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"kind":"APIGroupList","apiVersion":"v1","groups":[]}`)
	})
	testbed.Must(t, s.Client.Delete(t.Context(), ring))
	s.AwaitCondition(v1alpha1.ConditionReady, v1alpha1.ReasonDeleting)
	end()
	s.AwaitGone(ring)
	s.Await(obj, func() error { return nil })
	testbed.Equal(t, "the finalizers", len(obj.Finalizers), 0)
}

func TestAWatchThatKeepsFailingIsReported(t *testing.T) {
	s := cluster.NewScope(t)
	end := api.inject(t, func(path string) bool { return path == "/api/v1/podtemplates" },
		func(w http.ResponseWriter, request *http.Request) {
			if request.URL.Query().Has("watch") {
				unavailable(w, request)
			} else {
				api.forward.ServeHTTP(w, request)
			}
		})
	s.StartRing("{members: {type: Leases, namespace: $SCOPE}, resources: [{resource: podtemplates}]}")
	awaitCondition(t, s, v1alpha1.ConditionBackfilled, v1alpha1.ReasonFailing, metav1.ConditionFalse,
		"watching podtemplates")
	testbed.Equal(t, "the failures", s.Metric(server, "signet_ring_failures"), 1)
	end()
	s.AwaitCondition(v1alpha1.ConditionBackfilled, v1alpha1.ReasonUpToDate)
}
