package plugin_test

import (
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

func TestThePluginShowsShardsThatAreDownAndMovesThatWait(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	label := "shard.example/" + s.Name
	s.Create(&coordinationv1.Lease{ObjectMeta: s.Meta("leader", label, "a"), Spec: coordinationv1.LeaseSpec{
		HolderIdentity: new("host"), RenewTime: new(metav1.NowMicro()), LeaseDurationSeconds: new(int32(3600)),
	}})
	spec := func(names string) string {
		return `resources: [{resource: configmaps, busyExpression: "has(object.metadata.labels.busy)"}]
members: {type: Named, label: shard.example/$SCOPE, liveness: {namespace: $SCOPE}, names: ` + names + `}`
	}
	s.StartRing(spec("[a]"))
	busy, idle := configMap(s, "busy", "busy", "yes"), configMap(s, "idle")
	s.Create(idle)
	s.AwaitLabel(idle, label, "a")
	busy.Labels[label] = "a"
	s.Create(busy)
	u.await("explain cm/idle -n "+s.Name, 0, "Holder: a (Live)")
	u.await("check "+s.Name, 0, "1 member with a live Lease")

	u.run("plan", "-f", ringFile(t, s, spec("[b]"))).
		want(0, "For 1 object, such as ConfigMap/busy in "+s.Name+", busyExpression is true")
	s.Create(&coordinationv1.Lease{ObjectMeta: s.Meta("stopped", label, "a")})
	u.await("explain cm/idle -n "+s.Name, 0, "Holder: a (Live)", "it does not renew stopped")

	s.EditRing(spec("[b]"))
	s.AwaitCondition(v1alpha1.ConditionBackfilled, v1alpha1.ReasonWaitingForDrain)
	u.await("explain cm/busy -n "+s.Name, 0, "It belongs on shard b, and stays where it is while its busyExpression holds",
		"at most 15m0s")
	u.await("explain cm/idle -n "+s.Name, 2, "Holder: b (Gone)", "Start the shard")
	u.await("check "+s.Name, 1, "ShardDown", "Start the shard", "busy is busy on shard a", "members.moveTimeout")
}

func TestStatusOfAPoolWhoseShardIsDown(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	s.StartRing(byTenant +
		`members: {type: Named, label: shard.example/$SCOPE, liveness: {namespace: $SCOPE}, names: [a, b]}
placement: {pools: [{name: big, keys: [acme], names: [b]}]}`)
	s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonShardDown)

	got := u.run("status", s.Name).
		want(0, "Placement, with the members balanced by partitions:", "big none: it waits 1 (360) acme")
	if strings.Contains(got.stdout, "not replaced") {
		t.Errorf("status expects a listed shard to be replaced:\n%s", got.stdout)
	}
}

func TestThePluginShowsAShardWithADeadController(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	label := "shard.example/" + s.Name
	s.Create(
		&coordinationv1.Lease{ObjectMeta: s.Meta("dead", label, "a", v1alpha1.LabelComponent, "secrets")},
		&coordinationv1.Lease{
			ObjectMeta: s.Meta("live", label, "a", v1alpha1.LabelComponent, "configs"), Spec: coordinationv1.LeaseSpec{
				HolderIdentity: new("host"), RenewTime: new(metav1.NowMicro()), LeaseDurationSeconds: new(int32(3600)),
			},
		})
	s.StartRing(`resources: [{resource: configmaps, controller: configs}, {resource: secrets, controller: secrets}]
members: {type: Named, label: shard.example/$SCOPE, liveness: {namespace: $SCOPE}, names: [a]}`)
	served, unserved := configMap(s, "served"), &corev1.Secret{ObjectMeta: s.Meta("unserved")}
	s.Create(served, unserved)
	s.AwaitLabel(served, label, "a")
	s.AwaitLabel(unserved, label, "a")

	const fault = "it does not renew dead"
	u.await("status "+s.Name, 0, "a Down", fault)
	u.await("check "+s.Name, 1, "ShardDown", fault, "the controller of it that has stopped")
	u.await("explain secret/unserved -n "+s.Name, 2, "Holder: a (Down)", fault)
	u.await("explain cm/served -n "+s.Name, 0, "Holder: a (Down)", fault)
}
