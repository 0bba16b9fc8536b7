//go:build flux

package flux_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

func TestShardsComeAndGoUnderContinuousCommits(t *testing.T) {
	s := newSite(t)
	for _, shard := range []string{defaultShard, "shard1", "shard2"} {
		s.startShard(shard)
	}
	// These Leases are there before Flux applies the overlay. Those of shard3 come from the overlay.
	acquired := s.awaitAcquired("kustomize-controller-leader-election-", 3)
	s.bootstrap(apps)
	if now := s.awaitAcquired("kustomize-controller-leader-election-", 3); !maps.EqualFunc(now, acquired,
		time.Time.Equal) {
		t.Errorf("applying the overlay interrupted a leader: the Leases were acquired at %v, and now at %v", acquired, now)
	}

	s.step("creating the Ring", func() {
		s.createRing(withNames("shard1", "shard2"))
		s.checkShardsInUse("shard1", "shard2")
	})
	s.step("adding a shard", func() {
		s.startShard("shard3")
		s.awaitAcquired("kustomize-controller-leader-election-", 4)
		s.setNames("shard1", "shard2", "shard3")
	})
	s.step("removing a shard", func() {
		s.setNames("shard2", "shard3")
		s.stopShard("shard1")
	})
	s.step("adding it again", func() {
		s.startShard("shard1")
		s.awaitAcquired("kustomize-controller-leader-election-", 4)
		s.setNames("shard1", "shard2", "shard3")
	})

	victim, unaffected := s.chooseVictim()
	s.stepFor(unaffected, "killing "+victim, func() {
		s.killShard(victim)
		s.awaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonShardDown, victim)
		s.awaitFailover(victim)
		if s.services.failed.Load() == 0 {
			t.Error("no healthy shard fetched from the dead one")
		}
	})
	s.step("recovering", func() {})

	s.step("deleting the Ring", func() {
		sources, releases := s.shards(gitRepositories), s.shards(kustomizations)
		s.kubectl("", "delete", "ring", "flux", "--timeout=2m")
		s.reapplyFleet()
		testbed.Equal(t, "shards of the sources", fmt.Sprint(s.shards(gitRepositories)), fmt.Sprint(sources))
		testbed.Equal(t, "shards of the Kustomizations", fmt.Sprint(s.shards(kustomizations)), fmt.Sprint(releases))
	})

	s.finish()
}

// step does something, and fails the test if any app stalls in the meantime or just after.
func (s *site) step(name string, do func()) {
	s.t.Helper()
	s.stepFor(s.apps, name, do)
}

func (s *site) stepFor(some []app, name string, do func()) {
	s.t.Helper()
	start := time.Now()
	do()
	s.awaitProgress(some)
	longest, err := s.checkNoStall(some, start)
	if err != nil {
		s.t.Errorf("%s: %v", name, err)
	}
	s.t.Logf("%s took %s; the longest that one of %d apps went without an apply was %s", name,
		time.Since(start).Round(time.Second), len(some), longest)
}

// awaitAcquired waits until n Leases with a prefix are held, and returns since when.
func (s *site) awaitAcquired(prefix string, n int) (since map[string]time.Time) {
	s.t.Helper()
	s.await(func() error {
		var leases coordinationv1.LeaseList
		testbed.Must(s.t, s.Client.List(s.t.Context(), &leases, client.InNamespace(fluxNamespace)))
		since = map[string]time.Time{}
		for _, lease := range leases.Items {
			if holder := lease.Spec.HolderIdentity; strings.HasPrefix(lease.Name, prefix) && holder != nil && *holder != "" {
				since[lease.Name] = lease.Spec.AcquireTime.Time
			}
		}
		if len(since) != n {
			return fmt.Errorf("the held Leases are %v, want %d", since, n)
		}
		return nil
	})
	return since
}

func (s *site) setNames(names ...string) {
	s.t.Helper()
	s.editRing(withNames(names...))
	s.awaitSettled()
	s.awaitCondition(v1alpha1.ConditionLeasesValid, v1alpha1.ReasonAllValid)
	s.checkShardsInUse(names...)
}

func (s *site) checkShardsInUse(want ...string) {
	s.t.Helper()
	for _, kind := range []schema.GroupVersionKind{gitRepositories, kustomizations} {
		got := slices.Compact(slices.Sorted(maps.Values(s.shards(kind))))
		testbed.Equal(s.t, "shards in use in the "+kind.Kind, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// chooseVictim returns a shard with apps, whose sources could block every worker of another shard, and the apps
// that do not need it.
func (s *site) chooseVictim() (victim string, unaffected []app) {
	s.t.Helper()
	sources, releases := s.shards(gitRepositories), s.shards(kustomizations)
	for _, victim := range slices.Compact(slices.Sorted(maps.Values(releases))) {
		unaffected, readers := []app{}, map[string]int{}
		for _, a := range s.apps {
			if sources[a.sourceKey()] == victim {
				readers[releases[a.key()]]++
			} else if releases[a.key()] != victim {
				unaffected = append(unaffected, a)
			}
		}
		if slices.ContainsFunc(unaffected, func(a app) bool { return readers[releases[a.key()]] >= workers }) {
			return victim, unaffected
		}
	}
	s.t.Fatalf("no shard's death would test another: the sources are on %v, and the apps on %v", sources, releases)
	return "", nil
}

// awaitFailover waits until a dead shard has nothing left. It fails the test if a Kustomization leaves while
// a source still has its artifact there, or has yet to try for a new one. A source that has tried and failed holds
// nothing up, by the Ring's rule. One with an include can fail once, if it is reconciled before what it includes.
func (s *site) awaitFailover(dead string) {
	s.t.Helper()
	count := func() int {
		return len(slices.DeleteFunc(slices.Collect(maps.Values(s.shards(kustomizations))),
			func(shard string) bool { return shard != dead }))
	}
	all := count()
	if all == 0 {
		s.t.Fatalf("%s has no Kustomization to fail over", dead)
	}
	s.await(func() error {
		left := count()
		for key, source := range s.list(gitRepositories) {
			url, _, _ := unstructured.NestedString(source.Object, "status", "artifact", "url")
			if left < all && ((url == "" && readyStatus(source) != "False") || strings.Contains(url, dead)) {
				s.t.Fatalf("a Kustomization left %s while the artifact of %s was at %q", dead, key, url)
			}
		}
		if left > 0 {
			return fmt.Errorf("%s still has %d Kustomizations", dead, left)
		}
		return nil
	})
}
