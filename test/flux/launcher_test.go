//go:build flux

package flux_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

func TestLauncherScalesWithNoLabelWritten(t *testing.T) {
	s := newSite(t)
	s.useLauncherOverlay()
	r := s.newReplicaSet()
	r.scaleTo(2)
	s.await(r.checkSettled)
	written := s.countWrites(metav1.NamespaceAll, gitRepositories, kustomizations)
	s.bootstrap(apps[:8])

	r.change("going to 4 replicas", func() { r.scaleTo(4) })
	r.change("going back to 2", func() { r.scaleTo(2) })
	r.change("killing one in the middle of an apply", func() { r.killHolderOf(apps[1]) })
	r.change("replacing it", func() { r.scaleTo(2) })
	// Flux applies its own Kustomizations, whose manifests have no partition label.
	s.reapplyFleet()
	s.finish()
	r.checkOrdinaryUse()

	pairs, err := r.checkSelectorsDisjoint()
	testbed.Must(t, err)
	if pairs == 0 {
		t.Error("no child saw another running")
	}
	testbed.Equal(t, "writes of labels", written.ofLabels.Load(), 0)
	t.Logf("%d children made %d pairs that ran at once; Flux's objects had %d writes", len(r.records()), pairs,
		written.all.Load())

	// Both checks must be able to fail.
	s.kubectl("", "label", "kustomization", "-n", apps[0].namespace, apps[0].name, "example.com/by=hand")
	r.startContainer([]string{"kustomize-controller", selectorFlag + v1alpha1.PartitionLabel(launcherRing) + "=7"})
	s.await(func() error {
		if _, err := r.checkSelectorsDisjoint(); !errors.Is(err, errOverlap) {
			return errors.New("a controller that was started beside the launchers went unnoticed")
		}
		if written.ofLabels.Load() == 0 {
			return errors.New("a label that was written by hand went unnoticed")
		}
		return nil
	})
}

// change does something to the replicas, and waits until every app is applied again. Some app must change hands.
func (r *replicaSet) change(name string, do func()) {
	r.t.Helper()
	start := time.Now()
	before, err := r.checkOneShardAtATime()
	testbed.Must(r.t, err)
	do()
	r.await(r.checkSettled)
	r.awaitProgress(r.apps)
	after, err := r.checkOneShardAtATime()
	testbed.Must(r.t, err)
	if after == before {
		r.t.Errorf("%s: no app changed hands", name)
	}
	longest, _ := r.checkNoStall(r.apps, start) // A restart is a stall by design, and the benchmark measures it.
	r.t.Logf("%s took %s, with %d handovers; the longest gap between applies was %s", name,
		time.Since(start).Round(time.Second), after-before, longest)
}

// killHolderOf kills the launcher whose child is applying an app, and leaves the child to die with it.
func (r *replicaSet) killHolderOf(a app) {
	r.t.Helper()
	release := r.holdNextWrite(a)
	defer release()
	victim := r.holderOf(a.key())
	victim.Kill()
	testbed.Must(r.t, testbed.Contains(fmt.Sprint(victim.Wait()), "signal: killed"))
	r.running = slices.DeleteFunc(r.running, func(p *replica) bool { return p == victim })
	r.await(func() error {
		if _, running := r.runningShares()[victim.name]; running {
			return fmt.Errorf("the child of %s has outlived its launcher", victim.name)
		}
		return nil
	})
}

// checkOrdinaryUse tries dependsOn across replicas, a requested reconcile and a deletion. No interval or commit
// can cause the reconciles that it waits for.
func (r *replicaSet) checkOrdinaryUse() {
	r.t.Helper()
	const namespace, key = "default", "default/dependent"
	repo := r.git.newRepository("extra")
	revision, err := repo.commit(map[string]string{
		"app.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {namespace: default, name: config}\n",
	})
	testbed.Must(r.t, err)
	r.kubectl(sourceManifest(namespace, "extra", repo.url, "1h", ""), "create", "-f", "-")
	create := func(name, more string) *replica {
		r.kubectl(kustomizationManifest(namespace, name, "extra", ".",
			"interval: 1h, retryInterval: 2s, namePrefix: "+name+"-, "+more), "create", "-f", "-")
		r.await(func() error { return checkApplied(r.list(kustomizations)[namespace+"/"+name], revision) })
		return r.holderOf(namespace + "/" + name)
	}
	// With a dependency on each replica, one is outside the dependent's selector.
	var dependencies []string
	for holders := map[*replica]bool{}; len(holders) < len(r.running); {
		name := fmt.Sprint("dependency-", len(dependencies))
		holders[create(name, "")] = true
		dependencies = append(dependencies, "{name: "+name+"}")
	}
	create("dependent", "dependsOn: ["+strings.Join(dependencies, ", ")+"]")

	r.kubectl("", "delete", "configmap", "-n", namespace, "dependent-config")
	r.kubectl("", "annotate", "kustomization", "-n", namespace, "dependent", "reconcile.fluxcd.io/requestedAt=now")
	r.await(func() error {
		handled, _, _ := unstructured.NestedString(r.list(kustomizations)[key].Object, "status", "lastHandledReconcileAt")
		return errors.Join(testbed.Contains(handled, "now"),
			testbed.Contains(r.kubectl("", "get", "configmaps", "-n", namespace), "dependent-config"))
	})

	r.kubectl("", "delete", "kustomization", "-n", namespace, "dependent", "--timeout=3m")
	testbed.Equal(r.t, "what the finalizer left",
		r.kubectl("", "get", "configmap", "-n", namespace, "dependent-config", "--ignore-not-found"), "")
}
