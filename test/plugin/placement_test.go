package plugin_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/plan"
	"github.com/signet-k8s/signet/internal/plugin/status"
	"github.com/signet-k8s/signet/test/testbed"
)

const byTenant = `resources: [{resource: configmaps, keyExpression: "object.metadata.labels['tenant']"}]` + "\n"

func annotate(s *testbed.Scope, lease *coordinationv1.Lease, key, value string) {
	s.Patch(lease, fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, key, value))
}

func createTenant(s *testbed.Scope, tenant string, objects int) {
	for i := range objects {
		s.Create(configMap(s, fmt.Sprint(tenant, "-", i), "tenant", tenant))
	}
}

// tenantIn returns a key that hashes to a partition of four.
func tenantIn(partition int, prefix string) string {
	for i := 0; ; i++ {
		if key := fmt.Sprint(prefix, i); v1alpha1.PartitionOf(key, 4) == partition {
			return key
		}
	}
}

func TestStatusAndPlanShowReportedWork(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	const spec = byTenant + "partitions: 4\nmembers: {type: Leases, namespace: $SCOPE}\n"
	s.StartRing(spec)
	// The key with the work is not the one with the most objects.
	busy, large := tenantIn(0, "busy"), tenantIn(0, "large")
	createTenant(s, busy, 1)
	createTenant(s, large, 3)
	first := join(s, "first")
	u.await("status "+s.Name, 0, "first Live", "4 stamped, 0 with no live holder")
	second := join(s, "second")
	u.await("status "+s.Name, 0, "waiting for first to let go of 2 partitions: 2-3")
	letGo(s, first)
	s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonAllAssigned)
	if out := u.run("status", s.Name).want(0).stdout; strings.Contains(out, "Load") || strings.Contains(out, "Hottest") ||
		strings.Contains(out, "needed") {
		t.Errorf("with no report, status prints:\n%s", out)
	}
	byWork := ringFile(t, s, spec+"placement: {balanceBy: Work}")
	u.run("plan", "-f", byWork).want(0, "No member reports its work")

	// Partition 3 is not first's, so that row counts for nothing.
	annotate(s, first, v1alpha1.AnnotationLoad, fmt.Sprintf(
		`{"partitions":[[0,4,400000],[1,0,200000],[3,9,900000]],"demand":0.9,"samples":{"0":["ConfigMap/%s/%s-0",`+
			`"\u001b[2J"]}}`, s.Name, busy))
	annotate(s, second, v1alpha1.AnnotationLoad, `{"partitions":[[2,0,-1]]}`)
	u.await("status "+s.Name, 0, "first "+strings.Repeat("█", 20)+" 600 ms/s 100%", "second not reported",
		"Members needed: 3", "impossible row")

	annotate(s, second, v1alpha1.AnnotationLoad, `{"partitions":[[2,0,150000]]}`)
	u.run("status", s.Name).want(0, "UNMEASURED", "150 ms/s 40% 1 partition", "leave out the unmeasured partitions")
	u.run("plan", "-f", byWork).want(0, "The work of 1 partition is left out")

	annotate(s, second, v1alpha1.AnnotationLoad, `{"partitions":[[2,0,150000],[3,0,50000]]}`)
	u.run("status", s.Name).want(0, "600 ms/s 150%", "200 ms/s 50%", "0 400 ms/s first "+busy+" (+1 more)")
	for _, format := range []string{"json", "yaml"} {
		ring := decode[status.Report](u.run("status", s.Name, "-o", format).want(0)).Rings[0]
		hottest := status.HotPartition{Member: "first", Load: 400, Key: busy, KeyCount: 2}
		if m := ring.Members[0]; ring.LoadMeasure != "Work" || *m.Load != 600 || *m.LoadRatio != 1.5 ||
			!cmp.Equal(ring.Hottest[0], hottest) || ring.MembersNeeded == 0 {
			t.Errorf("-o %s gives %+v", format, ring)
		}
	}
	u.run("plan", "-f", byWork).
		want(0, "0 objects would be rewritten", "Balance by work:", "2 -> 1 4 600 -> 400", "2 -> 3 0 200 -> 400")

	// A key takes its objects' part of the work along.
	pinned := u.plan("-f", ringFile(t, s,
		spec+"placement: {balanceBy: Work, pools: [{name: big, keys: ["+large+"], whenEmpty: Wait}]}"))
	if work := *pinned.Members[0].Work + *pinned.Members[1].Work; work != 500 || pinned.Unassigned != "4" {
		t.Errorf("the members are left with %d ms/s, and %q is unassigned, want 500 and 4", work, pinned.Unassigned)
	}

	// Without samples, the partition's keys are named.
	annotate(s, first, v1alpha1.AnnotationLoad, `{"partitions":[[0,4,400000],[1,0,200000]]}`)
	u.run("status", s.Name).want(0, "(2 keys, such as "+busy+", "+large+")")

	// Objects that a member has yet to report are counted instead.
	annotate(s, first, v1alpha1.AnnotationLoad, `{"partitions":[[1,7,0]]}`)
	s.EditRing(spec + "placement: {balanceBy: Objects, interval: 1h}")
	u.run("status", s.Name).want(0, " 11 200%\n", "1 7 first -", "0 4 first "+large+" (+1 more)")
}

