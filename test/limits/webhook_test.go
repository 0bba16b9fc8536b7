package limits

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/webhook"
	"github.com/signet-k8s/signet/test/testbed"
)

func stampPath(s *testbed.Scope) string {
	return fmt.Sprintf("%s%s/1/%s/ignore", webhook.StampPrefix, s.Name, s.Ring().UID)
}

// review is an AdmissionReview for a new ConfigMap with those fields beside its metadata.
func review(s *testbed.Scope, fields string) io.Reader {
	return strings.NewReader(fmt.Sprintf(`{"request":{"uid":"1","operation":"CREATE","resource":{"resource":"configmaps"},
		"object":{%s,"metadata":{"namespace":%q,"name":"direct"}}}}`, fields, s.Name))
}

// post calls the webhook directly, over HTTP/2 as the API server may.
func post(t *testing.T, config *tls.Config, path string, body io.Reader) (status int, answer string, err error) {
	transport := &http.Transport{TLSClientConfig: config.Clone(), ForceAttemptHTTP2: true}
	defer transport.CloseIdleConnections()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "https://"+server.WebhookAddress+path, body)
	if err != nil {
		return 0, "", err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Client{Transport: transport, Timeout: time.Minute}).Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

func admit(t *testing.T, s *testbed.Scope, fields string) *admissionv1.AdmissionResponse {
	t.Helper()
	_, text, err := post(t, apiServerTLS, stampPath(s), review(s, fields))
	testbed.Must(t, err)
	var answer admissionv1.AdmissionReview
	testbed.Must(t, json.Unmarshal([]byte(text), &answer))
	return answer.Response
}

func TestCallersNeedTheClientCertificate(t *testing.T) {
	t.Parallel()
	s := startRing(t, plainRing)
	if answer := admit(t, s, `"data":{}`); len(answer.Patch) == 0 {
		t.Errorf("with the certificate, the answer is %v", answer)
	}

	certPEM, keyPEM, err := newClientCertificate()
	testbed.Must(t, err)
	other, err := tls.X509KeyPair(certPEM, keyPEM)
	testbed.Must(t, err)
	for name, certificates := range map[string][]tls.Certificate{
		"no certificate": nil, "another CA's certificate": {other},
	} {
		config := &tls.Config{RootCAs: apiServerTLS.RootCAs, Certificates: certificates}
		if status, _, err := post(t, config, stampPath(s), review(s, `"data":{}`)); err == nil {
			t.Errorf("a caller with %s was answered with %d", name, status)
		}
	}
}

func TestStalledClientsAreCutOff(t *testing.T) {
	t.Parallel()
	s := startRing(t, plainRing)
	var stalled []*tls.Conn
	paths := []string{stampPath(s), webhook.ValidatePath, "/unknown"}
	for i := range 20 * len(paths) {
		conn, err := (&tls.Dialer{Config: apiServerTLS}).DialContext(t.Context(), "tcp", server.WebhookAddress)
		testbed.Must(t, err)
		defer conn.Close()
		_, err = fmt.Fprintf(
			conn, "POST %s HTTP/1.1\r\nHost: signet\r\nContent-Type: application/json\r\nContent-Length: 100000\r\n\r\n{",
			paths[i%len(paths)],
		)
		testbed.Must(t, err)
		stalled = append(stalled, conn.(*tls.Conn))
		if i < len(paths) { // These are slow rather than stalled.
			go func() {
				for range time.Tick(100 * time.Millisecond) {
					if _, err := io.WriteString(conn, " "); err != nil {
						return
					}
				}
			}()
		}
	}
	if answer := admit(t, s, `"data":{}`); len(answer.Patch) == 0 {
		t.Errorf("beside stalled clients, the answer is %v", answer)
	}

	unfinished, never := io.Pipe()
	defer never.Close()
	if status, text, err := post(t, apiServerTLS, stampPath(s), unfinished); status != http.StatusBadRequest {
		t.Errorf("a stalled HTTP/2 stream got %d %q, %v", status, text, err)
	}
	deadline := time.Now().Add(time.Minute)
	for i, conn := range stalled {
		testbed.Must(t, conn.SetReadDeadline(deadline))
		if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("a stalled request to %s still has its connection", paths[i%len(paths)])
		}
	}
}

