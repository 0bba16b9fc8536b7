//go:build recipes

package recipes_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http/httptest"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

const secretsHeadStart = 300 * time.Millisecond

// letSecretsArriveFirst delays the write that ends an issuance. cert-manager, sharded or not, issues a Certificate
// again if it sees that write before the new Secret, and that would pass for a fault of the launcher.
func (s *site) letSecretsArriveFirst() {
	s.t.Helper()
	server := httptest.NewTLSServer(&admission.Webhook{
		Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
			time.Sleep(secretsHeadStart)
			return admission.Allowed("")
		}),
	})
	s.t.Cleanup(server.Close)
	s.create(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration,
  metadata: {name: head-start},
  webhooks: [{name: head-start.test.example, admissionReviewVersions: [v1], sideEffects: None,
    clientConfig: {url: %q, caBundle: %q},
    rules: [{operations: [UPDATE], apiGroups: [cert-manager.io], apiVersions: [v1], resources: [certificates/status]}],
    matchConditions: [{name: ends, expression: "object.?status.?revision != oldObject.?status.?revision"}]}]}`,
		server.URL, base64.StdEncoding.EncodeToString([]byte(encode(server.Certificate().Raw)))))
}
