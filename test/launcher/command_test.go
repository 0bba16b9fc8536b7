//go:build linux

package launcher

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

func command(t *testing.T, program string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return exec.CommandContext(ctx, program, args...)
}

func TestMistakesGetAClearError(t *testing.T) {
	t.Parallel()
	s := newScope(t)
	s.StartRing("resources: [{resource: configmaps}]\nmembers: {type: Builtin}")
	for _, c := range []struct {
		args, want string
		code       int
	}{
		{"-- true {selector}", "--ring is required", 2},
		{"--ring Flux -- true {selector}", "is not a Ring's name", 2},
		{"--ring r", "there is no command", 2},
		{"--ring r -- no-such-program {selector}", `"no-such-program": executable file not found`, 2},
		{"--ring r --child-metrics 8080 -- true {selector}", "--child-metrics must be host:port", 2},
		{"--ring r --settle=-1s -- true {selector}", "must not be negative", 2},
		{"--ring r --weight 101 -- true {selector}", "from 1 to 100", 1},
		{"--ring " + s.Name + " -- true {selector}", "its members.type is Builtin, not Leases", 1},
		{"install", "install takes one folder", 2},
		{"install " + s.dir + "/missing", "cannot install into", 1},
	} {
		cmd := command(t, launcherPath, strings.Fields(c.args)...)
		cmd.Env = append(os.Environ(), "KUBECONFIG="+s.Kubeconfig)
		out, err := cmd.CombinedOutput()
		if exitCode(err) != c.code || !strings.Contains(string(out), c.want) {
			t.Errorf("%s: ended with %v and %q, want code %d and %q", c.args, err, out, c.code, c.want)
		}
	}
}

func TestAnInstalledCopyPassesInputAndOutputThrough(t *testing.T) {
	s := startRing(t)
	for range 2 {
		testbed.Must(t, command(t, launcherPath, "install", s.dir).Run())
	}
	installed := filepath.Join(s.dir, "signet-run")
	info, err := os.Stat(installed)
	testbed.Must(t, err)
	testbed.Equal(t, "the copy's mode", info.Mode(), 0o755)

	s.tell("a", "echo")
	args, _ := s.arguments("a")
	cmd, stderr := command(t, installed, args...), &strings.Builder{}
	cmd.Stdin, cmd.Stderr = strings.NewReader("from the input\n"), stderr
	stdout, err := cmd.Output()
	testbed.Must(t, err) // A child that exits with 0 ends the launcher.
	testbed.Equal(t, "the output", string(stdout), "from the input\n")
	testbed.Must(t, testbed.Contains(stderr.String(), "from the input\n", "Left the Ring"))
}

func TestThePluginsRolesAreEnough(t *testing.T) {
	testbed.Long(t)
	s := startRing(t)
	s.Create(&corev1.ServiceAccount{ObjectMeta: s.Meta("launcher")})
	config, err := s.ServiceAccount(t.Context(), s.Name, "launcher")
	testbed.Must(t, err)
	kubeconfig, err := s.WriteKubeconfig(config)
	testbed.Must(t, err)
	without := s.start("without", "--kubeconfig", kubeconfig)
	testbed.Equal(t, "the exit code without rights", exitCode(without.Wait()), 1)
	testbed.Must(t, testbed.Contains(without.Log(), "missing rights to list, watch on rings"))

	plugin, err := testbed.Build(t.Context(), "./cmd/kubectl-signet")
	testbed.Must(t, err)
	ring := s.ParseRing(ringSpec)
	ring.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("Ring"))
	manifest, err := yaml.Marshal(ring)
	testbed.Must(t, err)
	cmd := command(t, plugin, "rbac", "--kubeconfig", s.Kubeconfig, "-f", "-", "--service-account", s.Name+":launcher")
	cmd.Stdin, cmd.Stderr = strings.NewReader(string(manifest)), t.Output()
	roles, err := cmd.Output()
	testbed.Must(t, err)
	s.MustKubectl(string(roles), "apply", "-f", "-")

	obj := &corev1.ConfigMap{ObjectMeta: s.Meta("moving", "key", keyIn(0))}
	s.Create(obj)
	a := s.start("a", "--kubeconfig", kubeconfig)
	s.settle(a)
	s.Patch(obj, `{"metadata":{"labels":{"key":"`+keyIn(1)+`"}}}`)
	s.AwaitLabel(obj, v1alpha1.PartitionLabel(s.Name), "1")
	testbed.Must(t, a.Stop())
	testbed.Must(t, testbed.Contains(a.Log(), "Left the Ring"))
}
