package named_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

// lead runs client-go's leader election for one of a shard's controllers, until it is stopped. If it releases, it
// stops cleanly. Otherwise it leaves its Lease to run out, as a crash does.
func lead(t *testing.T, s *testbed.Scope, shard, controller string, releases bool) (stop func()) {
	t.Helper()
	clients, err := kubernetes.NewForConfig(cluster.Config)
	testbed.Must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	leading := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
			Lock: &resourcelock.LeaseLock{
				LeaseMeta: metav1.ObjectMeta{Namespace: s.Name, Name: controller}, Labels: map[string]string{shardLabel(s): shard},
				Client: clients.CoordinationV1(), LockConfig: resourcelock.ResourceLockConfig{Identity: "host_" + controller},
			},
			LeaseDuration: 4 * time.Second, RenewDeadline: 3 * time.Second, RetryPeriod: 250 * time.Millisecond,
			ReleaseOnCancel: releases,
			Callbacks: leaderelection.LeaderCallbacks{
				OnStartedLeading: func(context.Context) { close(leading) }, OnStoppedLeading: func() {},
			},
		})
	})
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	<-leading
	return stop
}

func livenessSpec(fields string) string {
	return busyResources + onTwoShards(fields)
}

// createOn creates objects of a kind until one lands on a shard.
func createOn(t *testing.T, s *testbed.Scope, kind, shard string) object {
	t.Helper()
	for i := range 100 {
		obj := create(t, newTestKind(t, s, kind, fmt.Sprint(shard, i)))
		if obj.GetLabels()[shardLabel(s)] == shard {
			return obj
		}
	}
	t.Fatalf("no %s landed on shard %s", kind, shard)
	return nil
}

func TestAShardThatIsDownIsReported(t *testing.T) {
	t.Parallel()
	s := cluster.NewScope(t)
	lead(t, s, "a", "a", true)
	r := startTestKindRing(t, s, livenessSpec(""))
	r.awaitMessage(t, v1alpha1.ConditionAssigned, v1alpha1.ReasonShardDown, "down: b (its objects wait for it)", s.Name,
		shardLabel(s))
	testbed.Equal(t, "members not serving", s.Metric(server, "signet_ring_members_not_serving"), 1)

	stopFirst, stopSecond := lead(t, s, "b", "b-first", true), lead(t, s, "b", "b-second", true)
	r.await(t, v1alpha1.ConditionAssigned, v1alpha1.ReasonAllAssigned)
	release := setStatus(t, createOn(t, s, "Release", "b"), `{"busy":true}`)
	stopFirst()
	r.awaitMessage(t, v1alpha1.ConditionLeasesValid, v1alpha1.ReasonNotRenewed, "b-first of shard b")
	r.await(t, v1alpha1.ConditionAssigned, v1alpha1.ReasonAllAssigned)

	// A shard that is no longer listed keeps what it is busy with for as long as it runs.
	r.setNames(t, "a")
	r.awaitWait(t, "is busy on shard b")
	stopSecond()
	r.awaitPlaces(t, family{release})
}

func TestTheObjectsOfADeadShardFailOverAndReturn(t *testing.T) {
	s := cluster.NewScope(t)
	lead(t, s, "a", "a", false)
	crash := lead(t, s, "b", "b", false)
	r := startTestKindRing(t, s, livenessSpec(", failoverAfter: 1s"))
	release := setStatus(t, createOn(t, s, "Release", "b"), `{"busy":true}`)

	crash()
	left := &coordinationv1.Lease{}
	testbed.Must(t, cluster.Client.Get(t.Context(), client.ObjectKey{Namespace: s.Name, Name: "b"}, left))
	s.AwaitLabel(release, shardLabel(s), "a")
	if after := time.Since(left.Spec.RenewTime.Time); after < 5*time.Second {
		t.Errorf("the object moved %s after the last renewal, before the Lease and failoverAfter had run out", after)
	}
	r.awaitMessage(t, v1alpha1.ConditionAssigned, v1alpha1.ReasonShardDown, "b (the other shards have its share)")
	s.AwaitRingEvent(v1alpha1.EventFailedOver, "shard b")

	// A new server sees the dead shard's Lease for the first time, and must not take that for a renewal.
	epoch := r.get(t).Status.Epoch
	restartServer(t)
	r.setNames(t, "b", "a")
	r.await(t, v1alpha1.ConditionAssigned, v1alpha1.ReasonShardDown)
	testbed.Equal(t, "the epoch after a restart", r.get(t).Status.Epoch, epoch)
	now := &coordinationv1.Lease{}
	testbed.Must(t, cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(left), now))
	testbed.Equal(t, "the holder of the dead shard's Lease", *now.Spec.HolderIdentity, "host_b")

	setStatus(t, release, `{"busy":false}`)
	lead(t, s, "b", "b", false)
	r.await(t, v1alpha1.ConditionAssigned, v1alpha1.ReasonAllAssigned)
	r.awaitShards(t, "a", "b")
	r.awaitPlaces(t, family{release})
}
