//go:build flux

package flux_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

const launcherRing = "kustomize"

// replicaSet plays the kubelet for the Deployment that examples/flux/launcher makes.
type replicaSet struct {
	*site
	pod corev1.PodSpec
	// volume stands for the volume that the init container fills, and image for the controller's $PATH.
	volume, image string
	// starts is where testdata/record-start.sh keeps its records.
	starts string
	// kubeconfig has only the example's rights. Each child is a user of its own instead, for the audit log.
	kubeconfig string
	running    []*replica
	created    int
}

type replica struct {
	*testbed.Process
	name string
	// addresses has an address on loopback for each of the container's ports, by name.
	addresses map[string]string
}

// useLauncherOverlay replaces the shards' overlay, and starts the stock source-controller.
func (s *site) useLauncherOverlay() {
	s.t.Helper()
	dir := s.t.TempDir()
	testbed.Must(s.t, os.CopyFS(filepath.Join(dir, "launcher"), os.DirFS(testbed.Path("examples/flux/launcher"))))
	for name, text := range map[string]string{
		"gotk-components.yaml": s.stockInstall(),
		"kustomization.yaml":   "resources: [gotk-components.yaml]\ncomponents: [launcher]\n",
	} {
		testbed.Must(s.t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	s.overlay = s.readOverlay(dir)
	s.startSource(defaultShard)
}

// newReplicaSet applies the example's roles and Ring, and runs its init container.
func (s *site) newReplicaSet() *replicaSet {
	s.t.Helper()
	r := &replicaSet{
		site: s, pod: s.overlay.deployments["kustomize-controller"].Spec.Template.Spec,
		volume: s.scratchDir(), image: s.scratchDir(), starts: s.scratchDir(),
	}
	// The Named ring's role would hide a right that this example lacks.
	s.kubectl("", "delete", "-f", testbed.Path("examples/flux/rbac.yaml"))
	s.kubectl("", "apply", "-f", testbed.Path("examples/flux/launcher/rbac.yaml"), "-f",
		testbed.Path("examples/flux/launcher/ring.yaml"))
	s.kubectl("", "create", "serviceaccount", "-n", fluxNamespace, "kustomize-controller")
	config, err := s.ServiceAccount(s.t.Context(), fluxNamespace, "kustomize-controller")
	testbed.Must(s.t, err)
	r.kubeconfig, err = s.WriteKubeconfig(config)
	testbed.Must(s.t, err)
	testbed.Must(s.t, os.Symlink(testbed.Path("test/flux/testdata/record-start.sh"),
		filepath.Join(r.image, "kustomize-controller")))

	launcher, err := testbed.Build(s.t.Context(), "./cmd/signet-run")
	testbed.Must(s.t, err)
	install := r.pod.InitContainers[0]
	command := replaceInAll(install.Command, "/signet-run", launcher, mountPath(install), r.volume)
	if out, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
		s.t.Fatalf("the init container: %v\n%s", err, out)
	}
	return r
}

func mountPath(c corev1.Container) string {
	return c.VolumeMounts[slices.IndexFunc(c.VolumeMounts,
		func(m corev1.VolumeMount) bool { return m.Name == "signet" })].MountPath
}

func replaceInAll(args []string, oldNew ...string) (replaced []string) {
	for _, arg := range args {
		replaced = append(replaced, strings.NewReplacer(oldNew...).Replace(arg))
	}
	return replaced
}

// startContainer runs a command in place of the controller's container, with its ports on loopback.
func (r *replicaSet) startContainer(command []string) *replica {
	r.t.Helper()
	r.created++
	container := r.pod.Containers[0]
	p := &replica{name: fmt.Sprint("kustomize-controller-", r.created), addresses: map[string]string{}}
	addresses, err := testbed.FreeAddresses(len(container.Ports))
	testbed.Must(r.t, err)
	replacements := []string{mountPath(container) + "/", r.volume + "/"}
	for i, port := range container.Ports {
		p.addresses[port.Name] = addresses[i]
		replacements = append(replacements, fmt.Sprint("=:", port.ContainerPort), "="+addresses[i])
	}
	config, err := r.User(p.name, "system:masters")
	testbed.Must(r.t, err)
	kubeconfig, err := r.WriteKubeconfig(config)
	testbed.Must(r.t, err)
	home := r.scratchDir()
	p.Process, err = r.Run("env", slices.Concat([]string{
		"-i", "PATH=" + r.image + ":" + os.Getenv("PATH"), "HOME=" + home, "TMPDIR=" + home, "KUBECONFIG=" + r.kubeconfig,
		"RUNTIME_NAMESPACE=" + fluxNamespace, "HTTP_PROXY=" + r.services.URL, "GOGC=" + os.Getenv("GOGC"),
		"STARTS=" + r.starts, "REPLICA=" + p.name, "CHILD_KUBECONFIG=" + kubeconfig, "CONTROLLER=" +
			filepath.Join(fluxDir, "kustomize-controller"),
	}, replaceInAll(command, replacements...), []string{
		"--metrics-addr=" + p.addresses["http-prom"], "--health-addr=" + p.addresses["healthz"],
	})...)
	testbed.Must(r.t, err)
	r.processes[p.name] = p.Process
	return p
}

// scaleTo starts replicas, or stops the newest ones all at once. It does not wait for the shares to settle.
func (r *replicaSet) scaleTo(n int) {
	r.t.Helper()
	container := r.pod.Containers[0]
	for len(r.running) < n {
		command := slices.Insert(slices.Concat(container.Command, container.Args), 1,
			fmt.Sprint("--name=replica-", r.created+1), "--disable-termination-log")
		r.running = append(r.running, r.startContainer(command))
	}
	leaving := r.running[n:]
	r.running = r.running[:n]
	testbed.Must(r.t, testbed.InParallel(len(leaving), func(i int) error { return leaving[i].Stop() }))
}

// checkSettled fails unless the replicas pass their probes, and their children run on even shares of the whole Ring.
func (r *replicaSet) checkSettled() error {
	r.t.Helper()
	ring := &v1alpha1.Ring{}
	testbed.Must(r.t, r.Client.Get(r.t.Context(), client.ObjectKey{Name: launcherRing}, ring))
	if err := testbed.SharedEvenly(ring, len(r.running)); err != nil {
		return err
	}
	shares, container := r.runningShares(), r.pod.Containers[0]
	for _, p := range r.running {
		if got, want := shares[p.name].Len(), int(ring.Spec.Partitions)/len(r.running); got != want {
			return fmt.Errorf("the child of %s selects %d partitions, want %d", p.name, got, want)
		}
		for _, probe := range []*corev1.Probe{container.LivenessProbe, container.ReadinessProbe} {
			if _, err := get(p.addresses[probe.HTTPGet.Port.StrVal], probe.HTTPGet.Path); err != nil {
				return err
			}
		}
	}
	return nil
}

func get(address, path string) (string, error) {
	response, err := http.Get("http://" + address + path)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s%s: %s: %s", address, path, response.Status, body)
	}
	return string(body), err
}
