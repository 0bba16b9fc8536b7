//go:build bench && linux

// Package memory_test measures the plugin's peak memory. The cluster is a loopback server that
// makes up paged lists, because filling a real one with this many objects takes too long.
package memory_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/test/testbed"
)

const (
	objects  = 100_000
	limitMiB = 200
)

// Every object is a possible owner with a key of its own, which is what the plugin remembers most of.
// Each ConfigMap owns a ServiceAccount, and one of those owns a Secret, so that the search for owners lists them all.
const ring = `{"apiVersion": "signet.dev/v1alpha1", "kind": "Ring", "metadata": {"name": "big"}, "spec": {
	"partitions": 360, "members": {"type": "Builtin"},
	"resources": [{"group": "", "resource": "configmaps"}, {"group": "", "resource": "secrets",
		"owners": [{"group": "", "resource": "configmaps"}]}]}}`

const verbs = `"verbs": ["get", "list", "watch", "patch"]`

var answers = map[string]string{
	"/api": `{"versions": ["v1"]}`,
	"/apis": `{"groups": [{"name": "signet.dev", "versions": [{"groupVersion": "signet.dev/v1alpha1", "version": ` +
		`"v1alpha1"}]}]}`,
	"/api/v1": `{"groupVersion": "v1", "resources": [{"name": "configmaps", "kind": "ConfigMap", "namespaced": true, ` +
		verbs + `},
		{"name": "serviceaccounts", "kind": "ServiceAccount", "namespaced": true, ` + verbs + `},
		{"name": "secrets", "kind": "Secret", "namespaced": true, ` + verbs + `}]}`,
	"/apis/signet.dev/v1alpha1": `{"groupVersion": "signet.dev/v1alpha1", ` +
		`"resources": [{"name": "rings", "kind": "Ring", ` + verbs + `}]}`,
	"/apis/signet.dev/v1alpha1/rings": `{"apiVersion": "signet.dev/v1alpha1", ` +
		`"kind": "RingList", "items": [` + ring + `]}`,
	"/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations": `{"apiVersion": ` +
		`"admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfigurationList"}`,
}

func serve(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	if answer, ok := answers[r.URL.Path]; ok {
		fmt.Fprint(w, answer)
		return
	}
	from, _ := strconv.Atoi(r.URL.Query().Get("continue"))
	limit, _ := strconv.Atoi(r.URL.Query().Get("limit"))
	if limit == 0 || !strings.Contains(r.Header.Get("Accept"), "as=PartialObjectMetadataList") {
		http.Error(w, "only paged lists of metadata are served", http.StatusBadRequest)
		return
	}
	page := metav1.PartialObjectMetadataList{
		TypeMeta: metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadataList"},
	}
	resource := path.Base(r.URL.Path)
	total := map[string]int{"configmaps": objects, "serviceaccounts": objects, "secrets": 1}[resource]
	for i := from; i < min(from+limit, total); i++ {
		page.Items = append(page.Items, metav1.PartialObjectMetadata{ObjectMeta: metadata(resource, i)})
	}
	if from+limit < total {
		page.Continue = strconv.Itoa(from + limit)
	}
	_ = json.NewEncoder(w).Encode(page) // The plugin reports an answer that is cut short.
}

// metadata is about 2 KiB, as that of an object made by kubectl apply is.
func metadata(resource string, i int) metav1.ObjectMeta {
	uid := func(resource string) types.UID { return types.UID(fmt.Sprintf("%.3s%033d", resource, i)) }
	m := metav1.ObjectMeta{
		Namespace: fmt.Sprint("tenant-namespace-", i/100), Name: fmt.Sprint("application-settings-", i), UID: uid(resource),
		ResourceVersion: "1",
		Labels:          map[string]string{"app.kubernetes.io/name": "settings"},
		Annotations:     map[string]string{"kubectl.kubernetes.io/last-applied-configuration": strings.Repeat("x", 2000)},
	}
	switch resource {
	case "configmaps":
		m.Labels["big.signet.dev/partition"] = "0"
	case "serviceaccounts":
		m.OwnerReferences = []metav1.OwnerReference{
			{APIVersion: "v1", Kind: "ConfigMap", Name: m.Name, UID: uid("configmaps")},
		}
	case "secrets":
		m.OwnerReferences = []metav1.OwnerReference{
			{APIVersion: "v1", Kind: "ServiceAccount", Name: m.Name, UID: uid("serviceaccounts")},
		}
	}
	return m
}

func BenchmarkPeakMemory(b *testing.B) {
	binary, err := testbed.Build(b.Context(), "./cmd/kubectl-signet")
	testbed.Must(b, err)
	server := httptest.NewServer(http.HandlerFunc(serve))
	defer server.Close()
	kubeconfig := filepath.Join(b.TempDir(), "kubeconfig")
	testbed.Must(b, os.WriteFile(kubeconfig, nil, 0o600))

	for _, line := range []string{"status", "plan -f -", "suggest configmaps", "cleanup --all --dry-run"} {
		args := strings.Fields(line)
		b.Run(args[0], func(b *testing.B) {
			var peak float64
			var cpu time.Duration
			for b.Loop() {
				cmd := exec.CommandContext(b.Context(), binary, append(args, "--server", server.URL)...)
				cmd.Env, cmd.Stdin = []string{"KUBECONFIG=" + kubeconfig}, strings.NewReader(ring)
				if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), strconv.Itoa(objects)) {
					b.Fatalf("it did not count %d objects: %v\n%s", objects, err, out)
				}
				peak = max(peak, float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024)
				cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
			}
			b.ReportMetric(peak, "peak-MiB")
			b.ReportMetric(cpu.Seconds()/float64(b.N), "cpu-s/op")
			if peak > limitMiB {
				b.Errorf("the peak resident memory is %.0f MiB, over %d", peak, limitMiB)
			}
		})
	}
}
