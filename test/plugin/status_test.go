package plugin_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/status"
	"github.com/signet-k8s/signet/test/testbed"
)

func TestStatusFollowsAHandover(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	s.StartRing(leased)
	var low, high []string
	for i := range 12 {
		name := fmt.Sprint("c", i)
		s.Create(configMap(s, name))
		if v1alpha1.PartitionOf("/ConfigMap/"+s.Name+"/"+name, 360) < 180 {
			low = append(low, name)
		} else {
			high = append(high, name)
		}
	}
	u.await("status "+s.Name, 0, "No members", "12 stamped, 12 with no live holder, 0 waiting")

	watch, out := u.start("status", s.Name, "--watch")
	out.await(t, "No members")
	first := join(s, "first")
	out.await(t, "first Live "+strings.Repeat("█", 20)+" 360 12")
	join(s, "second")
	out.await(t, "waiting for first to let go of 180 partitions: 180-359")
	u.run("status", "ring/"+s.Name).want(0, "(nobody)", fmt.Sprintf("%d with no live holder", len(high)))

	letGo(s, first)
	half := strings.Repeat("█", 10) + strings.Repeat("░", 10)
	out.await(t, fmt.Sprintf("second Live %s 180 %d", half, len(high)))
	testbed.Must(t, watch.Process.Signal(os.Interrupt))
	testbed.Must(t, watch.Wait())

	for _, format := range []string{"json", "yaml"} {
		ring := decode[status.Report](u.run("status", s.Name, "-o", format).want(0)).Rings[0]
		if m := ring.Members[0]; m.Name != "first" || m.Partitions != "0-179" || *m.Objects != len(low) ||
			ring.Unassigned != "" || ring.Objects.Unheld != 0 {
			t.Errorf("-o %s gives %+v, want first to hold 0-179 and %d objects", format, ring, len(low))
		}
	}
	u.run("status", s.Name, "-n", "default").want(0, "0 stamped")
}

func TestAnUnansweredDrainNamesItsHolder(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	s.StartRing(strings.Replace(leased, "configmaps", `configmaps, keyExpression: "object.metadata.labels['team']"`, 1))
	join(s, "deaf")
	s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonAllAssigned)
	moving := configMap(s, "moving", "team", "red")
	s.Create(moving)
	awaitStamps(s, moving)
	s.Patch(moving, `{"metadata":{"labels":{"team":"blue"}}}`)

	u.await("status "+s.Name, 0, "waiting for deaf to answer the drain of 1 object", "1 waiting for a stamp",
		"ConfigMap/moving in "+s.Name)
	u.run("explain", "cm/moving", "-n", s.Name).want(0, "Key: blue", "waits for its holder to let go",
		fmt.Sprintf("Partition: %d (it belongs in %d)", v1alpha1.PartitionOf("red", 360), v1alpha1.PartitionOf("blue", 360)))
}

func TestStatusShowsWhyAMemberCannotServe(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	s.StartRing(leased)
	s.Patch(join(s, "blind"), fmt.Sprintf(`{"metadata":{"annotations":{%q:"It cannot list secrets\u001b[2J"}}}`,
		v1alpha1.AnnotationProblem))

	u.await("status "+s.Name, 0, "Members that cannot serve:", `blind: It cannot list secrets\x1b[2J`)
	report := decode[status.Report](u.run("status", s.Name, "-o", "json").want(0))
	if ring := report.Rings[0]; report.Server.State != "Live" || ring.Stale ||
		ring.Members[0].Problem != "It cannot list secrets\x1b[2J" {
		t.Errorf("got %+v, want a live server and the member's problem", report)
	}
}

