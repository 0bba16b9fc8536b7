//go:build flux

package flux_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/signet-k8s/signet/test/testbed"
	"github.com/signet-k8s/signet/test/testbed/replicas"
)

// defaultShard stands for the default controllers, which take the objects that have no shard.
const defaultShard = ""

// controllers are those of a shard, in the order in which they are stopped.
var controllers = []string{"helm-controller", "kustomize-controller", "source-controller"}

// workers is how many objects a controller reconciles at once. With few apps, the default of four would
// hide blocked workers.
const workers = 2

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
	env := []string{
		"-i", "PATH=" + os.Getenv("PATH"), "HOME=" + home, "TMPDIR=" + home, "KUBECONFIG=" + kubeconfig,
		"RUNTIME_NAMESPACE=" + fluxNamespace,
	}
	p, err := s.Run("env", slices.Concat(env, s.environment(), replicas.InPod(fluxNamespace, command...))...)
	testbed.Must(s.t, err)
	s.processes[user] = p
	return p
}

// environment is what each controller gets besides its Pod's variables.
func (s *site) environment() []string {
	return []string{"HTTP_PROXY=" + s.services.URL, "GOGC=" + os.Getenv("GOGC")}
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

// startShard starts a shard's controllers. The flags are for those that fetch artifacts.
func (s *site) startShard(shard string, flags ...string) {
	s.t.Helper()
	s.startSource(shard)
	for _, controller := range []string{"kustomize-controller", "helm-controller"} {
		s.run(nameOf(controller, shard), append(s.command(controller, shard), flags...)...)
	}
}

func (s *site) stopShard(shard string) {
	s.t.Helper()
	for _, controller := range controllers {
		testbed.Must(s.t, s.processes[nameOf(controller, shard)].Stop())
	}
}

func (s *site) killShard(shard string) {
	for _, controller := range controllers {
		s.processes[nameOf(controller, shard)].Kill()
	}
}
