package sharding

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/test/testbed"
)

// stepper is a replica with one worker, whose reconciles end only when the test takes them.
type stepper struct {
	*replica
	events *journal
	begun  journal
	steps  chan string
}

func (s scope) startStepper(name string, priorityQueue bool) *stepper {
	st := &stepper{
		replica: s.newReplica(name, cluster.Config, ctrl.Options{}), events: &journal{}, steps: make(chan string),
	}
	s.join(st.replica, shard.Options{Cache: s.ownNamespace(), LeaseDuration: 20 * time.Second})
	// A handler runs straight after its predicate, so one event's predicate shows that the earlier ones are queued.
	note := predicate.Funcs{
		CreateFunc: func(e event.CreateEvent) bool { st.events.add(fmt.Sprintf("%T", e.Object)); return true },
		UpdateFunc: func(e event.UpdateEvent) bool {
			st.events.add(fmt.Sprintf("edit %T", e.ObjectNew))
			return !strings.HasSuffix(e.ObjectNew.GetAnnotations()["edit"], marker)
		},
	}
	testbed.Must(s.t, ctrl.NewControllerManagedBy(st.Member).For(&corev1.ConfigMap{}).Owns(&corev1.Secret{}).
		WithEventFilter(note).
		WithOptions(controller.Options{MaxConcurrentReconciles: 1, UsePriorityQueue: &priorityQueue}).
		Complete(shard.Guard(st.Member, &corev1.ConfigMap{},
			reconcile.Func(func(_ context.Context, req ctrl.Request) (ctrl.Result, error) {
				st.begun.add("")
				select {
				case st.steps <- req.Name:
				case <-s.t.Context().Done():
				}
				return ctrl.Result{}, nil
			}))))
	s.run(st.replica)
	return st
}

// marker ends a change that is never queued, because nothing could tell when it has been.
const marker = "-marker"

// edit changes an object twice, and waits until the first change is in the stepper's queue.
func (st *stepper) edit(s scope, obj client.Object) {
	s.t.Helper()
	entry := fmt.Sprintf("edit %T", obj)
	seen := st.events.count(entry)
	for _, suffix := range []string{"", marker} {
		s.Patch(obj, fmt.Sprintf(`{"metadata":{"annotations":{"edit":"%d%s"}}}`, seen, suffix))
	}
	st.events.await(s.t, entry, seen+2)
}

func (st *stepper) take(n int) (names []string) {
	for range n {
		names = append(names, <-st.steps)
	}
	return names
}

func TestEditsOvertakeGainedObjects(t *testing.T) {
	t.Parallel()
	for priorityQueue, want := range map[bool][]string{
		true:  {"3", "1", "5", "11", "10", "9", "8", "7", "6", "4", "2", "0"},
		false: {"3", "11", "10", "9", "8", "7", "6", "5", "4", "2", "1", "0"},
	} {
		t.Run(fmt.Sprint("priority queue ", priorityQueue), func(t *testing.T) {
			s := startRing(t)
			roots := s.fill()
			// In a plain queue, the place of a gained dependent's owner depends on which informer's handler runs first.
			dependent := sync.OnceValue(func() client.Object { return s.dependentOf(roots[5]) })
			if priorityQueue {
				dependent()
			}
			s.Patch(roots[3], `{"data":{"changed":"last"}}`)
			st := s.startStepper("a", priorityQueue)
			st.begun.await(t, "", 1)
			st.events.await(t, "*v1.ConfigMap", partitions)
			st.edit(s, roots[1])
			st.edit(s, dependent())
			got := st.take(partitions)
			if got[0] == "5" { // The idle worker took the gained dependent's owner before any root was queued.
				want = slices.Concat([]string{"5", "1", "5", "3"}, want[3:partitions-1])
			}
			if !slices.Equal(got, want) {
				t.Errorf("the order is %v, want %v", got, want)
			}
		})
	}
}

