//go:build flux && bench

package flux_test

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

var (
	objects    = flag.Int("objects", 2000, "How many Kustomizations there are besides the timed ones.")
	phaseLimit = flag.Duration("phase-limit", 10*time.Minute, "How long the first pass or one change of scale may take.")
)

const (
	bulkNamespace = "bulk"
	restTime      = 15 * time.Second
)

// scaler runs kustomize-controllers. It returns their metrics' addresses once each has its share of the objects.
type scaler func(n int) (metrics []string)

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
	if !t.Run("launcher", func(t *testing.T) { launcher = measure(t, (*site).launcherScaler) }) ||
		!t.Run("named", func(t *testing.T) { named = measure(t, (*site).namedScaler) }) || len(launcher) != len(named) {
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

func measure(t *testing.T, newScaler func(*site) scaler) (figures []figure) {
	s := newSite(t)
	s.kubectl("", "delete", "validatingwebhookconfiguration", "gate")
	s.useLauncherOverlay()
	scale := newScaler(s)
	metrics := scale(2)
	took := testbed.Timed(func() {
		s.createBulk()
		s.awaitQueuesEmpty(metrics)
		s.awaitBulkApplied()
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
		name string
		do   func()
	}{
		{"At rest", func() { time.Sleep(restTime) }},
		{"2 to 4", func() { s.awaitQueuesEmpty(scale(4)) }},
		{"4 to 2", func() { s.awaitQueuesEmpty(scale(2)) }},
	} {
		from, all, ofLabels := time.Now(), written.all.Load(), written.ofLabels.Load()
		phase.do()
		to := time.Now()
		s.awaitBulkApplied()
		add(phase.name+": seconds", seconds(to.Sub(from)))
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

func (s *site) launcherScaler() scaler {
	r := s.newReplicaSet()
	return func(n int) (metrics []string) {
		r.scaleTo(n)
		s.awaitPhase(r.checkSettled)
		for _, p := range r.running {
			metrics = append(metrics, p.addresses["http-prom"])
		}
		return metrics
	}
}

// namedScaler uses the shipped Ring's rule for Kustomizations. Sources are not sharded, so nothing waits for
// them, and there is no leader election, as under the launcher.
func (s *site) namedScaler() scaler {
	text, err := os.ReadFile(testbed.Path("examples/flux/ring.yaml"))
	testbed.Must(s.t, err)
	ring := &v1alpha1.Ring{}
	testbed.Must(s.t, yaml.UnmarshalStrict(text, ring))
	ring.Spec.Resources = slices.DeleteFunc(ring.Spec.Resources, func(r v1alpha1.Resource) bool {
		return r.Resource != "kustomizations"
	})
	ring.Spec.Resources[0].MoveAfter, ring.Spec.Members.Liveness = nil, nil
	testbed.Must(s.t, s.Client.Create(s.t.Context(), ring))

	var names, metrics []string
	return func(n int) []string {
		for len(names) < n {
			name := fmt.Sprint("shard", len(names)+1)
			addresses, err := testbed.FreeAddresses(2)
			testbed.Must(s.t, err)
			s.run(name, slices.Concat([]string{fluxDir + "/kustomize-controller"}, s.overlay.flags("kustomize-controller"),
				[]string{
					selectorFlag + shardLabel + "=" + name, "--metrics-addr=" + addresses[0], "--health-addr=" + addresses[1],
				})...)
			names, metrics = append(names, name), append(metrics, addresses[0])
		}
		// As the example's README says, a shard starts before it is named, and stops after its objects have left.
		for _, address := range metrics {
			s.awaitPhase(func() error { _, err := get(address, "/metrics"); return err })
		}
		s.editRing(withNames(names[:n]...))
		s.awaitSettled()
		for _, name := range names[n:] {
			testbed.Must(s.t, s.processes[name].Stop())
		}
		names, metrics = names[:n], metrics[:n]
		return metrics
	}
}

// createBulk creates the Kustomizations that no commit concerns. Each applies a ConfigMap of its own.
func (s *site) createBulk() {
	s.t.Helper()
	repo := s.git.newRepository(bulkNamespace)
	_, err := repo.commit(map[string]string{
		"app.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {namespace: bulk, name: config}\n",
	})
	testbed.Must(s.t, err)
	s.kubectl("", "create", "namespace", bulkNamespace)
	s.createSource(bulkNamespace, repo, "1h")
	testbed.Must(s.t, testbed.InParallel(*objects, func(i int) error {
		name, obj := fmt.Sprint("app-", i), &unstructured.Unstructured{}
		manifest := kustomizationManifest(bulkNamespace, name, bulkNamespace, ".",
			"interval: 1h, retryInterval: 5s, namePrefix: "+name+"-")
		if err := yaml.Unmarshal([]byte(manifest), obj); err != nil {
			return err
		}
		return s.Client.Create(s.t.Context(), obj)
	}))
}

func (s *site) awaitBulkApplied() {
	s.t.Helper()
	revision, _, _ := unstructured.NestedString(s.list(gitRepositories)[bulkNamespace+"/"+bulkNamespace].Object, "status",
		"artifact", "revision")
	s.awaitPhase(func() error {
		for key, obj := range s.list(kustomizations) {
			if err := checkApplied(obj, revision); err != nil && strings.HasPrefix(key, bulkNamespace+"/") {
				return err
			}
		}
		return nil
	})
}

var (
	queueNotEmpty = regexp.MustCompile(`(?m)^workqueue_depth\{.*\} [1-9].*`)
	// The queue is also empty before a controller's first list.
	hasReconciled = regexp.MustCompile(`(?m)^controller_runtime_reconcile_total\{.*\} [1-9]`)
)

// awaitQueuesEmpty waits until each controller has reconciled something and has nothing queued.
func (s *site) awaitQueuesEmpty(metrics []string) {
	s.t.Helper()
	for _, address := range metrics {
		s.awaitPhase(func() error {
			text, err := get(address, "/metrics")
			if queued := queueNotEmpty.FindString(text); err == nil && (queued != "" || !hasReconciled.MatchString(text)) {
				return fmt.Errorf("the controller at %s has not finished its pass: %s", address, queued)
			}
			return err
		})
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