func TestStatusShowsRevisionsAndPods(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	s.StartRing(leased + "partitions: 1")
	first := join(s, "first")
	u.await("status "+s.Name, 0, "PARTITIONS OBJECTS\n", "first Live")
	if out := u.run("status", s.Name, "-o", "json").want(0).stdout; strings.Contains(out, `"revision"`) ||
		strings.Contains(out, `"pod"`) {
		t.Errorf("a member with no revision and no Pod gives:\n%s", out)
	}

	s.Patch(first, fmt.Sprintf(`{"metadata":{"annotations":{%q:"web-1"}}}`, v1alpha1.AnnotationPod))
	u.run("status", s.Name).want(0, "OBJECTS POD\n", " web-1\n")
	s.Patch(join(s, "second"), fmt.Sprintf(`{"metadata":{"annotations":{%q:"v2\u001b[2J\n",%q:%q}}}`,
		v1alpha1.AnnotationRevision, v1alpha1.AnnotationPod, strings.Repeat("p", 9000)))
	u.await("status "+s.Name, 0, "OBJECTS REVISION POD\n", " - web-1\n", ` v2\x1b[2J\n `+strings.Repeat("p", 63)+"...\n")
	for _, format := range []string{"json", "yaml"} {
		m := decode[status.Report](u.run("status", s.Name, "-o", format).want(0)).Rings[0].Members
		if m[0].Pod != "web-1" || m[0].Revision != "" || m[1].Revision != "v2\x1b[2J\n" || len(m[1].Pod) > 256 {
			t.Errorf("-o %s gives %+v", format, m)
		}
	}
}

func TestAnElectedReplicaHoldsEveryObject(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	s.Patch(join(s, "alone"), fmt.Sprintf(`{"metadata":{"annotations":{%q:"true",%q:"true"}}}`, v1alpha1.AnnotationElected,
		v1alpha1.AnnotationLeaving))
	s.Create(configMap(s, "c"))
	s.StartRing(leased)

	u.await("status "+s.Name, 0, "alone Elected", "alone was elected while there was no Ring",
		"1 stamped, 0 with no live holder")
	u.run("explain", "cm/c", "-n", s.Name).want(0, "Holder: alone (Elected)")
}

func TestAMisspeltResourceGetsItsSpelling(t *testing.T) {
	t.Parallel()
	for _, spelling := range []string{"Deployment", "deploy"} {
		const hint = `did you mean group "apps", resource "deployments"?`
		s, u := cluster.NewScope(t), admin(t)
		spec := "resources: [{group: apps, resource: " + spelling + "}]"
		u.run("plan", "-f", ringFile(t, s, spec)).want(1, hint)

		s.CreateRing(spec)
		if conditions := fmt.Sprint(s.AwaitCondition(v1alpha1.ConditionReady,
			v1alpha1.ReasonResourceNotFound).Status.Conditions); !strings.Contains(conditions, hint) {
			t.Errorf("the Ring's conditions lack the right spelling: %s", conditions)
		}
		u.run("status", s.Name).want(0, "Ready False", hint)
		s.Create(testbed.Deployment(s.Meta("web")))
		u.run("explain", "deploy/web", "-n", s.Name).
			want(3, "Ring "+s.Name+": not in scope: its entry for deployments.apps is invalid", hint)
	}
}

func TestStatusShowsTheLatestEvents(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	s.StartRing(leased)
	for i := range 11 {
		lease := &coordinationv1.Lease{ObjectMeta: s.Meta(fmt.Sprint("m", i), v1alpha1.LabelRing, s.Name)}
		lease.Spec = coordinationv1.LeaseSpec{HolderIdentity: &lease.Name, LeaseDurationSeconds: new(int32(1))}
		s.Create(lease)
		s.AwaitRingEvent(v1alpha1.EventMemberFenced, lease.Name)
	}
	u.run("status", s.Name).want(0, "TIME EVENT MESSAGE", "MemberFenced Fenced m10: its Lease was not renewed in time")
	events := decode[status.Report](u.run("status", s.Name, "-o", "json").want(0)).Rings[0].Events
	if len(events) != 10 || !strings.Contains(events[0].Message, "m1:") {
		t.Errorf("got %+v, want the fences of m1 to m10", events)
	}
}

func TestStatusShowsHowEachMembersReconcilesGo(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	s.StartRing(leased)
	report := `{"finished":39,"failed":24,"queued":7,
		"oldest":{"object":"ConfigMap/a/\u001b","since":"2020-01-02T12:00:00Z"}}`
	s.Patch(join(s, "slow"), fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, v1alpha1.AnnotationActivity, report))
	u.await("status "+s.Name, 0, "slow 39 24 7 - ConfigMap/a/", " since 2020-01-0")
	u.await("check --wait=0 "+s.Name, 0, "Most reconciles failed in the last minute: 24 of 39 on slow")
}
