package named_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/ring/membership"
	"github.com/signet-k8s/signet/test/testbed"
)

const (
	drainMembers = `
members:
  type: Named
  label: shard.example/$SCOPE
  drainLabel: drain.example/$SCOPE
  namespace: $SCOPE
  leaseSelector: {matchLabels: {ring: $SCOPE}}
`
	drainSpec = familyResources + drainMembers
)

// awaitWork waits until the families are in place and their shards at work on them. It returns
// them with the dependents that the shards made.
func (f *fleet) awaitWork(r ring, families []family) (whole []family) {
	f.t.Helper()
	for _, fam := range families {
		root := fam[0]
		made := newObject(f.t, "v1", "ConfigMap", root.GetNamespace(), root.GetName()+"-copy", "")
		testbed.Eventually(f.t, func() error {
			return cluster.Client.Get(f.t.Context(), client.ObjectKeyFromObject(made), made)
		})
		if !slices.ContainsFunc(fam, func(obj object) bool { return id(obj) == id(made) }) {
			fam = append(fam, made)
		}
		r.awaitPlaces(f.t, fam)
		testbed.Eventually(f.t, func() error {
			if holder := f.holder(root.GetName()); holder != root.GetLabels()[f.members.Label] {
				return fmt.Errorf("%s has labels %v, but is reconciled by %q", id(root), root.GetLabels(), holder)
			}
			return nil
		})
		whole = append(whole, fam)
	}
	return whole
}

// checkDrains fails unless each root that left a shard was asked and released first, and its
// dependents moved between that release and the root's own move. It returns how many left.
func (h *history) checkDrains(t *testing.T, members v1alpha1.Members, from string, families []family) (drained int) {
	t.Helper()
	for _, f := range families {
		if h.first[f[0].GetUID()].GetLabels()[members.Label] != from || f[0].GetLabels()[members.Label] == from {
			continue
		}
		drained++
		left := func(obj object) bool { return obj.GetLabels()[members.Label] != from }
		versions := h.of(t, f[0])
		release := slices.IndexFunc(versions, left)
		if release < 1 || versions[release-1].GetLabels()[members.DrainLabel] == "" ||
			versions[release].GetLabels()[members.Label] != "" {
			t.Fatalf("%s left shard %s without an answered drain", id(f[0]), from)
		}
		for _, dependent := range f[1:] {
			writes := h.of(t, dependent)
			if at := revision(writes[slices.IndexFunc(writes, left)]); at < revision(versions[release]) ||
				at > revision(versions[release+1]) {
				t.Errorf("%s left at %d, but its root was released at %d and moved at %d", id(dependent), at,
					revision(versions[release]), revision(versions[release+1]))
			}
		}
	}
	return drained
}

func TestShardsJoinLeaveAndComeBack(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	members := s.ParseRing(drainSpec).Spec.Members
	f := newFleet(t, members)
	a := f.start("a")
	r := startRing(t, s, drainSpec)
	families := f.awaitWork(r, createFamilies(t, s.Name, 20, nil))

	h := record(t, families...)
	f.start("b")
	r.awaitShards(t, "a", "b")
	f.awaitWork(r, families)
	if h.checkDrains(t, members, "a", families) == 0 {
		t.Error("nothing moved to the new shard")
	}

	h = record(t, families...)
	a.stop()
	r.awaitShards(t, "b")
	f.awaitWork(r, families)
	testbed.Equal(t, "shards that gained families, without a drain",
		shardsOf(h.checkMoves(t, members.Label, families), members.Label), "b")

	h = record(t, families...)
	f.start("a")
	r.awaitShards(t, "a", "b")
	f.awaitWork(r, families)
	if h.checkDrains(t, members, "b", families) == 0 {
		t.Error("nothing moved to the shard that came back")
	}
}

func TestAShardThatNeverAnswers(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	members := s.ParseRing(drainSpec).Spec.Members
	f := newFleet(t, members)
	a := f.start("a")
	a.deaf.Store(true)
	r := startRing(t, s, drainSpec)
	families := f.awaitWork(r, createFamilies(t, s.Name, 20, nil))
	h := record(t, families...)

	b := f.start("b")
	testbed.Must(t, testbed.Contains(r.await(t, v1alpha1.ConditionBackfilled, v1alpha1.ReasonWaitingForDrain),
		"on shard a"))
	asked := families[slices.IndexFunc(families, func(f family) bool {
		return labelOf(t, f[0], members.DrainLabel) != ""
	})]

	// A replaced manifest lacks both labels, as an answer does.
	kubectl(t, fmt.Sprintf(`{"apiVersion":"v1","kind":"Secret","metadata":{"namespace":%q,"name":%q}}`, s.Name,
		asked[0].GetName()), "replace", "-f-")
	testbed.Equal(t, "drain label after a replace", labelOf(t, asked[0], members.DrainLabel), "true")
	late := createDependent(t, asked[0], "late", asked[0].GetLabels())
	testbed.Equal(t, "shard of a dependent made during the drain", late.GetLabels()[members.Label], "a")
	testbed.Equal(t, "its copy of the drain label", late.GetLabels()[members.DrainLabel], "")
	for _, obj := range slices.Concat(families...) {
		testbed.Equal(t, "shard of "+id(obj), labelOf(t, obj, members.Label), "a")
	}

	// With nowhere to go, the requests are withdrawn.
	b.stop()
	r.awaitShards(t, "a")
	r.awaitPlaces(t, families...)
	r.awaitBackfill(t)

	f.start("b")
	r.awaitShards(t, "a", "b")
	r.await(t, v1alpha1.ConditionBackfilled, v1alpha1.ReasonWaitingForDrain)
	a.deaf.Store(false)
	f.awaitWork(r, families)
	r.awaitPlaces(t, family{asked[0], late})
	r.awaitBackfill(t)
	if h.checkDrains(t, members, "a", families) == 0 {
		t.Error("nothing moved once the shard answered")
	}
}

