package named_test

import (
	"fmt"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

const controlledResources = `
resources:
- {group: test.example, resource: releases, controller: releaser, busyExpression: object.status.busy}
- {group: test.example, resource: sources, controller: fetcher, busyExpression: object.status.busy}
`

func onTwoShards(liveness string) string {
	return `members: {type: Named, label: shard.example/$SCOPE, names: [a, b], liveness: {namespace: $SCOPE` +
		liveness + `}}`
}

// startControllers runs a releaser and a fetcher in shards a and b. It returns what crashes each, by its Lease's name.
func startControllers(t *testing.T, s *testbed.Scope) map[string]func() {
	t.Helper()
	crash := map[string]func(){}
	for _, shard := range []string{"a", "b"} {
		for _, controller := range []string{"releaser", "fetcher"} {
			name := controller + "-" + shard
			crash[name] = lead(t, s, shard, name, false)
			patch(t, &coordinationv1.Lease{ObjectMeta: s.Meta(name)},
				fmt.Sprintf(`{"metadata":{"labels":{%q:%q}}}`, v1alpha1.LabelComponent, controller))
		}
	}
	return crash
}

func busyOn(t *testing.T, s *testbed.Scope, kind, shard string) object {
	t.Helper()
	return setStatus(t, createOn(t, s, kind, shard), `{"busy":true}`)
}

func TestAShardWithADeadControllerFailsOver(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	crash := startControllers(t, s)
	r := startTestKindRing(t, s, controlledResources+onTwoShards(", failoverAfter: 1s"))
	release, source := busyOn(t, s, "Release", "b"), busyOn(t, s, "Source", "b")

	crash["releaser-b"]()
	r.awaitMessage(t, v1alpha1.ConditionAssigned, v1alpha1.ReasonShardDown,
		"b (it does not renew releaser-b; the other shards have its share)")
	s.AwaitLabel(release, shardLabel(s), "a")
	// The shard's other controller is alive, and finishes its work first.
	r.awaitWait(t, source.GetName()+" is busy on shard b")
	wantOn(t, s, "b", source)
	setStatus(t, source, `{"busy":false}`)
	s.AwaitLabel(source, shardLabel(s), "a")

	setStatus(t, release, `{"busy":false}`)
	lead(t, s, "b", "releaser-b", false)
	s.AwaitLabel(release, shardLabel(s), "b")
	r.await(t, v1alpha1.ConditionAssigned, v1alpha1.ReasonAllAssigned)
}

func TestAControllerThatIsDeadInEveryShardMovesNothing(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	crash := startControllers(t, s)
	r := startTestKindRing(t, s, controlledResources+onTwoShards(", failoverAfter: 1h"))
	release, source := busyOn(t, s, "Release", "b"), busyOn(t, s, "Source", "b")
	epoch := r.get(t).Status.Epoch

	crash["releaser-b"]()
	r.awaitMessage(t, v1alpha1.ConditionAssigned, v1alpha1.ReasonShardDown, "its objects move once")
	crash["releaser-a"]()
	waiting := []string{
		"a (it does not renew releaser-a; its objects wait for it)",
		"b (it does not renew releaser-b; its objects wait for it)",
	}
	r.awaitMessage(t, v1alpha1.ConditionAssigned, v1alpha1.ReasonShardDown, waiting...)
	patch(t, r.get(t), `{"spec":{"members":{"liveness":{"failoverAfter":"1ms"}}}}`)
	r.awaitMessage(t, v1alpha1.ConditionAssigned, v1alpha1.ReasonShardDown, waiting...)
	testbed.Equal(t, "the epoch", r.get(t).Status.Epoch, epoch)

	// A shard that is removed keeps only what a live controller is busy with.
	r.setNames(t, "a")
	s.AwaitLabel(release, shardLabel(s), "a")
	r.awaitWait(t, source.GetName()+" is busy on shard b")
}

func TestAControllerWithNoLeaseMayStillBeAtWork(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	crash := startControllers(t, s)
	r := startTestKindRing(t, s, controlledResources+onTwoShards(", failoverAfter: 1s"))
	release, idle := busyOn(t, s, "Release", "b"), createOn(t, s, "Source", "b")

	crash["releaser-b"]()
	testbed.Must(t, cluster.Client.Delete(t.Context(), &coordinationv1.Lease{ObjectMeta: s.Meta("releaser-b")}))
	r.awaitMessage(t, v1alpha1.ConditionAssigned, v1alpha1.ReasonShardDown,
		"b (it has no Lease whose label app.kubernetes.io/component is releaser;")
	s.AwaitLabel(idle, shardLabel(s), "a")
	r.awaitWait(t, release.GetName()+" is busy on shard b")
	wantOn(t, s, "b", release)
}

func TestARingThatNamesNoControllersFailsOverDespiteStaleLeases(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	crash := startControllers(t, s)
	for _, shard := range []string{"a", "b"} {
		s.Create(&coordinationv1.Lease{ObjectMeta: s.Meta("uninstalled-"+shard, shardLabel(s), shard)})
	}
	r := startTestKindRing(t, s, livenessSpec(", failoverAfter: 1s"))
	r.awaitMessage(t, v1alpha1.ConditionLeasesValid, v1alpha1.ReasonNotRenewed, "uninstalled-a", "uninstalled-b")
	r.await(t, v1alpha1.ConditionAssigned, v1alpha1.ReasonAllAssigned)
	release := busyOn(t, s, "Release", "b")

	crash["releaser-b"]()
	r.awaitShards(t, "a")
	// Either controller may be the one that is busy, until the Ring says which.
	r.awaitWait(t, release.GetName()+" is busy on shard b")
	wantOn(t, s, "b", release)
	s.EditRing(controlledResources + onTwoShards(", failoverAfter: 1s"))
	s.AwaitLabel(release, shardLabel(s), "a")
}
