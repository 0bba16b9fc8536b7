package health_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

func TestAWebhookThatCannotBeReached(t *testing.T) {
	s := cluster.NewScope(t)
	s.StartRing(deployments)
	awaitCondition(t, s, v1alpha1.ConditionReachable, v1alpha1.ReasonAnswered, metav1.ConditionTrue)
	testbed.Equal(t, "the metric", s.Metric(server, "signet_ring_reachable"), 1)
	testbed.Equal(t, "the probes that count as admissions", s.Metric(server, "signet_admission_requests_total"), 0)

	defer service.leadTo(server.WebhookAddress)
	service.leadTo("")
	testbed.Eventually(t, func() error {
		return testbed.Contains(fmt.Sprint(s.Ring().Status), "Reachable False", "deadline exceeded")
	})
	awaitCondition(t, s, v1alpha1.ConditionReachable, v1alpha1.ReasonCallFailed, metav1.ConditionFalse, "firewall",
		"failed calling webhook")
	awaitCondition(t, s, v1alpha1.ConditionReady, v1alpha1.ReasonRegistered, metav1.ConditionTrue)
	testbed.Equal(t, "the metric", s.Metric(server, "signet_ring_reachable"), 0)
	// The probe's own policy is Fail, and must stop nobody else.
	s.Patch(s.Ring(), fmt.Sprintf(`{"metadata":{"labels":{"signet.dev/probe":%q}}}`, s.Name))

	impostor := httptest.NewTLSServer(http.NotFoundHandler())
	defer impostor.Close()
	service.leadTo(impostor.Listener.Addr().String())
	testbed.Eventually(t, func() error { return testbed.Contains(fmt.Sprint(s.Ring().Status), "x509") })

	service.leadTo(server.WebhookAddress)
	awaitCondition(t, s, v1alpha1.ConditionReachable, v1alpha1.ReasonAnswered, metav1.ConditionTrue)
	s.EditRing(deployments + "- {resource: nothings}")
	awaitCondition(t, s, v1alpha1.ConditionReachable, v1alpha1.ReasonNotRegistered, metav1.ConditionFalse)
}

func TestAReplicaThatLagsAdmitsNothingUnderFail(t *testing.T) {
	edited, created := cluster.NewScope(t), cluster.NewScope(t)
	edited.StartRing("failurePolicy: Fail\nresources: [{resource: secrets}]")
	lagging, err := startAPIProxy(t.Context())
	testbed.Must(t, err)
	follower, err := cluster.StartServer(t.Context(), "--kubeconfig="+lagging.kubeconfig)
	testbed.Must(t, err)
	defer func() { testbed.Must(t, follower.Stop()) }()
	defer service.leadTo(server.WebhookAddress)
	service.leadTo(follower.WebhookAddress)

	create := func(s *testbed.Scope) string {
		obj := testbed.Deployment(s.Meta("a"))
		err := s.Client.Create(t.Context(), obj, client.DryRunAll)
		return fmt.Sprint(obj.Finalizers, err)
	}
	func() {
		lagging.ringWatches.Lock()
		defer lagging.ringWatches.Unlock()
		created.StartRing("failurePolicy: Fail\n" + deployments)
		edited.EditRing("failurePolicy: Fail\n" + deployments)
		for _, s := range []*testbed.Scope{created, edited} {
			testbed.Eventually(t, func() error { return testbed.Contains(create(s), "has not seen the current spec") })
		}
		awaitCondition(t, created, v1alpha1.ConditionReachable, v1alpha1.ReasonCallFailed, metav1.ConditionFalse,
			"has not seen the current spec")
	}()
	for _, s := range []*testbed.Scope{created, edited} {
		testbed.Eventually(t, func() error { return testbed.Contains(create(s), v1alpha1.ObjectFinalizer(s.Name)+"] <nil>") })
	}
}
