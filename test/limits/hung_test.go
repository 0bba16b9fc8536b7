package limits

import (
	"encoding/pem"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/internal/webhook"
	"github.com/signet-k8s/signet/test/testbed"
)

// hungWebhook takes requests and never answers.
type hungWebhook struct {
	mu       sync.Mutex
	requests []string
}

func (h *hungWebhook) ServeHTTP(_ http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body)
	h.mu.Lock()
	h.requests = append(h.requests, string(body))
	h.mu.Unlock()
	<-request.Context().Done()
}

// calls counts the requests about an object.
func (h *hungWebhook) calls(name string) (n int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, request := range h.requests {
		if strings.Contains(request, `"name":"`+name+`"`) {
			n++
		}
	}
	return n
}

// hang registers a copy of the Ring's webhook configuration that leads to a hungWebhook. The API
// server calls configurations in the order of their names, so the prefix says when it comes.
func hang(t *testing.T, s *testbed.Scope, prefix string) *hungWebhook {
	t.Helper()
	hung := &hungWebhook{}
	listener := httptest.NewTLSServer(hung)
	t.Cleanup(listener.Close)

	config := &admissionregistrationv1.MutatingWebhookConfiguration{}
	testbed.Must(t, s.Client.Get(t.Context(), client.ObjectKey{Name: webhook.ConfigurationName(s.Name)}, config))
	config.ObjectMeta = metav1.ObjectMeta{Name: prefix + s.Name, OwnerReferences: config.OwnerReferences}
	for i := range config.Webhooks {
		config.Webhooks[i].ClientConfig = admissionregistrationv1.WebhookClientConfig{
			URL: &listener.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: listener.Certificate().Raw}),
		}
	}
	s.Create(config)
	testbed.Eventually(t, func() error {
		if err := s.Client.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: s.Meta("probe")},
			client.DryRunAll); err != nil || hung.calls("probe") > 0 {
			return err
		}
		return errors.New("the hung webhook is not called")
	})
	return hung
}

// outOfScope returns writes that the Ring has no business with, by the name of their object.
func outOfScope(t *testing.T, s *testbed.Scope, stamped *corev1.ConfigMap) map[string]func() {
	elsewhere := cluster.NewScope(t)
	return map[string]func(){
		"other-namespace": func() { s.Create(&corev1.ConfigMap{ObjectMeta: elsewhere.Meta("other-namespace")}) },
		"other-kind":      func() { s.Create(&corev1.Secret{ObjectMeta: s.Meta("other-kind")}) },
		stamped.Name: func() {
			s.Patch(stamped, `{"data":{"edited":"yes"}}`)
			testbed.Must(t, s.Client.Delete(t.Context(), stamped))
		},
	}
}

func TestAHungWebhookIsAskedOnlyAboutWhatIsInScope(t *testing.T) {
	t.Parallel()
	s := startRing(t, plainRing)
	stamped := &corev1.ConfigMap{ObjectMeta: s.Meta("edited-and-deleted")}
	s.Create(stamped)
	hung := hang(t, s, "0-") // The real webhook comes later and changes the object, which is no reason to ask again.

	writes := outOfScope(t, s, stamped)
	for _, write := range writes {
		write()
	}
	s.Create(&corev1.ConfigMap{ObjectMeta: s.Meta("in-scope")})
	if n := hung.calls("in-scope"); n != 1 {
		t.Errorf("it was asked %d times about an object in scope", n)
	}
	for name := range writes {
		if n := hung.calls(name); n != 0 {
			t.Errorf("it was asked %d times about %s", n, name)
		}
	}
}
