// Package health_test tests what a Ring reports, and what it leaves alone, when the paths between the
// server and the API server fail. The tests share those paths, so they take turns.
package health_test

import (
	"context"
	"fmt"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/internal/webhook"
	"github.com/signet-k8s/signet/test/testbed"
)

var (
	cluster *testbed.Cluster
	// The server reaches the API server through api, and is reached through service.
	server  *testbed.Server
	api     *apiProxy
	service *relay
)

func TestMain(m *testing.M) {
	testbed.Main(m, testbed.Options{}, func(ctx context.Context, c *testbed.Cluster) (err error) {
		cluster = c
		service, err = startRelay()
		if err != nil {
			return err
		}
		api, err = startAPIProxy(ctx)
		if err != nil {
			return err
		}
		server, err = c.StartServer(ctx, "--kubeconfig="+api.kubeconfig, "--webhook-url=https://"+service.address)
		if err == nil {
			service.leadTo(server.WebhookAddress)
		}
		return err
	})
}

const deployments = "resources:\n- {group: apps, resource: deployments, finalizer: {}}\n"

// awaitCondition waits for a condition of the Ring's current generation, and checks its status and message.
func awaitCondition(
	t *testing.T, s *testbed.Scope, conditionType, reason string, status metav1.ConditionStatus, parts ...string,
) {
	t.Helper()
	c := meta.FindStatusCondition(s.AwaitCondition(conditionType, reason).Status.Conditions, conditionType)
	testbed.Must(t, testbed.Contains(fmt.Sprint(c.Status, ": ", c.Message), append(parts, string(status)+": ")...))
}

// registered returns the UID of the Ring's webhook configuration, which must exist.
func registered(t *testing.T, s *testbed.Scope) types.UID {
	t.Helper()
	var config admissionregistrationv1.MutatingWebhookConfiguration
	testbed.Must(t, s.Client.Get(t.Context(), client.ObjectKey{Name: webhook.ConfigurationName(s.Name)}, &config))
	return config.UID
}
