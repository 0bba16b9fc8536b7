package policy

import (
	"context"
	"fmt"
	"net/http/httptest"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	"sigs.k8s.io/yaml"

	"github.com/signet-k8s/signet/test/testbed"
)

const webhooks = `
- name: other.example.com
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}
  rules: [%s]
  sideEffects: None
  admissionReviewVersions: [v1]`

// Mutate registers someone else's webhook for the scope's namespace, from a rule as YAML. It comes after the Ring's. It
// returns once probe, which should be a dry run, returns nil.
func Mutate(t *testing.T, s *testbed.Scope, rule string, handle admission.HandlerFunc, probe func() error) {
	t.Helper()
	server := httptest.NewTLSServer(&admission.Webhook{Handler: handle})
	t.Cleanup(server.Close)
	ca, err := cert.EncodeCertificates(server.Certificate())
	testbed.Must(t, err)

	config := &admissionregistrationv1.MutatingWebhookConfiguration{}
	config.Name = "zz-" + s.Name
	testbed.Must(t, yaml.UnmarshalStrict(fmt.Appendf(nil, webhooks, s.Name, rule), &config.Webhooks))
	config.Webhooks[0].ClientConfig = admissionregistrationv1.WebhookClientConfig{URL: &server.URL, CABundle: ca}
	s.Create(config)
	t.Cleanup(func() { testbed.Must(t, s.Client.Delete(context.Background(), config)) })
	testbed.Eventually(t, probe)
}
