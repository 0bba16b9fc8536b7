package replica

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

// converter is a conversion webhook that can fail or hang.
type converter struct {
	hangs  bool
	broken atomic.Bool
	// mended is closed when the webhook works again.
	mended   chan struct{}
	failures atomic.Int64
}

func (c *converter) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	var review apiextensionsv1.ConversionReview
	if err := json.NewDecoder(request.Body).Decode(&review); err != nil {
		return
	}
	if c.broken.Load() {
		c.failures.Add(1)
		if c.hangs {
			select {
			case <-request.Context().Done():
			case <-c.mended:
			}
		}
		http.Error(w, "broken", http.StatusInternalServerError)
		return
	}
	review.Response = &apiextensionsv1.ConversionResponse{
		UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess},
	}
	for _, raw := range review.Request.Objects {
		obj := &unstructured.Unstructured{}
		_ = obj.UnmarshalJSON(raw.Raw) // The API server sends only objects.
		obj.SetAPIVersion(review.Request.DesiredAPIVersion)
		review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, runtime.RawExtension{Object: obj})
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review)
}

// The server reads crates in v2, which is preferred, so each one that it reads needs the webhook.
const crateCRD = `
metadata: {name: crates.stock.example}
spec:
  group: stock.example
  scope: Namespaced
  names: {kind: Crate, plural: crates}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
  - {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1]}}
`

// The kind that fails comes first, so that the others are swept after it.
const crateRing = `
resources:
- {group: stock.example, resource: crates, finalizer: {}}
- {resource: secrets, finalizer: {timeout: 1h}}
- {resource: configmaps, owners: [{resource: secrets}]}
`

func installCrates(t *testing.T, s *testbed.Scope, webhook *converter) {
	listener := httptest.NewTLSServer(webhook)
	t.Cleanup(func() {
		listener.CloseClientConnections()
		listener.Close()
	})
	crd := &apiextensionsv1.CustomResourceDefinition{}
	testbed.Must(t, yaml.UnmarshalStrict([]byte(crateCRD), crd))
	crd.Spec.Conversion.Webhook.ClientConfig = &apiextensionsv1.WebhookClientConfig{
		URL: &listener.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: listener.Certificate().Raw}),
	}
	s.Create(crd)
}

func crate(s *testbed.Scope, name string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "stock.example/v1", "kind": "Crate", "metadata": map[string]any{"namespace": s.Name, "name": name},
	}}
}

// fault is a cluster with a Ring at work, and a conversion webhook that has yet to break.
type fault struct {
	*testbed.Scope
	t        *testing.T
	webhook  *converter
	server   *testbed.Server
	auditLog string
}

func newFault(t *testing.T, hangs bool) *fault {
	f := &fault{t: t, webhook: &converter{hangs: hangs, mended: make(chan struct{})}}
	f.auditLog = filepath.Join(t.TempDir(), "audit.log")
	f.Scope = newScope(t, map[string]string{
		"audit-log-path": f.auditLog, "audit-policy-file": testbed.Path("test/limits/replica/testdata/audit.yaml"),
	})
	installCrates(t, f.Scope, f.webhook)
	f.server = startServer(t, f.Scope)
	f.StartRing(crateRing)
	held := crate(f.Scope, "held")
	f.Create(held)
	f.Await(held, func() error { return testbed.Contains(fmt.Sprint(held.GetFinalizers()), f.Name) })
	return f
}

func (f *fault) breakWebhook() {
	f.webhook.broken.Store(true)
	// The API server's cache has the first crate already, so it takes another to make a conversion fail.
	f.Create(crate(f.Scope, "unconverted"))
	testbed.Eventually(f.t, func() error {
		if f.webhook.failures.Load() == 0 {
			return errors.New("no conversion has failed")
		}
		return nil
	})
}

// requests counts the server's lists whose URI matches a pattern.
func (f *fault) requests(pattern string) int {
	log, err := os.ReadFile(f.auditLog)
	testbed.Must(f.t, err)
	return len(regexp.MustCompile(`"requestURI":"[^"]*`+pattern).FindAll(log, -1))
}

func (f *fault) checkOthersCarryOn() {
	deleteFamily(f.t, f.Scope, "owner")
	testbed.Eventually(f.t, func() error {
		backfilled := meta.FindStatusCondition(f.Ring().Status.Conditions, v1alpha1.ConditionBackfilled)
		return testbed.Contains(fmt.Sprint(backfilled), v1alpha1.ReasonFailing, "crates.stock.example")
	})
}

func (f *fault) checkRecovery() {
	f.webhook.broken.Store(false)
	close(f.webhook.mended)
	held := crate(f.Scope, "held")
	eventuallyAll(f.t, func() error { return f.Client.Delete(f.t.Context(), held) })
	awaitBackfill(f.t, f.Scope)
	f.AwaitGone(held)
	f.AwaitLabel(crate(f.Scope, "unconverted"), v1alpha1.PartitionLabel(f.Name),
		partitionOfKey("stock.example/Crate/"+f.Name+"/unconverted"))
}

// restartWhileBroken returns once the new server has stamped an object that only a sweep can find.
func (f *fault) restartWhileBroken() {
	testbed.Must(f.t, f.server.Stop())
	f.breakWebhook()
	missed := &corev1.Secret{ObjectMeta: f.Meta("missed")}
	f.Create(missed)
	startServer(f.t, f.Scope)
	f.AwaitLabel(missed, v1alpha1.PartitionLabel(f.Name), partitionOfKey("/Secret/"+f.Name+"/missed"))
}

func TestARestartWhileAConversionFails(t *testing.T) {
	f := newFault(t, false)
	f.restartWhileBroken()
	f.checkOthersCarryOn()

	// Sweeps and caches ask for pages of 500 or more, where the probe of a watch asks for one object.
	const others, crates = `/api/v1/(secrets|configmaps)\?[^"]*limit=500`, `/crates\?[^"]*limit=500`
	listed, tried := f.requests(others), f.requests(crates)
	testbed.Eventually(t, func() error {
		if n := f.requests(crates) - tried; n < 4 {
			return fmt.Errorf("crates have been tried only %d more times", n)
		}
		return nil
	})
	if again := f.requests(others) - listed; listed == 0 || again > 0 {
		t.Errorf("the other resources were listed %d times, and then %d times more", listed, again)
	}
	f.checkRecovery()
}

func TestARestartWhileAConversionHangs(t *testing.T) {
	testbed.Long(t)
	f := newFault(t, true)
	f.restartWhileBroken()
	f.checkOthersCarryOn()
	f.checkRecovery()
}

func TestAHandoverWhileAConversionFails(t *testing.T) {
	testbed.Long(t)
	f := newFault(t, false)
	leaving := startServer(t, f.Scope)
	f.AwaitMembers(2)
	f.breakWebhook()
	testbed.Must(t, leaving.Stop())
	// Only a new member serves every partition, because the one that is left cannot list the crates of those it gains.
	for i := range 8 {
		deleteFamily(t, f.Scope, strconv.Itoa(i))
	}
	f.checkOthersCarryOn()
	f.checkRecovery()
}
