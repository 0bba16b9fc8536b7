//go:build linux

package launcher

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance/load"
	"github.com/signet-k8s/signet/internal/ring/ringstatus"
	"github.com/signet-k8s/signet/test/testbed"
)

func TestAHandoverWaitsUntilTheChildIsIdleAndGone(t *testing.T) {
	s := startRing(t)
	s.tell("a", "fork")
	s.tell("a", "daemonize")
	a := s.start("a", "--lease-duration=8s")
	s.settle(a)
	first := []string{a.await("pid", 1), a.await("member", 1), a.await("daemon", 1)}

	finish, exit := s.tell("a", "busy"), s.tell("a", "linger")
	b := s.start("b")
	a.awaitLog("Waiting until the child is idle")
	a.await("seen-busy", len(a.events("seen-busy"))+3)
	testbed.Equal(t, "signals to a busy child", len(a.events("signal")), 0)
	testbed.Eventually(t, func() error { return b.probe("/readyz") })
	testbed.Eventually(t, func() error {
		assigned := ringstatus.Current(s.Ring(), v1alpha1.ConditionAssigned)
		return testbed.Contains(assigned.Message, "All 12 partitions have a holder", "6 are being handed over")
	})

	finish()
	testbed.Equal(t, "the signal", a.await("signal", 1), "terminated")
	s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonHandingOver)
	testbed.Equal(t, "what a holds while its child lingers", a.awaitRenewal().Annotations[v1alpha1.AnnotationHeld], "0-11")
	testbed.Equal(t, "b's children while it has no partitions", len(b.events("pid")), 0)

	exit()
	s.settle(a, b)
	for _, pid := range first {
		testbed.Equal(t, "the state of a process of the first child", status(pid, "State"), "")
	}
	testbed.Equal(t, "a's starts", len(a.events("start")), 2)
	testbed.Equal(t, "b's starts", len(b.events("start")), 1)
}

func TestAChildThatStaysBusyAndIgnoresSIGTERMIsKilled(t *testing.T) {
	s := startRing(t)
	s.tell("a", "busy")
	s.tell("a", "linger")
	a := s.start("a", "--idle-timeout=300ms", "--stop-timeout=300ms")
	s.settle(a)
	s.settle(a, s.start("b"))
	testbed.Must(t, testbed.Contains(a.Log(), "not seen idle in time", "Killing the child"))
	if strings.Contains(a.Log(), "The child failed") {
		t.Error("a child that was told to stop counts as failed")
	}
}

func TestADeletedRingKeepsItsLabelsUntilTheChildHasEnded(t *testing.T) {
	s := startRing(t)
	obj := &corev1.ConfigMap{ObjectMeta: s.Meta("a", "key", "a")}
	s.Create(obj)
	finish := s.tell("a", "busy")
	a := s.start("a", "--lease-duration=4s")
	s.settle(a)
	ring := s.Ring()
	testbed.Must(t, s.Client.Delete(t.Context(), ring))
	s.AwaitCondition(v1alpha1.ConditionReady, v1alpha1.ReasonDeleting)
	for range 3 {
		a.awaitRenewal()
	}
	testbed.Must(t, s.Client.Get(t.Context(), client.ObjectKeyFromObject(obj), obj))
	testbed.Equal(t, "whether the object has its partition", obj.Labels[v1alpha1.PartitionLabel(s.Name)] != "", true)
	testbed.Equal(t, "signals to a busy child", len(a.events("signal")), 0)
	finish()
	s.AwaitGone(ring)
	testbed.Equal(t, "whether the child runs", alive(a.await("pid", 1)), false)
}

func TestNoChildOutlastsItsRing(t *testing.T) {
	s := startRing(t)
	s.tell("a", "busy")
	a := s.start("a", "--lease-duration=8s")
	s.settle(a)
	ring := s.Ring()
	testbed.Must(t, s.Client.Delete(t.Context(), ring))
	a.await("seen-busy", len(a.events("seen-busy"))+3)
	s.Patch(ring, `{"metadata":{"finalizers":null}}`)
	s.AwaitGone(ring)
	awaitDead(t, a.await("pid", 1))
	testbed.Must(t, testbed.Contains(a.Log(), `"ringGone":true`))
}

func TestJoinsWhileTheChildIsBusyMakeOneRestart(t *testing.T) {
	s := startRing(t)
	a := s.start("a")
	s.settle(a)
	finish := s.tell("a", "busy")
	replicas := []replica{a}
	for i, name := range []string{"b", "c", "d"} {
		replicas = append(replicas, s.start(name))
		testbed.Eventually(t, func() error {
			if share, err := v1alpha1.ParsePartitionSet(a.row().Partitions); err != nil || share.Len() != partitions/(i+2) {
				return fmt.Errorf("a's share is %q", share)
			}
			return nil
		})
	}
	finish()
	s.settle(replicas...)
	testbed.Equal(t, "a's starts", len(a.events("start")), 2)
}

