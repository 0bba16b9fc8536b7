//go:build flux && bench

package flux_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
	"github.com/signet-k8s/signet/test/testbed/replicas"
)

var (
	objects    = flag.Int("objects", 2000, "How many Kustomizations there are besides the timed ones.")
	phaseLimit = flag.Duration("phase-limit", 10*time.Minute, "How long the first pass or one change of scale may take.")
)

const (
	bulkNamespace = "bulk"
	queueDepth    = "workqueue_depth"
	activeWorkers = "controller_runtime_active_workers"
	restTime      = 11 * time.Second
)

// scaler runs kustomize-controllers in one of the two ways.
type scaler struct {
	// scaleTo returns the controllers once each has its share of the objects.
	scaleTo func(n int) []*replicas.Replica
	// holders names the holder of each Kustomization, by namespace/name.
	holders func() map[string]string
}

// figure is one measurement. Those of the two ways come in the same order.
type figure struct {
	name  string
	value float64
}

// TestBenchmark measures the launcher and a Named ring in turn, each on a cluster of its own.
func TestBenchmark(t *testing.T) {
	if *objects < 20 {
		t.Fatalf("-objects is %d, but must be at least 20 for every replica to have some", *objects)
	}
	var launcher, named []figure
	if !t.Run("launcher", func(t *testing.T) { launcher = measure(t, (*replicaSet).launcherScaler) }) ||
		!t.Run("named", func(t *testing.T) { named = measure(t, (*replicaSet).namedScaler) }) || len(launcher) != len(named) {
		return
	}
	fmt.Printf("| %d Kustomizations | Launcher | Named ring | Ratio |\n|---|---|---|---|\n", *objects)
	for i, f := range launcher {
		ratio := ""
		if named[i].value > 0 {
			ratio = fmt.Sprintf("%.2f×", f.value/named[i].value)
		}
		fmt.Printf("| %s | %g | %g | %s |\n", f.name, f.value, named[i].value, ratio)
	}
}

func measure(t *testing.T, newScaler func(*replicaSet) scaler) (figures []figure) {
	s := newSite(t)
	s.kubectl("", "delete", "validatingwebhookconfiguration", "gate")
	way := newScaler(s.newReplicaSet(kustomizeRecipe))
	running := way.scaleTo(2)
	took := testbed.Timed(func() {
		s.createBulk(bulkNamespace, *objects)
		s.awaitIdle(running)
		s.awaitBulkApplied(bulkNamespace)
	})
	t.Logf("the first pass took %s", took.Round(time.Second))
	samples := map[string]*sample{"steady": s.startSample("steady", false), "lone": s.startSample("lone", true)}
	for _, m := range samples {
		s.awaitDelays(m, time.Time{}, time.Now())
	}
	written := s.countWrites(bulkNamespace, kustomizations)

	add := func(name string, value float64) {
		figures = append(figures, figure{name, value})
		t.Logf("%s: %g", name, value)
	}
	seconds := func(d time.Duration) float64 { return float64(d.Milliseconds()/10) / 100 }
	for _, phase := range []struct {
		name     string
		replicas int
	}{{"At rest", 2}, {"2 to 4", 4}, {"4 to 2", 2}} {
		before := way.holders()
		written.reconciled.Clear()
		from, all, ofLabels := time.Now(), written.all.Load(), written.ofLabels.Load()
		if phase.replicas == len(running) {
			time.Sleep(restTime)
		}
		running = way.scaleTo(phase.replicas)
		moved := movedInBulk(before, way.holders())
		s.awaitPhase(func() error { return written.checkReconciled(moved) })
		s.awaitIdle(running)
		to := time.Now()
		s.awaitBulkApplied(bulkNamespace)
		unmoved := 0
		for key := range written.reconciled.Range {
			if !moved.Has(key.(string)) {
				unmoved++
			}
		}
		add(phase.name+": seconds", seconds(to.Sub(from)))
		add(phase.name+": objects moved", float64(moved.Len()))
		add(phase.name+": other objects reconciled", float64(unmoved))
		add(phase.name+": writes of labels", float64(written.ofLabels.Load()-ofLabels))
		add(phase.name+": all writes", float64(written.all.Load()-all))
		for _, name := range []string{"steady", "lone"} {
			delays := s.awaitDelays(samples[name], from, to)
			load, _ := os.ReadFile("/proc/loadavg") // It is only logged.
			t.Logf("%s: %d applies of %s commits, at a load of %.5s", phase.name, len(delays), name, load)
			add(phase.name+": "+name+" commit to apply, median, s", seconds(delays[len(delays)/2]))
			add(phase.name+": "+name+" commit to apply, worst, s", seconds(slices.Max(delays)))
		}
	}
	return figures
}

func movedInBulk(before, after map[string]string) sets.Set[string] {
	moved := sets.New[string]()
	for key, holder := range after {
		if holder != before[key] && strings.HasPrefix(key, bulkNamespace+"/") {
			moved.Insert(key)
		}
	}
	return moved
}

