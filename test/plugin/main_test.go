// Package plugin_test runs the built plugin against a real control plane.
package plugin_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

var (
	cluster *testbed.Cluster
	binary  string
)

func TestMain(m *testing.M) {
	testbed.Main(m, testbed.Options{}, func(ctx context.Context, c *testbed.Cluster) (err error) {
		cluster = c
		binary, err = testbed.Build(ctx, "./cmd/kubectl-signet")
		if err != nil {
			return err
		}
		_, err = c.StartServer(ctx, "--lease-duration=60s")
		return err
	})
}

// family has Deployments that own the ConfigMaps which name them, and those own Secrets in turn.
const family = `
resources:
- {group: apps, resource: deployments, finalizer: {timeout: 1h}, recordCreator: true}
- resource: configmaps
  owners: [{group: apps, resource: deployments, nameExpression: "object.metadata.labels['app']"}]
- resource: secrets
  owners: [{resource: configmaps, nameExpression: "object.metadata.labels['config']"}]
`

const leased = `
resources: [{resource: configmaps}]
members: {type: Leases, namespace: $SCOPE}
`

// user runs the plugin with a kubeconfig.
type user struct {
	t          *testing.T
	kubeconfig string
	stdin      string
}

func admin(t *testing.T) user { return user{t: t, kubeconfig: cluster.Kubeconfig} }

// intercepted is an administrator whose every request is shown to before, and goes on once that has returned.
func intercepted(t *testing.T, c *testbed.Cluster, before func(*http.Request)) user {
	t.Helper()
	target, err := url.Parse(c.Config.Host)
	testbed.Must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(c.Config)
	testbed.Must(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		before(r)
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	kubeconfig, err := c.WriteKubeconfig(&rest.Config{Host: server.URL})
	testbed.Must(t, err)
	return user{t: t, kubeconfig: kubeconfig}
}

func (u user) piping(stdin string) user {
	u.stdin = stdin
	return u
}

// env has nothing of the caller's, which could lead to another cluster.
func (u user) env() []string {
	return []string{"KUBECONFIG=" + u.kubeconfig, "HOME=" + cluster.Dir, "GORACE=atexit_sleep_ms=0"}
}

func (u user) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(u.t.Context(), binary, args...)
	cmd.Env, cmd.Stdin = u.env(), strings.NewReader(u.stdin)
	return cmd
}

type result struct {
	t              *testing.T
	args           []string
	stdout, stderr string
	status         int
}

func (u user) run(args ...string) result {
	u.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := u.command(args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		u.t.Fatal(err)
	}
	r := result{u.t, args, stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
	if all := r.stdout + r.stderr; strings.Contains(all, "goroutine ") ||
		strings.ContainsAny(all, "\x1b\a\r\u009b\u202e") {
		u.t.Fatalf("%v printed a stack trace or a control character:\n%q", args, all)
	}
	return r
}

var spaces = regexp.MustCompile(` +`)

// check looks for phrases in both streams, whatever the width of the columns.
func (r result) check(status int, phrases ...string) error {
	out := r.stdout + r.stderr
	if r.status != status {
		return fmt.Errorf("%v exited with %d, want %d:\n%s", r.args, r.status, status, out)
	}
	for _, phrase := range phrases {
		if !strings.Contains(spaces.ReplaceAllString(out, " "), phrase) {
			return fmt.Errorf("%v does not print %q:\n%s", r.args, phrase, out)
		}
	}
	return nil
}

func (r result) want(status int, phrases ...string) result {
	r.t.Helper()
	testbed.Must(r.t, r.check(status, phrases...))
	return r
}

// await runs a command line until it gives that status and those phrases.
func (u user) await(line string, status int, phrases ...string) {
	u.t.Helper()
	testbed.Eventually(u.t, func() error { return u.run(strings.Fields(line)...).check(status, phrases...) })
}

func decode[T any](r result) (value T) {
	r.t.Helper()
	testbed.Must(r.t, yaml.UnmarshalStrict([]byte(r.stdout), &value))
	return value
}

// stream is the output of a command that is still running.
type stream struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *stream) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *stream) await(t *testing.T, phrase string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		return result{stdout: s.text.String()}.check(0, phrase)
	})
}

func (u user) start(args ...string) (*exec.Cmd, *stream) {
	u.t.Helper()
	cmd, out := u.command(args...), &stream{}
	cmd.Stdout, cmd.Stderr = out, out
	testbed.Must(u.t, cmd.Start())
	return cmd, out
}

func ringFile(t *testing.T, s *testbed.Scope, spec string) string {
	t.Helper()
	ring := s.ParseRing(spec)
	ring.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("Ring"))
	data, err := json.Marshal(ring)
	testbed.Must(t, err)
	return writeFile(t, string(data))
}

func writeFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	testbed.Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func kubectl(t *testing.T, c *testbed.Cluster, stdin string, args ...string) string {
	t.Helper()
	out, err := c.Kubectl(t.Context(), stdin, args...)
	testbed.Must(t, err)
	return out
}

func configMap(s *testbed.Scope, name string, labels ...string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: s.Meta(name, labels...)}
}

// join makes a member that serves whatever it is granted, and lets go of nothing until the test answers for it.
func join(s *testbed.Scope, name string) *coordinationv1.Lease {
	lease := &coordinationv1.Lease{ObjectMeta: s.Meta(name, v1alpha1.LabelRing, s.Name), Spec: coordinationv1.LeaseSpec{
		HolderIdentity: &name, LeaseDurationSeconds: new(int32(v1alpha1.MaxLeaseDurationSeconds)),
		RenewTime: new(metav1.NowMicro()),
	}}
	ring := &v1alpha1.Ring{}
	if s.Client.Get(context.Background(), client.ObjectKey{Name: s.Name}, ring) == nil {
		lease.Annotations = v1alpha1.Answer{
			RingUID: ring.UID, Held: v1alpha1.FirstPartitions(v1alpha1.MaxPartitions),
		}.Annotations()
	}
	s.Create(lease)
	return lease
}

// letGo answers the current table with just what it grants.
func letGo(s *testbed.Scope, lease *coordinationv1.Lease) {
	ring := s.Ring()
	for _, member := range ring.Status.Members {
		if member.Name == lease.Name {
			s.Patch(lease, fmt.Sprintf(`{"metadata":{"annotations":{%q:"%s/%d",%q:%q}}}`,
				v1alpha1.AnnotationApplied, ring.UID, ring.Status.Epoch, v1alpha1.AnnotationHeld, member.Partitions))
		}
	}
}

func awaitStamps(s *testbed.Scope, objects ...client.Object) {
	for _, obj := range objects {
		s.Await(obj, func() error {
			if obj.GetLabels()[v1alpha1.PartitionLabel(s.Name)] == "" {
				return fmt.Errorf("%s has no partition", obj.GetName())
			}
			return nil
		})
	}
}
