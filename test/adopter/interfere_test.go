package adopter

import (
	"context"
	"encoding/pem"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/signet-k8s/signet/test/testbed"
)

// intercept passes the namespace's writes of one resource through a mutating webhook.
func (s sites) intercept(
	operation admissionregistrationv1.OperationType, group, resource string, handle admission.HandlerFunc,
) {
	server := httptest.NewTLSServer(&admission.Webhook{Handler: handle})
	s.t.Cleanup(server.Close)
	configuration := &admissionregistrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: s.Name},
		Webhooks: []admissionregistrationv1.MutatingWebhook{{
			Name: "intercept.test.example", AdmissionReviewVersions: []string{"v1"},
			SideEffects:       new(admissionregistrationv1.SideEffectClassNone),
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{testbed.ScopeLabel: s.Name}},
			ClientConfig: admissionregistrationv1.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			Rules: []admissionregistrationv1.RuleWithOperations{{
				Operations: []admissionregistrationv1.OperationType{operation},
				Rule: admissionregistrationv1.Rule{
					APIGroups: []string{group}, APIVersions: []string{"v1"}, Resources: []string{resource},
				},
			}},
		}},
	}
	s.Create(configuration)
	s.t.Cleanup(func() { testbed.Must(s.t, s.Client.Delete(context.Background(), configuration)) })
}

const statusDelay = 250 * time.Millisecond

// slowStatusWrites makes a reconcile last about as long as the pause between two edits. A busy
// Website is then nearly always being worked on, and a replica that took it early would be seen.
func (s sites) slowStatusWrites() {
	var slowed sync.Map
	s.intercept(admissionregistrationv1.Update, "web.example.com", "websites/status",
		func(_ context.Context, req admission.Request) admission.Response {
			status := gjson.GetBytes(req.Object.Raw, "status").Raw
			// An edit in the meantime makes the API server try the same patch again. Delayed each time, it would never succeed.
			if _, again := slowed.LoadOrStore(req.Name+status, true); !again {
				time.Sleep(statusDelay)
			}
			return admission.Allowed("")
		})
}

// dropJobLabels takes the labels off new Jobs, as if the member's client had not stamped them.
func (s sites) dropJobLabels() {
	s.intercept(admissionregistrationv1.Create, "batch", "jobs",
		func(context.Context, admission.Request) admission.Response {
			return admission.Patched("", webhook.JSONPatchOp{
				Operation: "add", Path: "/metadata/labels", Value: map[string]string{},
			})
		})
}