func TestARequestOverTheSizeLimitIsRefused(t *testing.T) {
	t.Parallel()
	s := startRing(t, plainRing)
	status, text, err := post(t, apiServerTLS, stampPath(s), review(s, `"data":"`+strings.Repeat("x", 16<<20)+`"`))
	if status != http.StatusRequestEntityTooLarge || !strings.Contains(text, "at most 16777216 bytes") {
		t.Errorf("the answer is %d %q, %v", status, text, err)
	}
}

const bodyRing = `
members: {type: Leases, namespace: $SCOPE}
resources: [{resource: configmaps, version: v1, keyExpression: "object.data.key"}]
`

func TestDeepNesting(t *testing.T) {
	t.Parallel()
	const depth = 100_000
	nested := `"data":` + strings.Repeat("[", depth) + strings.Repeat("]", depth)
	if answer := admit(t, startRing(t, plainRing), nested); !answer.Allowed || len(answer.Patch) == 0 {
		t.Errorf("where only metadata is read, the answer is %v", answer)
	}
	answer := admit(t, startRing(t, bodyRing), nested)
	if !answer.Allowed || len(answer.Patch) > 0 || !strings.Contains(fmt.Sprint(answer.Warnings), "depth") {
		t.Errorf("where the body is read, the answer is %v", answer)
	}
}

// large is over 1.5 MB as JSON, and close to the most that a ConfigMap can hold.
func large(s *testbed.Scope, name string) *corev1.ConfigMap {
	obj := &corev1.ConfigMap{
		ObjectMeta: s.Meta(name), Data: map[string]string{"key": "k"},
		BinaryData: map[string][]byte{"bulk": make([]byte, 1_040_000)},
	}
	obj.Annotations = map[string]string{"bulk": strings.Repeat("x", 250_000)}
	return obj
}

// Each request must pass at the first try. The test is not parallel, so the others take none of the webhook's time.
func TestALargeObjectIsStampedAndRestored(t *testing.T) {
	s := startRing(t, bodyRing+strict)
	obj := large(s, "large")
	s.Create(obj)
	wantPartition(t, s, obj, "k")
	s.Patch(obj, `{"metadata":{"labels":null}}`)
	wantPartition(t, s, obj, "k")
}

func TestACostlyExpressionFallsBackToTheDefaultKey(t *testing.T) {
	t.Parallel()
	s := startRing(t, `
members: {type: Leases, namespace: $SCOPE}
resources:
- resource: configmaps
  version: v1
  keyExpression: "object.data.all(a, object.data.all(b, object.data.all(c, true))) ? 'k' : ''"
`)
	cheap := &corev1.ConfigMap{ObjectMeta: s.Meta("cheap"), Data: map[string]string{"a": ""}}
	costly := &corev1.ConfigMap{ObjectMeta: s.Meta("costly"), Data: map[string]string{}}
	for i := range 1000 {
		costly.Data[fmt.Sprint("key-", i)] = ""
	}
	s.Create(cheap, costly)
	s.AwaitLabel(cheap, v1alpha1.PartitionLabel(s.Name), partitionOfKey("k"))
	s.AwaitLabel(costly, v1alpha1.PartitionLabel(s.Name), partitionOfKey(defaultKey(costly)))

	data, err := json.Marshal(costly.Data)
	testbed.Must(t, err)
	if answer := admit(t, s, `"data":`+string(data)); !strings.Contains(fmt.Sprint(answer.Warnings),
		"cost limit exceeded") {
		t.Errorf("the answer is %v", answer)
	}
}

func TestARingWithTooManyResourcesIsRefused(t *testing.T) {
	t.Parallel()
	s, spec := cluster.NewScope(t), "resources:\n"
	for i := range 65 {
		spec += fmt.Sprintf("- {resource: things%d}\n", i)
	}
	if err := s.Client.Create(t.Context(), s.ParseRing(spec)); !strings.Contains(fmt.Sprint(err), "at most 64 items") {
		t.Errorf("the error is %v", err)
	}
}
