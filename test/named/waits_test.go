package named_test

import (
	"fmt"
	"testing"

	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/testbed"
)

const (
	busyResources = `
resources:
- {group: test.example, resource: releases, busyExpression: object.status.busy}
- group: test.example
  resource: sources
  owners: [{group: test.example, resource: releases}]
  busyExpression: object.status.busy
`
	orderedResources = `
resources:
- {group: test.example, resource: releases, moveAfter: [{group: test.example, resource: sources}]}
- {group: test.example, resource: sources, busyExpression: object.status.busy, readyExpression: object.status.servedBy == shard}
`
	onShardA = `members: {type: Named, label: shard.example/$SCOPE, names: [a]}`
)

func newTestKind(t *testing.T, s *testbed.Scope, kind, name string) object {
	t.Helper()
	return newObject(t, "test.example/v1", kind, s.Name, name, "")
}

func startTestKindRing(t *testing.T, s *testbed.Scope, spec string) ring {
	t.Helper()
	s.StartRing(spec)
	r := ring(s.Name)
	r.awaitWebhook(t, newTestKind(t, s, "Release", "probe"))
	return r
}

func setStatus(t *testing.T, obj object, status string) object {
	t.Helper()
	testbed.Must(t, cluster.Client.Status().Patch(t.Context(), obj, client.RawPatch(types.MergePatchType, []byte(`{"status":`+status+`}`))))
	return obj
}

// awaitMessage waits until a condition has a reason, and a message with some parts.
func (r ring) awaitMessage(t *testing.T, conditionType, reason string, parts ...string) {
	t.Helper()
	testbed.Eventually(t, func() error { return testbed.Contains(r.await(t, conditionType, reason), parts...) })
}

func (r ring) awaitWait(t *testing.T, parts ...string) {
	t.Helper()
	r.awaitMessage(t, v1alpha1.ConditionBackfilled, v1alpha1.ReasonWaitingForDrain, parts...)
}

func wantOn(t *testing.T, s *testbed.Scope, shard string, objects ...object) {
	t.Helper()
	for _, obj := range objects {
		testbed.Equal(t, "the shard of "+id(obj), labelOf(t, obj, shardLabel(s)), shard)
	}
}

func awaitTimeoutEvent(t *testing.T, obj object, parts ...string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		var list eventsv1.EventList
		testbed.Must(t, cluster.Client.List(t.Context(), &list, client.MatchingFields{"regarding.uid": string(obj.GetUID()), "reason": "MoveTimedOut"}))
		if len(list.Items) != 1 {
			return fmt.Errorf("%s has %d Events for a timeout, want one", id(obj), len(list.Items))
		}
		return testbed.Contains(list.Items[0].Note, parts...)
	})
}

func TestABusyFamilyStaysOnItsShard(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	r := startTestKindRing(t, s, busyResources+onShardA)
	newFamily := func(name string) family {
		root := create(t, newTestKind(t, s, "Release", name))
		return family{root, create(t, controlledBy(root, newTestKind(t, s, "Source", name+"-1"))), create(t, controlledBy(root, newTestKind(t, s, "Source", name+"-2")))}
	}
	idle, busyRoot, busyDependent := newFamily("idle"), newFamily("root"), newFamily("dependent")
	setStatus(t, busyRoot[0], `{"busy":true}`)
	setStatus(t, busyDependent[2], `{"busy":true}`)

	r.setNames(t, "b")
	r.awaitWait(t, "Release "+s.Name+"/root is busy on shard a", "/dependent has Source "+s.Name+"/dependent-2, which is busy on shard a")
	r.awaitPlaces(t, idle)
	wantOn(t, s, "a", append(busyRoot, busyDependent...)...)

	setStatus(t, busyRoot[0], `{"busy":false}`)
	r.awaitPlaces(t, busyRoot)
	wantOn(t, s, "a", busyDependent...)
	setStatus(t, busyDependent[2], `{"busy":false}`)
	r.awaitBackfill(t)
	wantOn(t, s, "b", busyDependent...)
}

