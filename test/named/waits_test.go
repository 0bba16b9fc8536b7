package named_test

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"testing"

	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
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
- {group: test.example, resource: sources, busyExpression: object.status.busy,
  readyExpression: object.status.servedBy == shard}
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
	testbed.Must(t, cluster.Client.Status().
		Patch(t.Context(), obj, client.RawPatch(types.MergePatchType, []byte(`{"status":`+status+`}`))))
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
		testbed.Must(t, cluster.Client.List(t.Context(), &list, client.MatchingFields{
			"regarding.uid": string(obj.GetUID()), "reason": "MoveTimedOut",
		}))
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
		return family{
			root, create(t, controlledBy(root, newTestKind(t, s, "Source", name+"-1"))),
			create(t, controlledBy(root, newTestKind(t, s, "Source", name+"-2"))),
		}
	}
	idle, busyRoot, busyDependent := newFamily("idle"), newFamily("root"), newFamily("dependent")
	setStatus(t, busyRoot[0], `{"busy":true}`)
	setStatus(t, busyDependent[2], `{"busy":true}`)

	r.setNames(t, "b")
	r.awaitWait(t, "Release "+s.Name+"/root is busy on shard a",
		"/dependent has Source "+s.Name+"/dependent-2, which is busy on shard a")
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
	r.awaitWait(t, "/old is busy, presumably in the controller that takes unlabelled objects")
	wantOn(t, s, "", release)
	setStatus(t, release, `{"busy":false}`)
	r.awaitPlaces(t, family{release})
}

// The server finds all of them idle at once, and its rate limit then keeps it from writing for seconds.
func TestWorkThatBeginsAfterTheServerHasLookedStopsAMove(t *testing.T) {
	restartServer(t, "--backfill-rate=0.5")
	s := cluster.NewScope(t)
	t.Cleanup(func() { restartServer(t) })
	r, label := startTestKindRing(t, s,
		`resources: [{group: test.example, resource: releases, busyExpression: object.status.busy}]
`+onShardA), shardLabel(s)
	var releases []object
	for i := range 3 {
		releases = append(releases, create(t, newTestKind(t, s, "Release", fmt.Sprint("r", i))))
	}
	r.setNames(t, "b")
	testbed.Eventually(t, func() error {
		if !slices.ContainsFunc(releases, func(obj object) bool { return labelOf(t, obj, label) == "b" }) {
			return errors.New("no move has begun")
		}
		return nil
	})
	begun := slices.DeleteFunc(releases, func(obj object) bool {
		return setStatus(t, obj, `{"busy":true}`).GetLabels()[label] == "b"
	})
	wait := fmt.Sprint(len(begun), " objects wait for their shard to finish")
	if len(begun) == 1 {
		wait = "1 object waits for its shard to finish"
	}
	r.awaitWait(t, wait)
	wantOn(t, s, "a", begun...)
	metrics, err := server.Metrics(t.Context())
	testbed.Must(t, err)
	if !regexp.MustCompile(`rest_client_requests_total\{code="409".*method="PATCH"`).MatchString(metrics) {
		t.Error("no patch has conflicted, so the lock was not tried")
	}
}

func TestAMoveWaitsNoLongerThanItsTimeout(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	r := startTestKindRing(t, s,
		orderedResources+`members: {type: Named, label: shard.example/$SCOPE, names: [a], moveTimeout: 2s}`)
	release := create(t, newTestKind(t, s, "Release", "r"))
	source := setStatus(t, create(t, newTestKind(t, s, "Source", "s")), `{"busy":true,"servedBy":"b"}`)
	broken := create(t, newTestKind(t, s, "Source", "broken"))
	r.setNames(t, "b")
	r.awaitBackfill(t)
	wantOn(t, s, "b", release, source, broken)
	if revision(release) < revision(source) {
		t.Error("the Release moved before the Source that had been busy")
	}
	awaitTimeoutEvent(t, broken, "is not ready on shard b, but releases.test.example now change shard", "2s")
	testbed.Eventually(t, func() error {
		return testbed.Contains(kubectl(t, "", "events", "-n", s.Name, "--for=source/s"), "MoveTimedOut",
			"although it is busy")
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
		err := cluster.Client.Create(t.Context(),
			s.ParseRing(busyResources+"members: {type: Named, label: shard, names: [a], "+fields+"}"))
		if !apierrors.IsInvalid(err) {
			t.Fatalf("%s: got %v, want a refusal", fields, err)
		}
		testbed.Must(t, testbed.Contains(err.Error(), "must be a positive duration"))
	}
}
