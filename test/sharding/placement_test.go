package sharding

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/test/testbed"
)

func awaitShare(t *testing.T, r *replica, check func(v1alpha1.PartitionSet) bool) v1alpha1.PartitionSet {
	t.Helper()
	var share v1alpha1.PartitionSet
	testbed.Eventually(t, func() error {
		share = r.Partitions()
		if !check(share) {
			return fmt.Errorf("%s works on %q", r.name, share)
		}
		return nil
	})
	return share
}

func numbering(n int) func(v1alpha1.PartitionSet) bool {
	return func(share v1alpha1.PartitionSet) bool { return share.Len() == n }
}

// versions returns the resourceVersion of each ConfigMap and Secret in the scope.
func (s scope) versions() map[string]string {
	versions := map[string]string{}
	for line := range strings.Lines(s.MustKubectl("", "get", "configmaps,secrets", "-o",
		`jsonpath={range .items[*]}{.kind}/{.metadata.name} {.metadata.resourceVersion}{"\n"}{end}`)) {
		name, version, _ := strings.Cut(line, " ")
		versions[name] = version
	}
	return versions
}

// writtenSince returns the objects that have changed.
func (s scope) writtenSince(before map[string]string) string {
	now := s.versions()
	maps.DeleteFunc(now, func(name, version string) bool { return before[name] == version })
	return strings.Join(slices.Sorted(maps.Keys(now)), " ")
}

func TestWeightsAndACanaryPool(t *testing.T) {
	t.Parallel()
	s, log := newScope(t), &journal{}
	spec := strings.Replace(ringSpec, "partitions: 12", "partitions: 360", 1)
	s.StartRing(spec)
	a := s.start("a", shard.Options{Weight: 2}, log.record)
	b := s.start("b", shard.Options{}, log.record)
	c := s.start("c", shard.Options{}, log.record)
	awaitShare(t, b, numbering(90))
	awaitShare(t, c, numbering(90))
	awaitShare(t, a, numbering(180))
	testbed.Must(t, errors.Join(b.stop(), c.stop()))

	canary := s.start("canary", shard.Options{Pool: "canary", Revision: "next"}, log.record)
	ring := s.AwaitCondition(v1alpha1.ConditionLeasesValid, v1alpha1.ReasonMalformedLease)
	testbed.Must(t, testbed.Contains(message(ring, v1alpha1.ConditionLeasesValid), `the Ring has no pool "canary"`))
	awaitShare(t, a, numbering(360))

	s.EditRing(spec + "placement: {pools: [{name: canary, percent: 5}]}")
	first := awaitShare(t, canary, numbering(18))
	awaitShare(t, a, numbering(342))
	testbed.Must(t, canary.stop())
	awaitShare(t, a, numbering(360))

	s.EditRing(spec + "placement: {pools: [{name: canary, percent: 5, whenEmpty: Wait}]}")
	ring = s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonPoolEmpty)
	testbed.Must(t, testbed.Contains(message(ring, v1alpha1.ConditionAssigned), "18 of 360", "canary"))
	second := s.start("second", shard.Options{Pool: "canary"}, log.record)
	testbed.Equal(t, "the next canary's partitions", awaitShare(t, second, numbering(18)).String(), first.String())
}

func TestPinningAKeyWritesOnlyItsObjects(t *testing.T) {
	t.Parallel()
	s, w := newScope(t), newWorkers(t)
	s.StartRing(sharingSpec)
	roots := s.fill()
	pinned, neighbour := roots[3], &corev1.ConfigMap{ObjectMeta: s.Meta("neighbour", "key", "")}
	for i := 0; v1alpha1.PartitionOf(neighbour.Labels["key"], partitions) != 3 || neighbour.Labels["key"] == ""; i++ {
		neighbour.Labels["key"] = fmt.Sprint("other-", i)
	}
	testbed.Must(t, s.Client.Delete(t.Context(), roots[4]))
	s.Create(neighbour)
	dependent := s.dependentOf(pinned)
	s.dependentOf(neighbour)
	common := s.start("common", shard.Options{Cache: s.ownNamespace()}, w.reconcile)
	inPool := shard.Options{Pool: "big", Cache: s.ownNamespace()}
	big := s.start("big", inPool, w.reconcile)
	s.AwaitCondition(v1alpha1.ConditionLeasesValid, v1alpha1.ReasonMalformedLease)
	awaitShare(t, common, numbering(partitions))
	w.await(1)

	before := s.versions()
	s.EditRing(sharingSpec + fmt.Sprintf("placement: {pools: [{name: big, keys: [%q]}]}", keyIn(3)))
	s.AwaitLabel(pinned, s.partition, "12")
	s.AwaitLabel(dependent, s.partition, "12")
	w.await(2)
	testbed.Equal(t, "what pinning wrote", s.writtenSince(before), "ConfigMap/3 Secret/3")
	testbed.Equal(t, "the pins", fmt.Sprint(s.Ring().Status.PinnedKeys), fmt.Sprintf("[{%s 12}]", keyIn(3)))
	s.awaitSecrets(big, "3")
	s.awaitSecrets(common, "neighbour")
	late := &corev1.ConfigMap{ObjectMeta: s.Meta("late", "key", keyIn(3))}
	testbed.Must(t, s.Client.Create(t.Context(), late, client.DryRunAll))
	testbed.Equal(t, "the partition of a new object of that key", late.Labels[s.partition], "12")

	before = s.versions()
	testbed.Must(t, big.stop())
	awaitShare(t, common, numbering(partitions+1))
	awaitShare(t, s.start("restarted", inPool, w.reconcile), numbering(1))
	w.await(2)
	testbed.Equal(t, "what the restart wrote", s.writtenSince(before), "")

	s.EditRing(sharingSpec)
	s.AwaitLabel(pinned, s.partition, "3")
	s.AwaitLabel(dependent, s.partition, "3")
	testbed.Eventually(t, func() error { return testbed.Contains(fmt.Sprint(s.Ring().Status.PinnedKeys), "[]") })
	awaitShare(t, common, numbering(partitions))
	w.await(1)
	testbed.Equal(t, "what unpinning wrote", s.writtenSince(before), "ConfigMap/3 Secret/3")
}

