package install

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/signet-k8s/signet/test/testbed"
)

// pod is a server that runs as the installed Deployment says, without a kubelet. Its arguments are
// the container's, with ports moved to loopback and mount paths into the site's folder, and
// --kubeconfig in place of the ServiceAccount's mounted token.
type pod struct {
	*testbed.Process
	site     *site
	template corev1.PodTemplateSpec
	dir      string
	// ports maps the names of the container's ports to local addresses.
	ports       map[string]string
	connections atomic.Int64
}

func serverBinary(t *testing.T) string {
	t.Helper()
	binary, err := testbed.Build(t.Context(), "./cmd/server")
	testbed.Must(t, err)
	return binary
}

// startPods starts the Deployment's replicas. The entrypoint stands for the image.
func (s *site) startPods(t *testing.T, entrypoint ...string) []*pod {
	t.Helper()
	pods := make([]*pod, *get(t, s, "signet-server", &appsv1.Deployment{}).Spec.Replicas)
	for i := range pods {
		pods[i] = s.startPod(t, entrypoint...)
	}
	return pods
}

func (s *site) startPod(t *testing.T, entrypoint ...string) *pod {
	t.Helper()
	dir, err := os.MkdirTemp(s.Dir, "pod-")
	testbed.Must(t, err)
	testbed.Must(t, os.Chmod(dir, 0o755)) // The image's user is not ours.
	p := &pod{
		site: s, template: get(t, s, "signet-server", &appsv1.Deployment{}).Spec.Template, dir: dir,
		ports: map[string]string{},
	}
	container := p.template.Spec.Containers[0]
	p.syncVolumes(t)

	var moves []string
	for _, env := range container.Env {
		if from := env.ValueFrom; from != nil && from.FieldRef != nil && from.FieldRef.FieldPath == "metadata.namespace" {
			moves = append(moves, "$("+env.Name+")", s.namespace)
		}
	}
	for _, mount := range container.VolumeMounts {
		moves = append(moves, "="+mount.MountPath, "="+filepath.Join(dir, mount.Name))
	}
	addresses, err := testbed.FreeAddresses(len(container.Ports))
	testbed.Must(t, err)
	for i, port := range container.Ports {
		p.ports[port.Name] = addresses[i]
		moves = append(moves, fmt.Sprintf("=:%d", port.ContainerPort), "="+addresses[i])
	}
	kubeconfig := s.kubeconfigOf(t, s.namespace, p.template.Spec.ServiceAccountName)
	testbed.Must(t, os.Chmod(kubeconfig, 0o644))
	args := append(slices.Clone(entrypoint[1:]), "--kubeconfig="+kubeconfig)
	for _, arg := range container.Args {
		args = append(args, strings.NewReplacer(moves...).Replace(arg))
	}

	p.Process, err = s.Run(entrypoint[0], args...)
	testbed.Must(t, err)
	t.Cleanup(func() {
		if log := p.Log(); t.Failed() {
			t.Logf("the end of a server's log:\n%s", log[max(0, len(log)-4000):])
		}
	})
	for _, probe := range []*corev1.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
		testbed.Eventually(t, func() error {
			_, err := fetch(http.DefaultClient, "http://"+p.ports[probe.HTTPGet.Port.String()]+probe.HTTPGet.Path, "")
			return err
		})
	}
	s.network.setReady(p, true)
	return p
}

func (s *site) kubeconfigOf(t *testing.T, namespace, serviceAccount string) string {
	t.Helper()
	config, err := s.ServiceAccount(t.Context(), namespace, serviceAccount)
	testbed.Must(t, err)
	path, err := s.WriteKubeconfig(config)
	testbed.Must(t, err)
	return path
}

// syncVolumes brings the Pod's files up to date, all of a volume at once, as the kubelet does.
func (p *pod) syncVolumes(t *testing.T) {
	t.Helper()
	for _, volume := range p.template.Spec.Volumes {
		link := filepath.Join(p.dir, volume.Name)
		version := fmt.Sprintf("%s-%d", link, time.Now().UnixNano())
		if volume.Secret != nil {
			for name, content := range get(t, p.site, volume.Secret.SecretName, &corev1.Secret{}).Data {
				writeFile(t, filepath.Join(version, name), string(content))
			}
		} else {
			for name, content := range get(t, p.site, volume.ConfigMap.Name, &corev1.ConfigMap{}).Data {
				writeFile(t, filepath.Join(version, name), content)
			}
		}
		testbed.Must(t, os.Symlink(version, link+".new"))
		testbed.Must(t, os.Rename(link+".new", link))
	}
}

// terminate ends the Pod in the kubelet's order.
func (p *pod) terminate(t *testing.T) {
	t.Helper()
	p.site.network.setReady(p, false)
	time.Sleep(time.Duration(p.template.Spec.Containers[0].Lifecycle.PreStop.Sleep.Seconds) * time.Second)
	testbed.Must(t, p.Stop())
}

// requireNoRefusals catches missing rights that fail no request of the test's, such as for Events.
func requireNoRefusals(t *testing.T, pods ...*pod) {
	t.Helper()
	for _, p := range pods {
		for line := range strings.Lines(p.Log()) {
			if strings.Contains(line, "is forbidden: User") {
				t.Errorf("the server lacked a right: %s", line)
			}
		}
	}
}
