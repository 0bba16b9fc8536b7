//go:build flux

package flux_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/signet-k8s/signet/test/testbed"
)

// defaultShard stands for the default controllers, which take the objects that have no shard.
const defaultShard = ""

// workers is how many Kustomizations a shard reconciles at once. With few apps, the default of four would
// hide blocked workers.
const workers = 2

// inPod runs its arguments where the file that names a Pod's namespace exists. Flux's leader election has no
// other way to be told. The mount is private to the process.
const inPod = `dir=/var/run/secrets/kubernetes.io/serviceaccount
mount -t tmpfs tmpfs /var/run && mkdir -p $dir && printf %s "$RUNTIME_NAMESPACE" >$dir/namespace && exec "$@"`

// nameOf returns the name of a controller's Deployment for a shard, which is also the user that it runs as.
func nameOf(controller, shard string) string { return strings.TrimSuffix(controller+"-"+shard, "-") }

// run starts a command as if in a Pod, as an administrator of its own name, for the audit log.
func (s *site) run(user string, command ...string) *testbed.Process {
	s.t.Helper()
	config, err := s.User(user, "system:masters")
	testbed.Must(s.t, err)
	kubeconfig, err := s.WriteKubeconfig(config)
	testbed.Must(s.t, err)
	// kustomize-controller clears its temporary folder when it starts, so that cannot be shared.
	home := s.scratchDir()
	p, err := s.Run("env", append([]string{
		"-i", "PATH=" + os.Getenv("PATH"), "HOME=" + home, "TMPDIR=" + home, "KUBECONFIG=" + kubeconfig,
		"RUNTIME_NAMESPACE=" + fluxNamespace, "HTTP_PROXY=" + s.services.URL, "GOGC=" + os.Getenv("GOGC"),
		"unshare", "--user", "--map-root-user", "--mount", "sh", "-c", inPod, "sh",
	}, command...)...)
	testbed.Must(s.t, err)
	s.processes[user] = p
	return p
}

// scratchDir returns a folder that is removed only after the processes have ended.
func (s *site) scratchDir() string {
	s.t.Helper()
	dir, err := os.MkdirTemp(s.Dir, "scratch-")
	testbed.Must(s.t, err)
	return dir
}

// command returns the command line of one of a shard's controllers: the overlay's flags, then addresses on
// loopback. A flag that is appended overrides an earlier one.
func (s *site) command(controller, shard string) []string {
	s.t.Helper()
	addresses, err := testbed.FreeAddresses(2)
	testbed.Must(s.t, err)
	return slices.Concat([]string{filepath.Join(fluxDir, controller)}, s.overlay.flags(nameOf(controller, shard)),
		[]string{"--metrics-addr=" + addresses[0], "--health-addr=" + addresses[1], fmt.Sprint("--concurrent=", workers)})
}

// startSource starts a shard's source-controller with empty storage, behind its Service.
func (s *site) startSource(shard string) {
	s.t.Helper()
	name := nameOf("source-controller", shard)
	hosts := s.overlay.hosts(name)
	if len(hosts) != 1 {
		s.t.Fatalf("the Services %v select %s, want one", hosts, name)
	}
	address, err := testbed.FreeAddresses(1)
	testbed.Must(s.t, err)
	s.services.backends.Store(hosts[0], address[0])
	s.run(name, append(s.command("source-controller", shard), "--storage-addr="+address[0],
		"--storage-path="+s.scratchDir())...)
}

// startShard starts a shard's controllers.
func (s *site) startShard(shard string, kustomizeFlags ...string) {
	s.t.Helper()
	s.startSource(shard)
	s.run(nameOf("kustomize-controller", shard), append(s.command("kustomize-controller", shard), kustomizeFlags...)...)
	s.endHelmLease[shard] = s.holdHelmLease(shard)
}

func (s *site) stopShard(shard string) {
	s.t.Helper()
	s.endHelmLease[shard]()
	testbed.Must(s.t, s.processes[nameOf("kustomize-controller", shard)].Stop())
	testbed.Must(s.t, s.processes[nameOf("source-controller", shard)].Stop())
}

func (s *site) killShard(shard string) {
	s.endHelmLease[shard]()
	s.processes[nameOf("kustomize-controller", shard)].Kill()
	s.processes[nameOf("source-controller", shard)].Kill()
}

// holdHelmLease stands in for a shard's helm-controller as far as its Lease goes, with Flux's name and timing.
func (s *site) holdHelmLease(shard string) (end func()) {
	s.t.Helper()
	name, selector := nameOf("helm-controller", shard), ""
	for _, flag := range s.overlay.flags(name) {
		if value, ok := strings.CutPrefix(flag, "--watch-label-selector="); ok {
			selector = value
		}
	}
	sum := sha256.Sum256([]byte(selector))
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{
				Namespace: fluxNamespace, Name: fmt.Sprintf("helm-controller-leader-election-%x", sum[:4]),
			},
			Client:     coordinationv1.NewForConfigOrDie(s.Config),
			LockConfig: resourcelock.ResourceLockConfig{Identity: name},
		},
		LeaseDuration: 35 * time.Second, RenewDeadline: 30 * time.Second, RetryPeriod: 5 * time.Second,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(context.Context) {}, OnStoppedLeading: func() {}},
	})
	testbed.Must(s.t, err)
	ctx, cancel := context.WithCancel(s.t.Context())
	go elector.Run(ctx)
	return cancel
}
