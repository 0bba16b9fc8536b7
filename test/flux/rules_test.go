//go:build flux

package flux_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

// pin gives some apps shard2 to themselves.
func pin(some ...app) func(*v1alpha1.RingSpec) {
	return func(spec *v1alpha1.RingSpec) {
		pool := v1alpha1.Pool{Name: "pinned", Names: []string{"shard2"}}
		for _, a := range some {
			pool.Keys = append(pool.Keys, a.key())
		}
		spec.Members.Names, spec.Placement = []string{"shard1"}, &v1alpha1.Placement{Pools: []v1alpha1.Pool{pool}}
	}
}

func TestAPinWaitsForAnApplyAndOutlastsGit(t *testing.T) {
	s := newSite(t)
	s.startShard("shard1")
	s.startShard("shard2")
	s.applyLeases()
	s.createRing(pin(apps[0]))
	s.bootstrap(apps[:4])

	release := s.holdNextWrite(apps[1])
	s.editRing(pin(apps[:2]...))
	s.awaitCondition(v1alpha1.ConditionBackfilled, v1alpha1.ReasonWaitingForDrain, apps[1].name, "busy")
	s.awaitProgress(apps[:1])
	testbed.Equal(t, "shard in the middle of an apply", s.shards(kustomizations)[apps[1].key()], "shard1")
	release()
	s.awaitSettled()
	// The pinned apps come from Git, which is applied again here. The new Kustomization depends on one from another shard.
	dependency := fmt.Sprintf("dependsOn: [{namespace: %s, name: %s, readyExpr: has(dep.status.inventory)}]",
		apps[0].namespace, apps[0].name)
	revision := s.changeFleet(map[string]string{
		"dependent.yaml": kustomizationManifest(fluxNamespace, "dependent", fluxNamespace, "empty",
			"interval: 1h, "+dependency),
		"empty/README": "",
	})
	s.await(func() error { return checkApplied(s.list(kustomizations)[fluxNamespace+"/dependent"], revision) })
	s.awaitProgress(s.apps)
	for key, shard := range s.shards(kustomizations) {
		testbed.Equal(t, key+" is on the pool's shard", shard == "shard2", key == apps[0].key() || key == apps[1].key())
	}
	_, err := s.checkOneShardAtATime()
	testbed.Must(t, errors.Join(err, s.checkNothingPruned()))

	// The same move without the rule is caught.
	s.editRing(func(spec *v1alpha1.RingSpec) {
		for i := range spec.Resources {
			spec.Resources[i].BusyExpression = ""
		}
	})
	s.awaitSettled()
	release = s.holdNextWrite(apps[2])
	s.editRing(pin(apps[:3]...))
	s.awaitProgress(apps[2:3])
	release()
	s.await(func() error {
		_, err := s.checkOneShardAtATime()
		return wantFailure(err, "both applied "+apps[2].name)
	})

	// So is a deletion.
	s.commits.stop()
	testbed.Must(t, os.Remove(filepath.Join(s.appsRepo.dir, apps[3].name, "app.yaml")))
	_, err = s.appsRepo.commit(map[string]string{apps[3].name + "/README": ""})
	testbed.Must(t, err)
	s.await(func() error { return wantFailure(s.checkNothingPruned(), "deleted configmaps/"+apps[3].name) })
}

func TestADeadShardStallsTheOthersWithFluxsDefaultRetries(t *testing.T) {
	s := newSite(t)
	shards := []string{"shard1", "shard2", "shard3"}
	for _, shard := range shards {
		s.startShard(shard, "--http-retry=9")
	}
	s.applyLeases()
	s.createRing(withNames(shards...))
	s.bootstrap(apps)

	victim, unaffected := s.chooseVictim()
	killed := time.Now()
	s.killShard(victim)
	s.await(func() error {
		// A blocked worker stays so for minutes, so this can ask for much more than the limit.
		if longest, _ := s.checkNoStall(unaffected, killed); longest < 3*stallLimit {
			return errors.New("no app of a healthy shard has stalled")
		}
		return nil
	})
	_, err := s.checkNoStall(unaffected, killed)
	testbed.Must(t, wantFailure(err, "stalled"))
	affected := slices.DeleteFunc(slices.Clone(apps), func(a app) bool { return slices.Contains(unaffected, a) })
	testbed.Must(t, wantFailure(checkApplied(s.list(kustomizations)[affected[0].key()], s.commits.stop()), "has applied"))
}

// wantFailure returns an error unless a check has failed, for the right reason.
func wantFailure(err error, reason string) error {
	if err == nil {
		return errors.New("the check has not failed")
	}
	return testbed.Contains(err.Error(), reason)
}