func TestABusyObjectIsNotTakenFromTheControllerOfUnlabelledOnes(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	release := setStatus(t, create(t, newTestKind(t, s, "Release", "old")), `{"busy":true}`)
	s.CreateRing(busyResources + onShardA)
	r := ring(s.Name)
	r.awaitWait(t, "/old is busy, with no shard")
	wantOn(t, s, "", release)
	setStatus(t, release, `{"busy":false}`)
	r.awaitPlaces(t, family{release})
}

// The shard takes turns of work as fast as it can, so the server often decides on a version that is no longer current.
func TestNoMoveComesBetweenTheStartAndTheEndOfWork(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	r, label := startTestKindRing(t, s, busyResources+onShardA), shardLabel(s)
	release := create(t, newTestKind(t, s, "Release", "r"))
	for _, next := range []string{"b", "a", "b", "a", "b"} {
		r.setNames(t, next)
		testbed.Eventually(t, func() error {
			for range 10 {
				began := setStatus(t, release, `{"busy":true}`).GetLabels()[label]
				if ended := setStatus(t, release, `{"busy":false}`).GetLabels()[label]; ended != began {
					t.Fatalf("work began on shard %s and ended on %s", began, ended)
				}
			}
			return r.checkPlaces(t, release)
		})
		s.AwaitLabel(release, label, next)
	}
}

func TestAMoveWaitsNoLongerThanItsTimeout(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	r := startTestKindRing(t, s, orderedResources+`members: {type: Named, label: shard.example/$SCOPE, names: [a], moveTimeout: 2s}`)
	release := create(t, newTestKind(t, s, "Release", "r"))
	source := setStatus(t, create(t, newTestKind(t, s, "Source", "s")), `{"busy":true,"servedBy":"b"}`)
	broken := create(t, newTestKind(t, s, "Source", "broken"))
	r.setNames(t, "b")
	r.awaitBackfill(t)
	wantOn(t, s, "b", release, source, broken)
	awaitTimeoutEvent(t, broken, "is not ready on shard b, but releases.test.example now change shard", "2s")
	testbed.Eventually(t, func() error {
		return testbed.Contains(kubectl(t, "", "events", "-n", s.Name, "--for=source/s"), "MoveTimedOut", "although it is busy")
	})
}

func TestAResourceMovesAfterOthersAreReady(t *testing.T) {
	s := cluster.NewScope(t)
	r := startTestKindRing(t, s, orderedResources+onShardA)
	releases := []object{create(t, newTestKind(t, s, "Release", "r1")), create(t, newTestKind(t, s, "Release", "r2"))}
	source := setStatus(t, create(t, newTestKind(t, s, "Source", "s")), `{"busy":true,"servedBy":"a"}`)

	r.setNames(t, "b")
	r.awaitWait(t, "2 objects wait for others to move first", "/s has yet to move to shard b")
	wantOn(t, s, "a", append(releases, source)...)

	setStatus(t, source, `{"busy":false}`)
	r.awaitWait(t, "/s is not ready on shard b")
	wantOn(t, s, "b", source)
	wantOn(t, s, "a", releases...)

	// A new server has seen no source move, and has only their status to go by.
	deleted := create(t, newTestKind(t, s, "Source", "gone"))
	server.Kill()
	setStatus(t, source, `{"servedBy":"b"}`)
	restartServer(t)
	r.awaitWait(t, "/gone is not ready on shard b")
	wantOn(t, s, "a", releases...)

	testbed.Must(t, cluster.Client.Delete(t.Context(), deleted))
	r.awaitBackfill(t)
	wantOn(t, s, "b", releases...)
}

func TestTheCRDRefusesDurationsThatAreNotPositive(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	for _, fields := range []string{"moveTimeout: 0s", "liveness: {namespace: x, failoverAfter: -1m}"} {
		err := cluster.Client.Create(t.Context(), s.ParseRing(busyResources+"members: {type: Named, label: shard, names: [a], "+fields+"}"))
		if !apierrors.IsInvalid(err) {
			t.Fatalf("%s: got %v, want a refusal", fields, err)
		}
		testbed.Must(t, testbed.Contains(err.Error(), "must be a positive duration"))
	}
}
