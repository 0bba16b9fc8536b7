//go:build flux

package flux_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/test/testbed"
	"github.com/signet-k8s/signet/test/testbed/replicas"
)

// hookSeconds is how long a hook must have run before it may end. A launcher that did not wait would have stopped its
// child well within that.
const hookSeconds = 12

func TestHelmUpgradesOutlastChangesOfScale(t *testing.T) {
	s := newSite(t)
	r := &releases{replicaSet: s.newReplicaSet(helmRecipe), revisions: map[string]int{}}
	for _, name := range releaseNames(12) {
		r.revisions[name] = 1
	}
	stock := r.startStock()
	s.kubectl("", "create", "namespace", appsNamespace)
	s.kubectl("", "create", "serviceaccount", "-n", appsNamespace, "default")
	s.createReleases(r.names()...)
	r.applyRing()
	s.kubectl("", "wait", "ring/"+r.ringName, "--for=condition=Backfilled", "--timeout=3m")
	r.replaceStock(stock)
	r.pods.ScaleTo(2)
	r.await(r.pods.CheckSettled)

	r.addReplica()
	r.removeReplica()
	testbed.Must(t, r.checkNoneAborted())
	aborted := r.crashReplica()

	// The dead replica's own upgrade shows that the check can fail.
	testbed.Equal(t, "the aborted upgrades", fmt.Sprint(r.checkNoneAborted()),
		fmt.Sprintf("revision %d of %s is failed", r.revisions[aborted]-1, aborted))
}

func releaseNames(n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint("release-", i))
	}
	return names
}

// releases is some HelmReleases in the apps' namespace.
type releases struct {
	*replicaSet
	// revisions has the latest revision that each should have in Helm's storage, by name.
	revisions map[string]int
}

func (r *releases) names() []string { return slices.Sorted(maps.Keys(r.revisions)) }

// addReplica goes from two replicas to three. Both old ones lose partitions, and so must restart their children.
func (r *releases) addReplica() {
	r.t.Helper()
	old := r.pods.Running()
	held, starts := r.holdUpgrades(old...), r.startsOf(old)
	r.pods.ScaleTo(3)
	r.awaitMetric(launcherPort, waitingForIdle, 1, old...)
	// The old holders serve meanwhile.
	for _, name := range r.names() {
		if !slices.Contains(held, name) {
			r.upgrade(name, false)
			r.awaitUpgraded(name)
		}
	}
	r.awaitMetric(controllerPort, longestReconcile, r.longestOf(old)+hookSeconds, old...)
	r.finishUpgrades(held...)
	r.await(r.pods.CheckSettled)
	for i, p := range old {
		r.awaitMetric(launcherPort, childStarts, float64(starts[i]+1), p)
	}
}

// removeReplica goes from three replicas to two, which gain while their own upgrades are running.
func (r *releases) removeReplica() {
	r.t.Helper()
	all := r.pods.Running()
	leaving, staying := all[0], all[1:]
	held, starts := r.holdUpgrades(all...), r.startsOf(staying)
	r.pods.Remove(leaving)
	leaving.Signal(syscall.SIGTERM)
	r.awaitMetric(launcherPort, waitingForIdle, 1, leaving)
	r.awaitMetric(controllerPort, longestReconcile, r.longestOf(all[:1])+hookSeconds, leaving)
	r.finishUpgrades(held[0])
	r.await(r.pods.CheckSettled)
	testbed.Must(r.t, leaving.Wait())

	r.upgrade(held[0], false)
	r.awaitUpgraded(held[0])
	r.finishUpgrades(held[1:]...)
	testbed.Equal(r.t, "the starts of the children that gained", fmt.Sprint(r.startsOf(staying)), fmt.Sprint(starts))
}