func (w *writes) checkReconciled(keys sets.Set[string]) error {
	for key := range keys {
		if _, done := w.reconciled.Load(key); !done {
			return fmt.Errorf("%s has not been reconciled", key)
		}
	}
	return nil
}

func (r *replicaSet) launcherScaler() scaler {
	r.applyRing()
	return scaler{
		scaleTo: func(n int) []*replicas.Replica {
			r.pods.ScaleTo(n)
			r.awaitPhase(r.pods.CheckSettled)
			return r.pods.Running()
		},
		holders: func() map[string]string {
			holders, holderOf := map[string]string{}, r.pods.Holders()
			for key, obj := range r.list(r.kind) {
				holders[key] = holderOf(obj).Name
			}
			return holders
		},
	}
}

// namedScaler uses the shipped Ring's rule for Kustomizations. Sources are not sharded, so nothing waits for them.
func (r *replicaSet) namedScaler() scaler {
	text, err := os.ReadFile(testbed.Path("examples/flux/ring.yaml"))
	testbed.Must(r.t, err)
	ring := &v1alpha1.Ring{}
	testbed.Must(r.t, yaml.UnmarshalStrict(text, ring))
	ring.Spec.Resources = slices.DeleteFunc(ring.Spec.Resources, func(res v1alpha1.Resource) bool {
		return res.Resource != "kustomizations"
	})
	ring.Spec.Resources[0].MoveAfter, ring.Spec.Members.Liveness = nil, nil
	testbed.Must(r.t, r.Client.Create(r.t.Context(), ring))

	var (
		names  []string
		shards []*replicas.Replica
	)
	scaleTo := func(n int) []*replicas.Replica {
		for len(names) < n {
			name := fmt.Sprint("shard", len(names)+1)
			names, shards = append(names, name), append(shards, r.startStock("--watch-label-selector="+shardLabel+"="+name))
		}
		// As the example's README says, a shard starts before it is named, and stops after its objects have left.
		r.awaitMetric(controllerPort, activeWorkers, 0, shards...)
		r.editRing(withNames(names[:n]...))
		r.awaitSettled()
		for _, p := range shards[n:] {
			testbed.Must(r.t, p.Stop())
		}
		names, shards = names[:n], shards[:n]
		return shards
	}
	return scaler{scaleTo: scaleTo, holders: func() map[string]string { return r.shards(r.kind) }}
}

// createBulk creates a namespace with Kustomizations that no commit concerns. Each applies a ConfigMap of its own.
func (s *site) createBulk(namespace string, n int) {
	s.t.Helper()
	repo := s.git.newRepository(namespace)
	_, err := repo.commit(map[string]string{
		"app.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {namespace: " + namespace + ", name: config}\n",
	})
	testbed.Must(s.t, err)
	s.kubectl("", "create", "namespace", namespace)
	s.createSource(namespace, repo, "1h")
	testbed.Must(s.t, testbed.InParallel(n, func(i int) error {
		name, obj := fmt.Sprint("app-", i), &unstructured.Unstructured{}
		manifest := kustomizationManifest(namespace, name, namespace, ".",
			"interval: 1h, retryInterval: 5s, namePrefix: "+name+"-")
		if err := yaml.Unmarshal([]byte(manifest), obj); err != nil {
			return err
		}
		return s.Client.Create(s.t.Context(), obj)
	}))
}

func (s *site) awaitBulkApplied(namespace string) {
	s.t.Helper()
	revision, _, _ := unstructured.NestedString(s.list(gitRepositories)[namespace+"/"+namespace].Object, "status",
		"artifact", "revision")
	s.awaitPhase(func() error {
		for key, obj := range s.list(kustomizations) {
			if err := checkApplied(obj, revision); err != nil && strings.HasPrefix(key, namespace+"/") {
				return err
			}
		}
		return nil
	})
}

// awaitIdle waits until each controller has been seen with nothing queued and no reconcile running.
func (s *site) awaitIdle(some []*replicas.Replica) {
	s.t.Helper()
	for _, p := range some {
		for _, name := range []string{queueDepth, activeWorkers} {
			s.awaitPhase(func() error {
				value, err := metric(p, controllerPort, name)
				if value > 0 {
					return fmt.Errorf("%s of %s is %g", name, p.Name, value)
				}
				return err
			})
		}
	}
}

func (s *site) awaitDelays(m *sample, from, to time.Time) (delays []time.Duration) {
	s.t.Helper()
	s.awaitPhase(func() (err error) {
		delays, err = m.delays(from, to)
		return err
	})
	return delays
}

// awaitPhase polls seldom, because its checks take CPU from what is measured.
func (s *site) awaitPhase(check func() error) {
	s.t.Helper()
	start := time.Now()
	for err := check(); err != nil; err = check() {
		if time.Since(start) > *phaseLimit {
			s.t.Fatalf("still after -phase-limit of %s: %v", *phaseLimit, err)
		}
		time.Sleep(time.Second)
	}
}