func TestGainedObjectsAreReconciledHoweverManyEditsArrive(t *testing.T) {
	s := startRing(t)
	roots := s.fill()
	st := s.startStepper("a", true)
	st.events.await(t, "*v1.ConfigMap", partitions)
	// Each edited object is edited again before its reconcile ends, so the queue always has an edit.
	edited, reconciled := roots[:2], map[string]bool{}
	for steps := 0; len(reconciled) < partitions; steps++ {
		if steps > 6*partitions {
			t.Fatalf("after %d reconciles, only these objects have had one: %v", steps, reconciled)
		}
		st.begun.await(t, "", steps+1)
		for _, obj := range edited {
			st.edit(s, obj)
		}
		reconciled[<-st.steps] = true
	}
}

func TestAnEditThatMissedItsHolderGoesBeforeAnEarlierGain(t *testing.T) {
	for _, when := range []string{"before the handover", "during it"} {
		t.Run(when, func(t *testing.T) {
			s := startRing(t)
			roots := s.fill()
			editIf := func(now string) {
				if now == when {
					s.Patch(roots[0], `{"data":{"edited":"and not reconciled"}}`)
				}
			}
			a, _, _, letGo := s.startHung("0", shard.Options{})
			st := s.startStepper("b", true)
			s.settle(a, st.replica)
			st.begun.await(t, "", 1)

			// a keeps partition 0 until its reconcile returns, and reconciles nothing more once it is told to stop.
			editIf("before the handover")
			a.cancel()
			testbed.Eventually(t, func() error { return testbed.Contains(st.Partitions().String(), "1-11") })
			editIf("during it")
			letGo()
			st.events.await(t, "*v1.ConfigMap", partitions)
			st.edit(s, roots[6])
			// 7 to 10 wait from the first gain. 1 to 5 are the newest of the second, so they might have edits too.
			if got, want := st.take(8), []string{"11", "5", "4", "3", "2", "1", "0", "6"}; !slices.Equal(got, want) {
				t.Errorf("the order begins with %v, want %v", got, want)
			}
		})
	}
}

func TestAnEditOfADependentJustBeforeAHandoverIsNotQueuedLast(t *testing.T) {
	s := startRing(t)
	roots := s.fill()
	dependent := s.dependentOf(roots[0])
	// This replica is as good as one that has been told to stop: it takes no notice of the edit.
	a := s.start("a", shard.Options{}, (&journal{}).record)
	s.settle(a)
	st := s.startStepper("b", true)
	s.settle(a, st.replica)
	st.take(partitions / 2)
	s.Patch(dependent, `{"stringData":{"edited":"last"}}`)

	testbed.Must(t, a.stop())
	st.events.await(t, "*v1.Secret", 1)
	st.edit(s, s.dependentOf(roots[6]))
	// The worker may have begun on another object by the time that the dependent is announced.
	if got := st.take(2); !slices.Contains(got, "0") {
		t.Errorf("the order begins with %v, want the dependent's owner among them", got)
	}
}

func TestTenantsTakeTurns(t *testing.T) {
	s := startRing(t)
	st := s.startStepper("a", true)
	s.settle(st.replica)
	create := func(name string, partition int) *corev1.ConfigMap {
		obj := &corev1.ConfigMap{ObjectMeta: s.Meta(name, "key", keyIn(partition))}
		s.Create(obj)
		return obj
	}
	create("running", 0)
	st.begun.await(t, "", 1)
	for i := range 8 {
		create(fmt.Sprint("heavy", i), 1)
	}
	st.edit(s, create("light", 2))

	testbed.Eventually(t, func() error {
		lease := &coordinationv1.Lease{}
		testbed.Must(t, s.Client.Get(t.Context(), client.ObjectKey{Namespace: s.Name, Name: st.LeaseName()}, lease))
		return testbed.Contains(lease.Annotations[v1alpha1.AnnotationActivity],
			`"queued":9`, `"object":"ConfigMap/`+s.Name+`/running"`)
	})
	testbed.Equal(t, "the order", fmt.Sprint(st.take(5)), "[running heavy0 light heavy1 heavy2]")
}