func TestAKeyThatIsTooBigIsLeftAloneOnItsMemberAndNamed(t *testing.T) {
	t.Parallel()
	for _, by := range []v1alpha1.BalanceMeasure{v1alpha1.BalanceByWork, v1alpha1.BalanceByObjects} {
		t.Run(string(by), func(t *testing.T) {
			t.Parallel()
			s := newScope(t)
			s.StartRing(ringSpec)
			s.fill()
			if by == v1alpha1.BalanceByObjects {
				for i := range 30 {
					s.Create(&corev1.ConfigMap{ObjectMeta: s.Meta(fmt.Sprint("more-", i), "key", keyIn(0))})
				}
			}
			work := func(_ context.Context, _ *replica, req ctrl.Request) (ctrl.Result, error) {
				if req.Name == "0" {
					time.Sleep(200 * time.Millisecond)
					return ctrl.Result{RequeueAfter: time.Millisecond}, nil
				}
				time.Sleep(20 * time.Millisecond)
				return ctrl.Result{RequeueAfter: 500 * time.Millisecond}, nil
			}
			opts := shard.Options{LeaseDuration: 6 * time.Second}
			a := s.start("a", opts, work)
			s.settle(a)
			b := s.start("b", opts, work)
			s.settle(a, b)

			before := s.versions()
			s.EditRing(ringSpec + fmt.Sprintf("placement: {balanceBy: %s, interval: 1s}", by))
			awaitShare(t, a, func(share v1alpha1.PartitionSet) bool { return share.String() == "0" })
			testbed.Eventually(t, func() error {
				return testbed.Contains(message(s.Ring(), v1alpha1.ConditionBalanced),
					fmt.Sprintf("key %q in partition 0", keyIn(0)))
			})
			s.AwaitRingEvent(v1alpha1.EventRebalanced, "to even out the "+strings.ToLower(string(by)))
			testbed.Equal(t, "what balancing wrote", s.writtenSince(before), "")
			if by == v1alpha1.BalanceByWork {
				// About 1.4 of the 4 workers that a member has are busy. The other case has 1.2 more.
				testbed.Eventually(t, func() error {
					return testbed.Contains(fmt.Sprint(ptr.Deref(s.Ring().Status.MembersNeeded, 0),
						s.Metric(server, "signet_ring_members_needed")), "1 1")
				})
			}
		})
	}
}

func TestAMemberWithNoIdleWorkerCallsForAnother(t *testing.T) {
	t.Parallel()
	s := newScope(t)
	s.StartRing(ringSpec + "placement: {interval: 1s}")
	s.fill()
	s.start("a", shard.Options{LeaseDuration: 6 * time.Second},
		func(_ context.Context, _ *replica, _ ctrl.Request) (ctrl.Result, error) {
			time.Sleep(100 * time.Millisecond)
			return ctrl.Result{RequeueAfter: time.Millisecond}, nil
		})
	testbed.Eventually(t, func() error {
		return testbed.Contains(fmt.Sprint(ptr.Deref(s.Ring().Status.MembersNeeded, 0)), "2")
	})
}

func TestAWrongWeightOrLoadIsNamedAndCountsForNothing(t *testing.T) {
	t.Parallel()
	s, log := newScope(t), &journal{}
	s.StartRing(ringSpec + "placement: {balanceBy: Work, interval: 1s}")
	a := s.start("a", shard.Options{}, log.record)
	s.settle(a)
	absurd := &coordinationv1.Lease{
		ObjectMeta: s.Meta("absurd", v1alpha1.LabelRing, s.Name),
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("absurd"), LeaseDurationSeconds: new(int32(300))},
	}
	absurd.Annotations = map[string]string{
		v1alpha1.AnnotationWeight: "1000000", v1alpha1.AnnotationLoad: `{"partitions":[[1,1,-5]]}`,
	}
	s.Create(absurd)
	ring := s.AwaitCondition(v1alpha1.ConditionLeasesValid, v1alpha1.ReasonMalformedLease)
	testbed.Must(t, testbed.Contains(message(ring, v1alpha1.ConditionLeasesValid), "absurd: signet.dev/weight",
		"absurd: signet.dev/load"))
	s.AwaitMembers(2)
}

