package install

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	"k8s.io/client-go/rest"

	"github.com/signet-k8s/signet/test/testbed"
)

const leaseLevel = "signet-leases"

func leasePath(namespace string) string {
	return "/apis/coordination.k8s.io/v1/namespaces/" + namespace + "/leases"
}

// flow is a request, and the names of the FlowSchema and the priority level that it should get.
type flow struct{ user, method, path, schema, level string }

// awaitFlows reads from the response's headers how the API server classifies each request. It does that before it
// looks at rights or at the body.
func (s *site) awaitFlows(t *testing.T, flows ...flow) {
	t.Helper()
	for _, f := range flows {
		config := rest.CopyConfig(s.Config)
		config.Impersonate.UserName = f.user
		c, err := rest.HTTPClientFor(config)
		testbed.Must(t, err)
		schema := get(t, s, f.schema, &flowcontrolv1.FlowSchema{})
		level := get(t, s, f.level, &flowcontrolv1.PriorityLevelConfiguration{})
		testbed.Eventually(t, func() error {
			request, err := http.NewRequestWithContext(t.Context(), f.method, strings.TrimSuffix(config.Host, "/")+f.path, nil)
			testbed.Must(t, err)
			response, err := c.Do(request)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if response.Header.Get(flowcontrolv1.ResponseHeaderMatchedFlowSchemaUID) != string(schema.UID) ||
				response.Header.Get(flowcontrolv1.ResponseHeaderMatchedPriorityLevelConfigurationUID) != string(level.UID) {
				return fmt.Errorf("want %+v, got %s with %v", f, response.Status, response.Header)
			}
			return nil
		})
	}
}

// checkFlowControl checks that Signet's level takes renewals and nothing else, and has a small, bounded share.
func (s *site) checkFlowControl(t *testing.T) {
	const (
		server = "system:serviceaccount:signet-system:signet-server"
		member = "system:serviceaccount:mirror-system:mirror"
	)
	s.kubectl(t, "apply", "-f", testbed.Path("examples/mirror/flow-schema.yaml"))
	s.awaitFlows(t,
		flow{server, http.MethodPut, leasePath(s.namespace) + "/any", leaseLevel, leaseLevel},
		flow{server, http.MethodGet, leasePath(s.namespace) + "/any", leaseLevel, leaseLevel},
		flow{member, http.MethodPut, leasePath("mirror-system") + "/any", "signet-members-mirror", leaseLevel},

		flow{server, http.MethodGet, leasePath(s.namespace), "service-accounts", "workload-low"},
		flow{server, http.MethodPut, "/api/v1/namespaces/default/configmaps/any", "service-accounts", "workload-low"},
		flow{member, http.MethodPut, leasePath("default") + "/any", "service-accounts", "workload-low"},
		flow{member + "-other", http.MethodPut, leasePath("mirror-system") + "/any", "service-accounts", "workload-low"},
		flow{
			"system:kube-scheduler", http.MethodPut, leasePath("kube-system") + "/any", "system-leader-election",
			"leader-election",
		})

	var levels flowcontrolv1.PriorityLevelConfigurationList
	testbed.Must(t, s.Client.List(t.Context(), &levels))
	var total int32
	for _, level := range levels.Items {
		if level.Spec.Limited != nil {
			total += *level.Spec.Limited.NominalConcurrencyShares
		}
	}
	own := get(t, s, leaseLevel, &flowcontrolv1.PriorityLevelConfiguration{}).Spec.Limited
	if own == nil || own.BorrowingLimitPercent == nil {
		t.Fatal("nothing limits the seats of Signet's level")
	}
	if percent := *own.NominalConcurrencyShares * (100 + *own.BorrowingLimitPercent) / total; percent > 4 {
		t.Errorf("Signet's level can take %d%% of the API server's seats", percent)
	}
}
