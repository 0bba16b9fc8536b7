//go:build flux && bench

package flux_test

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var writeTime = flag.Duration("write-time", 5*time.Second, "How long a webhook holds each write, in TestThroughput.")

const (
	// busyObjects is enough for each of four replicas to have more objects than workers.
	busyObjects = 48
	// stockWorkers is the controllers' default for --concurrent.
	stockWorkers = 4
	// timedRounds is how many writes of each worker are timed.
	timedRounds = 6
)

// TestThroughput measures how many edits each controller applies in a minute, with one replica and with four. The work
// waits, as real health checks and hooks do: work that computes could not scale on one machine.
func TestThroughput(t *testing.T) {
	for _, c := range []struct {
		recipe
		create func(*site)
		// edit is a patch with a place for a number.
		edit string
	}{
		{kustomizeRecipe, func(s *site) {
			s.createBulk(appsNamespace, busyObjects)
			s.awaitBulkApplied(appsNamespace)
		}, `{"spec":{"commonMetadata":{"annotations":{"edit":"%d"}}}}`},
		{helmRecipe, func(s *site) {
			s.kubectl("", "create", "namespace", appsNamespace)
			s.createReleases(releaseNames(busyObjects)...)
		}, `{"spec":{"values":{"commit":%d}}}`},
	} {
		t.Run(c.controller, func(t *testing.T) {
			r := newSite(t).newReplicaSet(c.recipe)
			way := r.launcherScaler()
			way.scaleTo(1)
			c.create(r.site)
			load := r.newEditor(c.edit)
			one := load.editsPerMinute()
			way.scaleTo(4)
			four := load.editsPerMinute()
			fmt.Printf("| Edits a minute | 1 replica | 4 replicas | Ratio |\n|---|---|---|---|\n| %s | %.0f | %.0f | %.2f× |\n",
				c.controller, one, four, four/one)
		})
	}
}

// editor edits each object again as soon as its last edit has reached its ConfigMap, so that no worker is ever idle.
type editor struct {
	*replicaSet
	patch string

	mu     sync.Mutex
	active bool
	number int
	// applied has the time of each write of a ConfigMap while the editor has been active.
	applied []time.Time
}

func (r *replicaSet) newEditor(patch string) *editor {
	e := &editor{replicaSet: r, patch: patch, number: 1}
	seen := map[string]bool{}
	r.follow(&corev1.ConfigMapList{}, appsNamespace, func(obj client.Object) {
		e.mu.Lock()
		defer e.mu.Unlock()
		if e.active && seen[obj.GetName()] {
			e.applied = append(e.applied, time.Now())
			e.edit(obj.GetLabels()[r.kind.Group+"/name"])
		}
		seen[obj.GetName()] = true
	})
	return e
}

// edit must be called with mu held.
func (e *editor) edit(name string) {
	e.number++
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(e.kind.GroupVersion().WithKind(strings.TrimSuffix(e.kind.Kind, "List")))
	obj.SetNamespace(appsNamespace)
	obj.SetName(name)
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, e.patch, e.number))
	if err := e.Client.Patch(e.t.Context(), obj, patch); err != nil {
		e.t.Error(err)
	}
}

func (e *editor) locked(do func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	do()
}

// editsPerMinute times whole rounds of all the workers, after two that are not timed. It leaves the controllers idle.
func (e *editor) editsPerMinute() float64 {
	e.t.Helper()
	running := e.pods.Running()
	e.awaitIdle(running)
	e.gate.delay.Store(int64(*writeTime))
	all := e.list(e.kind)
	e.locked(func() {
		e.active, e.applied = true, nil
		for _, obj := range all {
			e.edit(obj.GetName())
		}
	})
	round := stockWorkers * len(running)
	first, last := 2*round-1, (2+timedRounds)*round-1
	e.awaitPhase(func() (err error) {
		e.locked(func() {
			e.active = len(e.applied) <= last
			if e.active {
				err = fmt.Errorf("%d edits are applied, want over %d", len(e.applied), last)
			}
		})
		return err
	})
	load, _ := os.ReadFile("/proc/loadavg") // It is only logged.
	e.t.Logf("%d replicas ran at a load of %.5s", len(running), load)
	e.gate.delay.Store(0)
	e.awaitIdle(running)
	return float64(last-first) / e.applied[last].Sub(e.applied[first]).Minutes()
}
