//go:build flux

package flux_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/signet-k8s/signet/test/testbed"
	"github.com/signet-k8s/signet/test/testbed/replicas"
)

func TestLauncherScalesWithNoRestartAndNoLabelWritten(t *testing.T) {
	s := newSite(t)
	r := s.newReplicaSet(kustomizeRecipe)
	stock := r.startStock()
	r.applyRing()
	s.kubectl("", "wait", "ring/"+r.ringName, "--for=condition=Backfilled", "--timeout=3m")
	written := s.countWrites(metav1.NamespaceAll, gitRepositories, kustomizations)
	s.bootstrap(apps[:8])

	r.change("replacing the stock controller", func() { r.replaceStock(stock) })
	r.change("going to 4 replicas", func() { r.pods.ScaleTo(4) })
	r.change("going back to 2", func() { r.pods.ScaleTo(2) })
	r.change("killing one in the middle of an apply", func() { r.killHolderOf(apps[1]) })
	r.change("replacing it", func() { r.pods.ScaleTo(2) })
	// Flux applies its own Kustomizations, whose manifests have no partition label.
	s.reapplyFleet()
	s.finish()
	r.checkOrdinaryUse()
	testbed.Equal(t, "writes of labels", written.ofLabels.Load(), 0)

	// Both checks must be able to fail.
	s.kubectl("", "label", "kustomization", "-n", apps[0].namespace, apps[0].name, "example.com/by=hand")
	r.startStock("--enable-leader-election=false")
	s.startCommits()
	s.await(func() error {
		if _, err := s.checkOneShardAtATime(); err == nil {
			return errors.New("a controller that was started beside the launchers went unnoticed")
		}
		if written.ofLabels.Load() == 0 {
			return errors.New("a label that was written by hand went unnoticed")
		}
		return nil
	})
}

// change does something to the replicas, and waits until every app is applied again. Some app must change hands,
// and no child may be restarted.
func (r *replicaSet) change(name string, do func()) {
	r.t.Helper()
	start := time.Now()
	before, err := r.checkOneShardAtATime()
	testbed.Must(r.t, err)
	do()
	r.await(r.pods.CheckSettled)
	r.awaitProgress(r.apps)
	after, err := r.checkOneShardAtATime()
	testbed.Must(r.t, err)
	if after == before {
		r.t.Errorf("%s: no app changed hands", name)
	}
	for _, p := range r.pods.Running() {
		testbed.Equal(r.t, name+": the children that "+p.Name+" has started", r.starts(p), 1)
	}
	longest, _ := r.checkNoStall(r.apps, start) // A dead replica's Lease must run out, and the benchmark has the rest.
	r.t.Logf("%s took %s, with %d handovers; the longest gap between applies was %s", name,
		time.Since(start).Round(time.Second), after-before, longest)
}

// killHolderOf kills the launcher whose child is applying an app.
func (r *replicaSet) killHolderOf(a app) {
	r.t.Helper()
	write := r.holdWrite(a)
	r.awaitHeld(write, a)
	r.kill(r.holderOf(a.key()))
	<-write.abandoned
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
	create := func(name, more string) *replicas.Replica {
		r.kubectl(kustomizationManifest(namespace, name, "extra", ".",
			"interval: 1h, retryInterval: 2s, namePrefix: "+name+"-, "+more), "create", "-f", "-")
		r.await(func() error { return checkApplied(r.list(kustomizations)[namespace+"/"+name], revision) })
		return r.holderOf(namespace + "/" + name)
	}
	// With a dependency on each replica, one is outside the dependent's share.
	var dependencies []string
	for holders := map[*replicas.Replica]bool{}; len(holders) < len(r.pods.Running()); {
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