func TestAPoolWaitsForItsMember(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	s.StartRing(
		byTenant +
			"members: {type: Leases, namespace: $SCOPE}\nplacement: {balanceBy: Work, pools: [{name: big, keys: [acme], " +
			"whenEmpty: Wait}]}",
	)
	createTenant(s, "acme", 2)
	join(s, "common")
	s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonPoolEmpty)

	u.await("status "+s.Name, 0, "360 partitions and 1 for pinned keys", "(nobody)", "big none: it waits 1 (360) acme",
		"2 stamped, 2 with no live holder, 0 waiting")
	if got := decode[status.Report](u.run("status", s.Name, "-o", "json")).Rings[0].Unassigned; got != "360" {
		t.Errorf("%q is unassigned, want 360", got)
	}
	const step = "Start a member with SIGNET_POOL"
	u.run("explain", "cm/acme-0", "-n", s.Name).
		want(2, "Partition: 360\n", "Pool: big", "waits for a member of pool big", step)
	u.run("check", s.Name, "--wait=0").want(1, "(PoolEmpty)", step)

	stray := join(s, "stray")
	own := &coordinationv1.Lease{ObjectMeta: s.Meta("own", v1alpha1.LabelRing, s.Name), Spec: stray.Spec}
	own.Annotations = stray.Annotations
	own.Annotations[v1alpha1.AnnotationPool], own.Annotations[v1alpha1.AnnotationWeight] = "big", "3"
	own.Spec.HolderIdentity = &own.Name
	s.Create(own)
	u.await("status "+s.Name, 0, "MEMBER POOL WEIGHT\n", "own big 3\n", "common - 1\n", "big 1 1 (360) acme",
		"2 stamped, 0 with no live holder")
	u.run("explain", "cm/acme-0", "-n", s.Name).want(0, "Holder: own (Live)")
}

func TestCheckNotesWhatIsNotMeasured(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	s.StartRing(leased + "placement: {balanceBy: Work}")
	join(s, "silent")
	u.run("check", s.Name, patiently).
		want(0, "Note balance Balanced is Unknown (NotMeasured)", "they do not set signet.dev/load", "All is well")
}