func keyIn(partition int) string {
	for i := 0; ; i++ {
		if key := strconv.Itoa(i); v1alpha1.PartitionOf(key, partitions) == partition {
			return key
		}
	}
}

func TestDrainsAreAnsweredAfterOneRestart(t *testing.T) {
	s := startRing(t)
	partition, drain := v1alpha1.PartitionLabel(s.Name), v1alpha1.DrainLabel(s.Name)
	var objects []*corev1.ConfigMap
	for i := range 10 {
		objects = append(objects, &corev1.ConfigMap{ObjectMeta: s.Meta(strconv.Itoa(i), "key", keyIn(i))})
		s.Create(objects[i])
	}
	a := s.start("a", "--lease-duration=8s")
	s.settle(a)

	exit := s.tell("a", "linger")
	for _, obj := range objects {
		s.Patch(obj, fmt.Sprintf(`{"metadata":{"labels":{"key":%q}}}`, keyIn(11)))
	}
	a.await("signal", 1)
	for _, obj := range objects {
		s.AwaitLabel(obj, drain, v1alpha1.DrainRequested)
	}
	a.awaitRenewal()
	for _, obj := range objects {
		s.Await(obj, func() error { return nil })
		testbed.Equal(t, "the drain while the child lingers", obj.Labels[drain], v1alpha1.DrainRequested)
	}

	exit()
	for _, obj := range objects {
		s.AwaitLabel(obj, partition, "11")
	}
	s.settle(a)
	testbed.Equal(t, "a's starts", len(a.events("start")), 2)
}

func TestAPinnedPartitionGoesToTheChildOfItsPool(t *testing.T) {
	t.Parallel()
	s := newScope(t)
	s.StartRing(ringSpec + "placement: {pools: [{name: big, keys: [tenant], whenEmpty: Wait}]}\n")
	a := s.start("a")
	a.await("start", 1)
	big := s.start("big", "--pool=big", "--weight=3", "--revision=r1")
	testbed.Must(t, testbed.Contains(big.await("start", 1), "partition in (12),"))
	testbed.Equal(t, "the weight", big.lease().Annotations[v1alpha1.AnnotationWeight], "3")
	testbed.Equal(t, "the revision", big.lease().Annotations[v1alpha1.AnnotationRevision], "r1")

	testbed.Must(t, big.Stop())
	testbed.Eventually(t, func() error {
		if row := big.row(); row.Name != "" {
			return errors.New(row.Name + " is still in the table")
		}
		return a.serves()
	})
	testbed.Equal(t, "the starts of a child whose share never changed", len(a.events("start")), 1)
}

func TestLoadComesFromTheChildsMetrics(t *testing.T) {
	testbed.Long(t)
	s := startRing(t)
	a := s.start("a", "--lease-duration=8s")
	s.settle(a)
	lease := a.lease()
	s.Await(lease, func() error {
		report, err := load.Parse(lease.Annotations[v1alpha1.AnnotationLoad])
		if err != nil {
			return err
		}
		if busy := report.Total().Busy; report.RestCount != partitions || busy < load.Worker*4/10 ||
			busy > load.Worker*6/10 || report.Demand < 0.2 || report.Demand > 0.3 {
			return fmt.Errorf("the report is %+v, want half a worker of two", report)
		}
		return nil
	})
}

func TestSignalsAndTheExitCodePassThrough(t *testing.T) {
	s := startRing(t)
	s.tell("a", "fail-to-stop")
	a := s.start("a")
	s.settle(a)
	a.Signal(syscall.SIGHUP)
	testbed.Equal(t, "the first signal", a.await("signal", 1), "hangup")

	lease := a.lease()
	s.tell("a", "busy")
	exit := s.tell("a", "linger")
	a.Signal(syscall.SIGTERM)
	a.awaitLog("Waiting until the child is idle")
	a.Signal(syscall.SIGINT)
	testbed.Equal(t, "the signal that does not wait", a.await("signal", 2), "interrupt")
	s.Await(lease, func() error { return testbed.Contains(lease.Annotations[v1alpha1.AnnotationLeaving], "true") })
	if lease.Spec.HolderIdentity == nil || lease.Annotations[v1alpha1.AnnotationHeld] != "0-11" {
		t.Errorf("the Lease was given up while the child ran: %+v", lease)
	}

	exit()
	testbed.Equal(t, "the exit code", exitCode(a.Wait()), 7)
	s.settle(s.start("b")) // a's Lease would last longer than this waits.
}
