//go:build flux

package flux_test

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// applyTime is how long each write of an app takes. Instant writes would seldom coincide with a move.
const applyTime = 300 * time.Millisecond

// gate is an admission webhook that slows the apps' writes down, and can hold one.
type gate struct {
	// holds maps an app's name to the hold for its next write.
	holds sync.Map
	// delay is the time.Duration that any other write takes.
	delay atomic.Int64
}

// hold has abandoned closed if the API server gives up on the write before it is released.
type hold struct{ reached, released, abandoned chan struct{} }

func (s *site) newGate() *gate {
	s.t.Helper()
	g := &gate{}
	g.delay.Store(int64(applyTime))
	server := httptest.NewTLSServer(&admission.Webhook{Handler: g})
	s.t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	s.kubectl(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: gate}
webhooks:
- name: gate.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: 30
  clientConfig: {url: %q, caBundle: %s}
  rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [UPDATE]}]
  matchConditions: [{name: writes-of-apps, expression: "request.namespace == '%s' && !request.dryRun"}]
`, server.URL, base64.StdEncoding.EncodeToString(ca), appsNamespace), "create", "-f", "-")
	return g
}

func (g *gate) Handle(ctx context.Context, request admission.Request) admission.Response {
	if value, ok := g.holds.LoadAndDelete(request.Name); ok {
		h := value.(hold)
		close(h.reached)
		select {
		case <-h.released:
		case <-ctx.Done():
			close(h.abandoned)
		}
	} else {
		time.Sleep(time.Duration(g.delay.Load()))
	}
	return admission.Allowed("")
}

// holdNextWrite returns once a shard is in the middle of applying an app. The API server gives up on the
// write after 30 seconds.
func (s *site) holdNextWrite(a app) (release func()) {
	s.t.Helper()
	h := s.holdWrite(a)
	s.awaitHeld(h, a)
	return func() {
		s.t.Helper()
		select {
		case <-h.abandoned:
			s.t.Fatalf("the API server gave up on the held write of %s, so its apply ended too early", a.name)
		default:
			close(h.released)
		}
	}
}

// holdWrite sets the hold for an app's next write.
func (s *site) holdWrite(a app) hold {
	h := hold{reached: make(chan struct{}), released: make(chan struct{}), abandoned: make(chan struct{})}
	s.gate.holds.Store(a.name, h)
	return h
}

func (s *site) awaitHeld(h hold, a app) {
	s.t.Helper()
	select {
	case <-h.reached:
	case <-time.After(time.Minute):
		s.t.Fatalf("nothing wrote %s for a minute", a.name)
	}
}
