package member

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

func TestWhereThePodAndTheRevisionComeFrom(t *testing.T) {
	const pod = "web-7d9c4f6b8d-x2k8p"
	for name, c := range map[string]struct{ service, host, podName, variable, option, wantPod, wantRevision string }{
		"outside a Pod":       {host: pod},
		"a Deployment's Pod":  {service: "set", host: pod, wantPod: pod, wantRevision: "7d9c4f6b8d"},
		"a StatefulSet's Pod": {service: "set", host: "web-manager-0", wantPod: "web-manager-0"},
		"a DaemonSet's Pod":   {service: "set", host: "web-manager-x2k8p", wantPod: "web-manager-x2k8p"},
		"the host's network":  {service: "set", host: "node", podName: pod, wantPod: pod, wantRevision: "7d9c4f6b8d"},
		"the variable":        {podName: pod, variable: "v1", wantPod: pod, wantRevision: "v1"},
		"the option":          {variable: "v1", option: "v2", wantRevision: "v2"},
	} {
		t.Setenv("KUBERNETES_SERVICE_HOST", c.service)
		t.Setenv("HOSTNAME", c.host)
		t.Setenv("POD_NAME", c.podName)
		t.Setenv("SIGNET_REVISION", c.variable)
		if got := (Options{Revision: c.option}).identity(); got[v1alpha1.AnnotationPod] != c.wantPod ||
			got[v1alpha1.AnnotationRevision] != c.wantRevision {
			t.Errorf("%s: got %v, want Pod %q and revision %q", name, got, c.wantPod, c.wantRevision)
		}
	}
}

func TestTheTerminationLogGetsALineForEachLease(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	t.Setenv("POD_NAME", "pod")
	t.Setenv("SIGNET_TERMINATION_LOG", path)
	record := func(opts Options, lease string) {
		t.Helper()
		if err := (&Member{opts: opts}).recordInTerminationLog(lease); err != nil {
			t.Fatal(err)
		}
	}
	record(Options{}, "with-no-file")
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	record(Options{}, "a")
	record(Options{DisableTerminationLog: true}, "disabled")
	record(Options{}, "b")
	if got, err := os.ReadFile(path); string(got) != "\nsignet.dev/member=b\nsignet.dev/member=a\n" {
		t.Errorf("the log has %q, %v", got, err)
	}
}

func TestTheRevisionOfAPodWhoseNameWasCut(t *testing.T) {
	for length := 40; length <= 70; length++ {
		revision := func(hash, random, program string) string {
			prefix := strings.Repeat("a", length) + "-" + hash + "-"
			return revisionOf(prefix[:min(len(prefix), longestName-randomLength)]+random, func() string { return program })
		}
		old := revision("7d9c4f6b8d", "x2k8p", "v1")
		if twin, next := revision("7d9c4f6b8d", "zzzzz", "v1"), revision("5f6b8d7d9c", "x2k8p", "v2"); old == "" ||
			twin != old || next == old {
			t.Errorf("a Deployment's name of %d characters gives the revisions %q and %q, and %q after an upgrade", length,
				old, twin, next)
		}
		if length < 57 && revision("5f6b8d7d9c", "x2k8p", "v1") == old {
			t.Errorf("a name of %d characters hides a change of the template", length)
		}
	}
}