func TestPlanForetellsPlacementOnNamedShards(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	spec := func(weights, placement string) string {
		return byTenant + "members: {type: Named, label: example.com/" + s.Name + ", names: [a, b], weights: {" + weights +
			"}}\nplacement: {interval: 1s, " + placement + "}"
	}
	versions := func() map[string]string {
		var list corev1.ConfigMapList
		testbed.Must(t, s.Client.List(t.Context(), &list, client.InNamespace(s.Name)))
		byName := map[string]string{}
		for _, item := range list.Items {
			byName[item.Name] = item.ResourceVersion
		}
		return byName
	}
	// apply waits until the Ring is as its plan said, and then compares the writes.
	apply := func(spec string) plan.Ring {
		t.Helper()
		planned, before := u.plan("-f", ringFile(t, s, spec)), versions()
		s.EditRing(spec)
		testbed.Eventually(t, func() error {
			ring := decode[status.Report](u.run("status", s.Name, "-o", "json").want(0)).Rings[0]
			want, got := map[string][2]int{}, map[string][2]int{}
			for _, m := range planned.Members {
				want[m.Name] = [2]int{m.PartitionCount, m.Objects}
			}
			for _, m := range ring.Members {
				got[m.Name] = [2]int{m.PartitionCount, *m.Objects}
			}
			if diff := cmp.Diff(want, got); diff != "" || ring.Objects.Waiting > 0 {
				return fmt.Errorf("%d objects wait, and the partitions and objects are (-planned +got):\n%s",
					ring.Objects.Waiting, diff)
			}
			return nil
		})
		written := 0
		for name, version := range versions() {
			if before[name] != version {
				written++
			}
		}
		if written == 0 || written != planned.Rewritten {
			t.Errorf("%d objects were written, and the plan said %d", written, planned.Rewritten)
		}
		return planned
	}
	s.StartRing(spec("", ""))
	s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonAllAssigned)
	createTenant(s, "acme", 20)
	for i := range 12 {
		createTenant(s, fmt.Sprint("small", i), 1)
	}
	u.await("status "+s.Name, 0, "32 stamped, 0 with no live holder, 0 waiting")

	apply(spec("", "balanceBy: Objects"))
	u.run("status", s.Name).want(0, "balanced by objects", " 20 125%", " 12 75%", "acme")
	s.AwaitCondition(v1alpha1.ConditionBalanced, v1alpha1.ReasonKeyTooBig)
	u.await("check "+s.Name+" "+patiently, 0, "Note balance Balanced is False (KeyTooBig)", `"acme"`, "try a pin")

	pooled := spec("a: 2", "pools: [{name: big, keys: [acme], names: [c]}]")
	u.run("plan", "-f", ringFile(t, s, pooled)).
		want(0, "acme is pinned to pool big: 20 objects, in partition 360", "big 1 1 (360) acme", "0 -> 1 0 -> 20 big 1")
	if m := apply(pooled).Members; m[0].PartitionCount != 240 || m[1].PartitionCount != 120 {
		t.Errorf("weights of 2 and 1 give %+v", m)
	}
	u.run("status", s.Name).want(0, "360 20 c acme", "c big 1 ")

	want := []plan.Pin{
		{Key: plan.Key{Key: "acme", Partition: v1alpha1.PartitionOf("acme", 360), Objects: 20}, PoolBefore: "big"},
	}
	if diff := cmp.Diff(want, apply(spec("a: 2", "")).Pins); diff != "" {
		t.Errorf("the pins (-want +got):\n%s", diff)
	}
}

func TestPlanAssumesAMemberForEachPool(t *testing.T) {
	t.Parallel()
	const ring = "{apiVersion: signet.dev/v1alpha1, kind: Ring, metadata: {name: r}, spec: {resources: [{resource: " +
		"configmaps}], placement: {pools: [{name: canary, percent: 5}]}}}"
	user{t: t, kubeconfig: writeFile(t, "")}.piping(ring).
		run("plan", "-f", "-", "--objects", testbed.Path("examples/shop/app.yaml"), "--members", "2").
		want(0, "canary 1 18 (", "Balance with 2 members (--members sets the number), and one for each pool:", " 171 ",
			"member-of-canary")
}