func TestADeadShardLosesItsClusterScopedObjects(t *testing.T) {
	t.Parallel()
	const spec = drainMembers + `
resources:
- {group: test.example, resource: regions}
- {resource: configmaps, owners: [{group: test.example, resource: regions}]}
objectSelector: {matchLabels: {test: $SCOPE}}
`
	s := cluster.NewScope(t)
	members := s.ParseRing(spec).Spec.Members
	f, r := newFleet(t, members), ring(s.Name)
	var families []family
	for i := range 8 {
		labels := map[string]string{"test": s.Name, members.Label: "a"}
		region := create(t, labelled(newObject(t, "test.example/v1", "Region", "", fmt.Sprint(s.Name, "-", i), ""), labels))
		families = append(families, family{
			region,
			create(t, labelled(controlledBy(region, newObject(t, "v1", "ConfigMap", s.Name, region.GetName(), "")), labels)),
		})
	}
	f.run(&shard{name: "a", crashes: true, leaseDuration: 3 * time.Second}).stop()
	lease := newObject(t, "coordination.k8s.io/v1", "Lease", s.Name, "a", "")
	h := record(t, append(families, family{lease})...)
	f.start("b")

	s.StartRing(spec)
	var fenced object
	testbed.Eventually(t, func() error {
		for _, fenced = range h.of(t, lease) {
			if holder, _, _ := unstructured.NestedString(fenced.Object, "spec",
				"holderIdentity"); holder == membership.ShardFenceHolder {
				return nil
			}
		}
		return errors.New("the Lease has not been taken over")
	})
	r.awaitShards(t, "b")
	r.awaitPlaces(t, families...)
	for _, obj := range slices.Concat(families...) {
		for _, version := range h.of(t, obj) {
			if version.GetLabels()[members.Label] != "a" && revision(version) < revision(fenced) {
				t.Errorf("%s left before its shard's Lease was taken over", id(obj))
			}
		}
	}

	f.start("a")
	r.awaitShards(t, "a", "b")
}

func TestAShardThatIsBackBeforeTheTableKnowsIsStillDrained(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	members := s.ParseRing(drainSpec).Spec.Members
	f := newFleet(t, members)
	f.start("b")
	r := startRing(t, s, drainSpec)
	r.awaitBackfill(t)

	// Pinned, these stand for objects that a paced move off the stopped shard has yet to reach.
	families := createFamilies(t, s.Name, 6, map[string]string{"pinned": "", members.Label: "a"})
	ofGone := create(t, labelled(newObject(t, "v1", "Secret", s.Name, "of-gone", ""), map[string]string{
		"pinned": "", members.Label: "gone",
	}))
	h := record(t, families...)
	thaw := freeze(t, "rings/status", s.Name, func(noChange client.Patch) error {
		return cluster.Client.Status().Patch(t.Context(), s.Ring(), noChange, client.DryRunAll)
	})
	f.start("a")
	for _, fam := range append(families, family{ofGone}) {
		patch(t, fam[0], `{"metadata":{"labels":{"pinned":null}}}`)
	}
	s.AwaitLabel(ofGone, members.Label, "b")
	for _, obj := range slices.Concat(families...) {
		testbed.Equal(t, "shard of "+id(obj), labelOf(t, obj, members.Label), "a")
	}

	thaw()
	r.awaitShards(t, "a", "b")
	f.awaitWork(r, families)
	h.checkDrains(t, members, "a", families)
}

func TestALeaseThatIsNoShardIsReported(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	s.StartRing(drainSpec)
	r, long := ring(s.Name), strings.Repeat("x", 64)
	for name, holder := range map[string]string{"borrowed": "someone-else", long: long} {
		create(t, labelled(newObject(t, "coordination.k8s.io/v1", "Lease", s.Name, name,
			"spec: {leaseDurationSeconds: 300, holderIdentity: "+holder+"}"), map[string]string{"ring": s.Name}))
	}
	testbed.Eventually(t, func() error {
		message := r.await(t, v1alpha1.ConditionLeasesValid, v1alpha1.ReasonMalformedLease)
		if !strings.Contains(message, "borrowed: holderIdentity") || !strings.Contains(message, "not a label value") {
			return fmt.Errorf("%q does not name both Leases", message)
		}
		return nil
	})
	r.await(t, v1alpha1.ConditionAssigned, v1alpha1.ReasonNoMembers)

	// What is created while there is no shard goes to the first that comes.
	families := createFamilies(t, s.Name, 2, nil)
	f := newFleet(t, s.Ring().Spec.Members)
	f.start("a")
	f.awaitWork(r, families)
}