// crashReplica kills one of two replicas, and returns the release that it was upgrading. The other makes that upgrade
// again while its own is running.
func (r *releases) crashReplica() (aborted string) {
	r.t.Helper()
	all := r.pods.Running()
	victim, survivor := all[0], all[1]
	held, starts := r.holdUpgrades(all...), r.starts(survivor)
	r.kill(victim)
	r.await(r.pods.CheckSettled)
	r.revisions[held[0]]++
	r.awaitHook(held[0])
	r.finishUpgrades(held...)
	testbed.Equal(r.t, "the starts of the child that gained", r.starts(survivor), starts)
	return held[0]
}

func (r *releases) startsOf(some []*replicas.Replica) (starts []int) {
	r.t.Helper()
	for _, p := range some {
		starts = append(starts, r.starts(p))
	}
	return starts
}

// longestOf returns the age in seconds of the oldest reconcile in some replicas.
func (r *releases) longestOf(some []*replicas.Replica) (longest float64) {
	r.t.Helper()
	for _, p := range some {
		seconds, err := metric(p, controllerPort, longestReconcile)
		testbed.Must(r.t, err)
		longest = max(longest, seconds)
	}
	return longest
}

// holdUpgrades returns a release for each replica, once that replica waits for its hook.
func (r *releases) holdUpgrades(some ...*replicas.Replica) (held []string) {
	r.t.Helper()
	for _, p := range some {
		i := slices.IndexFunc(r.names(), func(name string) bool { return r.holderOf(appsNamespace+"/"+name) == p })
		if i < 0 {
			r.t.Fatalf("%s has no release", p.Name)
		}
		held = append(held, r.names()[i])
		r.upgrade(r.names()[i], true)
	}
	for _, name := range held {
		r.awaitHook(name)
	}
	return held
}

func (r *releases) upgrade(name string, withHook bool) {
	r.t.Helper()
	r.revisions[name]++
	r.kubectl("", "patch", "helmrelease", "-n", appsNamespace, name, "--type=merge",
		"-p", fmt.Sprintf(`{"spec":{"values":{"commit":%d,"hook":%t}}}`, r.revisions[name], withHook))
}

// awaitHook returns the Pod of the hook of a release's latest revision.
func (r *releases) awaitHook(name string) *corev1.Pod {
	r.t.Helper()
	key, pod := client.ObjectKey{Namespace: appsNamespace, Name: fmt.Sprint(name, "-", r.revisions[name])}, &corev1.Pod{}
	r.await(func() error { return r.Client.Get(r.t.Context(), key, pod) })
	return pod
}

// finishUpgrades ends some releases' hooks, as the kubelet would.
func (r *releases) finishUpgrades(names ...string) {
	r.t.Helper()
	succeeded := client.RawPatch(types.MergePatchType, []byte(`{"status":{"phase":"Succeeded"}}`))
	for _, name := range names {
		testbed.Must(r.t, r.Client.Status().Patch(r.t.Context(), r.awaitHook(name), succeeded))
	}
	for _, name := range names {
		r.awaitUpgraded(name)
	}
}

func (r *releases) awaitUpgraded(name string) {
	r.t.Helper()
	r.awaitReady(helmReleases, name, "True",
		fmt.Sprintf("Helm upgrade succeeded for release %s/%s.v%d ", appsNamespace, name, r.revisions[name]))
}

// checkNoneAborted fails if Helm's storage has a revision that did not succeed, or one that nobody asked for.
func (r *releases) checkNoneAborted() (err error) {
	r.t.Helper()
	var stored corev1.SecretList
	testbed.Must(r.t, r.Client.List(r.t.Context(), &stored, client.InNamespace(appsNamespace),
		client.MatchingLabels{"owner": "helm"}))
	for _, secret := range stored.Items {
		name, status := secret.Labels["name"], secret.Labels["status"]
		revision, parseErr := strconv.Atoi(secret.Labels["version"])
		testbed.Must(r.t, parseErr)
		if revision > r.revisions[name] || (status != "deployed" && status != "superseded") {
			err = errors.Join(err, fmt.Errorf("revision %d of %s is %s", revision, name, status))
		}
	}
	return err
}