func TestAPlacementThatContradictsItselfIsRefused(t *testing.T) {
	t.Parallel()
	s := newScope(t)
	for placement, want := range map[string]string{
		"pools: [{name: a, keys: [k]}, {name: b, keys: " +
			"[j, k]}]": "spec.placement.pools: Invalid value: a key must be in the keys of only one pool",
		"pools: [{name: a, percent: 60}, {name: b, " +
			"percent: 41}]": "spec.placement.pools: Invalid value: the percent of all pools must add up to at most 100",
		"pools: [{name: a}]": "spec.placement.pools[0]",
		"pools: [{name: a, percent: 5}, {name: a, keys: [k]}]": "spec.placement.pools[1]: Duplicate value",
		"interval: 10ms": "spec.placement.interval",
	} {
		err := s.Client.Create(t.Context(), s.ParseRing(ringSpec+"placement: {"+placement+"}"), client.DryRunAll)
		if testbed.Contains(fmt.Sprint(err), want) != nil {
			t.Errorf("%s: got %v, want %s", placement, err, want)
		}
	}
}

func TestANamedRingWithWeightsAPoolAndCountedObjects(t *testing.T) {
	t.Parallel()
	s := newScope(t)
	spec := `
partitions: 12
members: {type: Named, label: example.com/$SCOPE, names: [a, b], weights: {a: 2}}
resources: [{resource: configmaps, keyExpression: "object.metadata.labels['key']"}]
`
	s.StartRing(spec)
	s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonAllAssigned)
	s.fill()
	awaitCounts := func(want string) {
		t.Helper()
		testbed.Eventually(t, func() error {
			var list corev1.ConfigMapList
			testbed.Must(t, s.Client.List(t.Context(), &list, client.InNamespace(s.Name)))
			counts := map[string]int{}
			for _, obj := range list.Items {
				counts[obj.Labels["example.com/"+s.Name]]++
			}
			return testbed.Contains(fmt.Sprint(counts), want)
		})
	}
	awaitCounts("map[a:8 b:4]")
	ofB, err := v1alpha1.ParsePartitionSet(rowOf(s.Ring(), "b").Partitions)
	testbed.Must(t, err)
	key := keyIn(slices.Collect(ofB.All())[0])
	for i := range 3 {
		s.Create(&corev1.ConfigMap{ObjectMeta: s.Meta(fmt.Sprint("more-", i), "key", key)})
	}
	awaitCounts("map[a:8 b:7]")

	s.EditRing(spec + "placement: {balanceBy: Objects, interval: 1s}")
	awaitCounts("map[a:10 b:5]")
	s.AwaitCondition(v1alpha1.ConditionBalanced, v1alpha1.ReasonWithinTolerance)
	s.EditRing(spec + fmt.Sprintf("placement: {pools: [{name: big, keys: [%q], names: [c]}]}", key))
	awaitCounts("c:4]")
}

func TestAKeyLeavesAPartitionThatHasNoHolder(t *testing.T) {
	t.Parallel()
	s, log := newScope(t), &journal{}
	const pools = "placement: {pools: [{name: absent, percent: 100, whenEmpty: Wait}%s]}"
	s.StartRing(ringSpec + fmt.Sprintf(pools, ""))
	s.fill()
	awaitReady(t, s.start("big", shard.Options{Pool: "big"}, log.record))
	s.EditRing(ringSpec + fmt.Sprintf(pools, fmt.Sprintf(", {name: big, keys: [%q]}", keyIn(3))))
	log.await(t, "big saw 3", 1)
}

func TestANewChildStaysWithItsOwnerUntilAPinHasMovedThat(t *testing.T) {
	t.Parallel()
	s := newScope(t)
	const spec = "members: {type: Leases, namespace: $SCOPE}\nresources: [{resource: configmaps}, {resource: secrets, " +
		"owners: [{resource: configmaps}]}]\n"
	s.StartRing(spec)
	owner := &corev1.ConfigMap{ObjectMeta: s.Meta("owner")}
	s.Create(owner)
	_, _, _, letGo := s.startHung(owner.Name, shard.Options{GracePeriod: time.Hour})
	s.EditRing(spec + "placement: {pools: [{name: big, keys: [/ConfigMap/$SCOPE/owner]}]}")
	s.AwaitLabel(owner, s.drain, v1alpha1.DrainRequested)
	child := s.dependentOf(owner)
	testbed.Equal(t, "the new child's partition", child.Labels[s.partition], owner.Labels[s.partition])
	letGo()
	s.AwaitLabel(child, s.partition, "360")
}
