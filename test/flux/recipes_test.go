//go:build flux

package flux_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/signet-k8s/signet/test/testbed"
	"github.com/signet-k8s/signet/test/testbed/replicas"
)

// The container's ports, and the metrics that are read there.
const (
	launcherPort   = "launcher"
	childStarts    = "signet_launcher_child_starts_total"
	waitingForIdle = "signet_launcher_waiting_for_idle"

	controllerPort   = "http-prom"
	longestReconcile = "workqueue_longest_running_processor_seconds"
)

// recipe is a folder of examples/flux that runs one controller under the launcher.
type recipe struct {
	dir, controller, ringName string
	kind                      schema.GroupVersionKind
}

var (
	kustomizeRecipe = recipe{"examples/flux/launcher", "kustomize-controller", "kustomize", kustomizations}
	helmRecipe      = recipe{"examples/flux/launcher/helm", "helm-controller", "helm", helmReleases}
)

// replicaSet is the Deployment that a recipe makes.
type replicaSet struct {
	*site
	recipe
}

// newReplicaSet replaces the shards' overlay with the recipes', starts the stock source-controller, and applies one
// recipe's roles. It creates no Ring.
func (s *site) newReplicaSet(of recipe) *replicaSet {
	s.t.Helper()
	dir := s.t.TempDir()
	testbed.Must(s.t, os.CopyFS(filepath.Join(dir, "launcher"), os.DirFS(testbed.Path(kustomizeRecipe.dir))))
	for name, text := range map[string]string{
		"gotk-components.yaml": s.stockInstall(),
		"kustomization.yaml":   "resources: [gotk-components.yaml]\ncomponents: [launcher, launcher/helm]\n",
	} {
		testbed.Must(s.t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	s.overlay = s.readOverlay(dir)
	s.startSource(defaultShard)

	// The Named ring's role would hide a right that the recipe lacks.
	s.kubectl("", "delete", "-f", testbed.Path("examples/flux/rbac.yaml"))
	s.kubectl("", "apply", "-f", testbed.Path(of.dir+"/rbac.yaml"), "-f", "testdata/controller-rights.yaml")
	s.kubectl("", "create", "serviceaccount", "-n", fluxNamespace, of.controller)
	s.pods = replicas.New(s.t, s.Cluster, replicas.Options{
		Deployment: s.overlay.deployments[of.controller], Ring: of.ringName,
		Programs: map[string]string{of.controller: filepath.Join(fluxDir, of.controller)},
		Env:      s.environment(),
		Args:     []string{"--metrics-addr=:8080", "--health-addr=:9440"},
	})
	return &replicaSet{site: s, recipe: of}
}

func (r *replicaSet) applyRing() {
	r.t.Helper()
	r.kubectl("", "apply", "-f", testbed.Path(r.dir+"/ring.yaml"))
}

// startStock starts the controller with no launcher.
func (r *replicaSet) startStock(flags ...string) *replicas.Replica {
	r.t.Helper()
	return r.pods.StartContainer(slices.Concat([]string{r.controller}, r.overlay.flags(r.controller), flags)...)
}

// replaceStock makes the first rollout: the stock Pod is deleted only once one with the launcher is ready.
func (r *replicaSet) replaceStock(stock *replicas.Replica) {
	r.t.Helper()
	r.pods.ScaleTo(1)
	first := r.pods.Running()[0]
	r.await(func() error {
		_, err := first.Get(launcherPort, "/readyz")
		return errors.Join(err, testbed.Contains(first.Log(), "stands by"))
	})
	testbed.Must(r.t, stock.Stop())
}

// holderOf returns the replica that has an object of the recipe's kind.
func (r *replicaSet) holderOf(key string) *replicas.Replica {
	r.t.Helper()
	holder := r.pods.HolderOf(r.list(r.kind)[key])
	if holder == nil {
		r.t.Fatalf("no replica has %s", key)
	}
	return holder
}

// kill kills a launcher, and waits until its child has died with it.
func (r *replicaSet) kill(victim *replicas.Replica) {
	r.t.Helper()
	_, err := victim.Get(controllerPort, "/metrics")
	testbed.Must(r.t, err)
	r.pods.Kill(victim)
	r.await(func() error {
		if _, err := victim.Get(controllerPort, "/metrics"); err == nil {
			return fmt.Errorf("the child of %s has outlived its launcher", victim.Name)
		}
		return nil
	})
}

// metric returns the sum of the series of a name on one of a replica's ports. It fails if there is none.
func metric(p *replicas.Replica, port, name string) (sum float64, err error) {
	page, err := p.Get(port, "/metrics")
	if err != nil {
		return 0, err
	}
	found := false
	for line := range strings.Lines(page) {
		if !strings.HasPrefix(line, name+" ") && !strings.HasPrefix(line, name+"{") {
			continue
		}
		fields := strings.Fields(line)
		value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
		if err != nil {
			return 0, err
		}
		sum, found = sum+value, true
	}
	if !found {
		return 0, fmt.Errorf("%s has no metric %s", p.Name, name)
	}
	return sum, nil
}

// awaitMetric waits until a metric of each replica is at least some value.
func (r *replicaSet) awaitMetric(port, name string, least float64, some ...*replicas.Replica) {
	r.t.Helper()
	for _, p := range some {
		r.await(func() error {
			value, err := metric(p, port, name)
			if err == nil && value < least {
				return fmt.Errorf("%s of %s is %g, want at least %g", name, p.Name, value, least)
			}
			return err
		})
	}
}

// starts returns how many children a launcher has started.
func (r *replicaSet) starts(p *replicas.Replica) int {
	r.t.Helper()
	n, err := metric(p, launcherPort, childStarts)
	testbed.Must(r.t, err)
	return int(n)
}
