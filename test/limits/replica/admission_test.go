package replica

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/webhook"
	"github.com/signet-k8s/signet/test/testbed"
)

// caller calls a Ring's webhook as the API server does.
type caller struct {
	t      *testing.T
	url    string
	client *http.Client
}

func newCaller(t *testing.T, s *testbed.Scope, server *testbed.Server, http2 bool) caller {
	certs, err := s.CertDir()
	testbed.Must(t, err)
	roots, err := cert.NewPool(filepath.Join(certs, "ca.crt"))
	testbed.Must(t, err)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: http2}
	t.Cleanup(transport.CloseIdleConnections)
	ring := s.Ring()
	url := fmt.Sprintf("https://%s%s%s/%d/%s/ignore", server.WebhookAddress, webhook.StampPrefix, s.Name, ring.Generation,
		ring.UID)
	return caller{t, url, &http.Client{Transport: transport}}
}

// call returns "stamped", "over budget", or a description of any other answer.
func (c caller) call(body io.Reader, length int) string {
	request, err := http.NewRequestWithContext(c.t.Context(), http.MethodPost, c.url, body)
	if err != nil {
		return err.Error()
	}
	request.ContentLength = int64(length)
	response, err := c.client.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	switch {
	case response.StatusCode == http.StatusOK && testbed.Contains(string(text), `"allowed":true`, `"patch":`) == nil:
		return "stamped"
	case response.StatusCode == http.StatusServiceUnavailable && strings.Contains(string(text), "memory budget"):
		return "over budget"
	default:
		return fmt.Sprintf("%s: %s, %v", response.Status, text, err)
	}
}

func (c caller) send(review []byte) string { return c.call(bytes.NewReader(review), len(review)) }

// gate ends once it is closed.
type gate <-chan struct{}

func (g gate) Read([]byte) (int, error) {
	<-g
	return 0, io.EOF
}

// flood sends n requests, and counts their outcomes. It holds back the last byte of each until one has been refused or
// all are in flight, and during has returned.
func (c caller) flood(n int, review []byte, during func()) map[string]int {
	outcomes, open, full := make([]string, n), make(chan struct{}), make(chan struct{})
	isFull, last := sync.OnceFunc(func() { close(full) }), len(review)-1
	var inFlight atomic.Int64
	held := signal(func() {
		if inFlight.Add(1) == int64(n) {
			isFull()
		}
	})
	var answered sync.WaitGroup
	for i := range n {
		answered.Go(func() {
			defer isFull()
			body := io.MultiReader(bytes.NewReader(review[:last]), held, gate(open), bytes.NewReader(review[last:]))
			outcomes[i] = c.call(body, len(review))
		})
	}
	<-full
	during()
	close(open)
	answered.Wait()
	counts := map[string]int{}
	for _, outcome := range outcomes {
		counts[outcome]++
	}
	return counts
}

// signal is called when a reader comes to it.
type signal func()

func (s signal) Read([]byte) (int, error) {
	s()
	return 0, io.EOF
}

func reviewOf(t *testing.T, obj client.Object) []byte {
	object, err := json.Marshal(obj)
	testbed.Must(t, err)
	return fmt.Appendf(nil, `{"request":{"uid":"1","resource":{"group":"test.example","resource":"reports"},`+
		`"operation":"CREATE","userInfo":{"username":"a"},"object":%s}}`, object)
}

func TestAFloodOfLargeRequests(t *testing.T) {
	s := newScope(t, nil)
	small, large := reviewOf(t, report(s, "small", 5000, 50)), reviewOf(t, report(s, "large", 1_400_000, 40_000))
	for i, c := range []struct {
		name, expression string
		requests         int
		http2            bool
	}{
		{"only metadata is read", "", 200, false},
		{"over HTTP/2", "", 200, true},
		{"a small field is read", smallField, 50, false},
		{"a large field is read", largeField, 50, false},
	} {
		server := startServer(t, s)
		if i == 0 {
			s.StartRing(reportRing(c.expression))
		} else {
			s.EditRing(reportRing(c.expression))
			s.AwaitCondition(v1alpha1.ConditionReady, v1alpha1.ReasonRegistered)
		}
		webhook, n := newCaller(t, s, server, c.http2), scaled(c.requests)
		outcomes := webhook.flood(n, large, func() {
			testbed.Equal(t, c.name+": a small request beside them", webhook.send(small), "stamped")
		})
		checkPeak(t, server, fmt.Sprintf("%s: %v", c.name, outcomes))
		if outcomes["over budget"] == 0 || outcomes["stamped"] == 0 || outcomes["over budget"]+outcomes["stamped"] != n {
			t.Errorf("%s: want some requests stamped, and the rest over budget", c.name)
		}
		testbed.Equal(t, c.name+": a large request afterwards", webhook.send(large), "stamped")
		testbed.Must(t, server.Stop())
	}
}

// This report would take more than the whole budget once decoded, so it is refused however idle the server is.
func TestTheFailurePolicyHandlesARequestOverBudget(t *testing.T) {
	s := newScope(t, nil)
	server := startServer(t, s)
	create := func() (stamp string, _ error) {
		obj := report(s, "dense", 0, 0)
		obj.Object["spec"] = map[string]any{"rows": slices.Repeat([]any{map[string]any{"a": 1}}, 160_000)}
		err := s.Client.Create(t.Context(), obj, client.DryRunAll)
		return obj.GetLabels()[v1alpha1.PartitionLabel(s.Name)], err
	}
	overloads := func() int { return s.Metric(server, "signet_admission_overloads_total") }

	s.StartRing(reportRing(largeField))
	testbed.Eventually(t, func() error {
		stamp, err := create()
		testbed.Must(t, err)
		testbed.Equal(t, "the stamp under Ignore", stamp, "")
		if overloads() == 0 {
			return errors.New("the webhook has refused nothing")
		}
		return nil
	})

	s.EditRing(reportRing(largeField) + "failurePolicy: Fail")
	testbed.Eventually(t, func() error {
		_, err := create()
		return testbed.Contains(fmt.Sprint(err), "failed calling webhook", "memory budget")
	})
}
