//go:build linux

package isolation

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

func TestQuarantineByHand(t *testing.T) {
	for name, how := range map[string]setup{"the library": {}, "the launcher": {launched: true}} {
		t.Run(name, func(t *testing.T) {
			s := start(t, how)
			held, neighbour := s.newTaskWithKey("held", "a", "repeat", "50ms"), s.newTaskWithKey("neighbour", "a", "", "")
			s.awaitServed(time.Minute, held)
			s.mustSay(true, "quarantine task/held", "is in quarantine")
			s.awaitSays(time.Minute, v1alpha1.ConditionQuarantined, "Requested", "/held is held by hand")
			s.mustSay(true, "check "+s.Name, "/held is held by hand")

			// It can be edited, and moves with its key.
			s.edit(held, neighbour)
			s.awaitServed(time.Minute, neighbour)
			s.Patch(held, `{"metadata":{"labels":{"key":"b"}}}`)
			s.AwaitLabel(held, v1alpha1.PartitionLabel(s.Name), fmt.Sprint(s.partitionOf(held)))
			s.serveAll(time.Minute)
			testbed.Equal(t, "reconciled in quarantine", s.isServed(held), false)
			testbed.Equal(t, "deletions seen", s.logged("gone:"), 0)

			s.mustSay(true, "release task/held", "is released")
			s.awaitServed(time.Minute, held)
			s.awaitNoQuarantine()
			s.mustSay(true, "release task/held", "was not in quarantine")

			s.Patch(held, `{"metadata":{"finalizers":["fragile.example.com/finish"]}}`)
			s.mustSay(true, "quarantine task held", "is in quarantine")
			testbed.Must(t, s.Client.Delete(t.Context(), held))
			s.AwaitGone(held)
			s.awaitNoQuarantine()
		})
	}
}

func TestACopyIsNotInQuarantineAndTheLabelGoesWithTheRing(t *testing.T) {
	s := start(t, setup{})
	held := s.tasks[0]
	s.mustSay(true, "quarantine task/"+held.GetName(), "is in quarantine")
	s.AwaitLabel(held, s.label(), v1alpha1.ReasonRequested)
	copied := held.DeepCopy()
	copied.SetName("copy")
	copied.SetResourceVersion("")
	s.Create(copied)
	s.awaitServed(time.Minute, copied)

	testbed.Must(t, s.Client.Delete(t.Context(), s.Ring()))
	s.AwaitLabel(held, s.label(), "")
}

func TestTheServersOwnLabelDoesNotOutlastItsQuarantine(t *testing.T) {
	s := start(t, setup{})
	s.Patch(s.tasks[0], fmt.Sprintf(`{"metadata":{"labels":{%q:%q}}}`, s.label(), v1alpha1.ReasonCrashes))
	s.AwaitLabel(s.tasks[0], s.label(), "")
	s.serveAll(time.Minute)
	s.awaitNoQuarantine()
}

// spoiling is held while a Task may be undecodable, because a member that lists all Tasks sees other tests' too.
var spoiling sync.Mutex

func (s *scope) maySpoil() {
	spoiling.Lock()
	s.t.Cleanup(func() {
		defer spoiling.Unlock()
		testbed.Must(s.t, client.IgnoreNotFound(s.Client.Delete(context.Background(), s.task("spoiled", "", "", ""))))
	})
}

func TestOnlyAnObjectThatCannotBeDecodedWaits(t *testing.T) {
	s := start(t, setup{})
	s.maySpoil()
	spoiled, neighbour := s.newTaskWithKey("spoiled", "a", "", ""), s.newTaskWithKey("neighbour", "a", "", "")
	s.awaitServed(time.Minute, spoiled)
	s.tasks = append(s.tasks, neighbour)
	s.Patch(spoiled, `{"spec":{"takes":"a fortnight"}}`)
	s.awaitSays(time.Minute, v1alpha1.ConditionQuarantined, "Undecodable", "/spoiled cannot be decoded")
	s.serveAll(time.Minute)
	s.mustSay(false, "check "+s.Name, "/spoiled cannot be decoded")
	testbed.Equal(t, "the log gives the cause", s.logged("a fortnight") > 0, true)
	s.mustSay(true, "release task/spoiled", "it waits until it is mended")

	// Each next holder lists it too.
	for _, old := range s.pods[:replicas] {
		s.addPod(setup{})
		testbed.Must(t, old.Stop())
	}
	s.serveAll(time.Minute)
	s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonAllAssigned)

	// A list would lack it, so a reconcile that needs all Tasks fails, and says why.
	lister := s.newTask("lister", "list", "")
	s.await(time.Minute, func() error {
		if s.logged(`Reconciler error`) == 0 {
			return fmt.Errorf("no reconcile has failed")
		}
		return nil
	})
	testbed.Equal(t, "reconciled on part of the truth", s.isServed(lister), false)

	s.Patch(spoiled, `{"spec":{"takes":"1ms"}}`)
	s.awaitServed(time.Minute, spoiled, lister)
	s.awaitNoQuarantine()
	testbed.Equal(t, "deletions seen", s.logged("gone:"), 0)

	s.Patch(spoiled, `{"spec":{"takes":"another fortnight"}}`)
	s.awaitSays(time.Minute, v1alpha1.ConditionQuarantined, "/spoiled cannot be decoded")
	testbed.Must(t, s.Client.Delete(t.Context(), spoiled))
	s.await(time.Minute, func() error { return testbed.Contains(fmt.Sprint(s.logged("gone: spoiled")), "1") })
	s.awaitNoQuarantine()
}

func TestAChildThatCannotDecodeAnObjectIsReported(t *testing.T) {
	s := start(t, setup{launched: true})
	s.maySpoil()
	epoch := s.Ring().Status.Epoch
	spoiled, neighbour := s.newTaskWithKey("spoiled", "a", "", ""), s.newTaskWithKey("neighbour", "a", "", "")
	s.awaitServed(time.Minute, spoiled, neighbour)
	s.Patch(spoiled, `{"spec":{"takes":"a fortnight"}}`)
	s.awaitSays(longest, v1alpha1.ConditionAssigned, "The child keeps listing tasks.fragile.example.com anew")
	s.mustSay(false, "check "+s.Name, "cannot decode one", "kubectl signet quarantine")
	testbed.Equal(t, "the epoch", s.Ring().Status.Epoch, epoch)
	if testing.Short() {
		return
	}
	s.mustSay(true, "quarantine task/spoiled --timeout=3m", "is in quarantine")
	s.tasks = append(s.tasks, neighbour)
	s.serveAll(longest)
	s.awaitSays(time.Minute, v1alpha1.ConditionAssigned, v1alpha1.ReasonAllAssigned)
}

func TestWrongInputChangesNoQuarantine(t *testing.T) {
	s := start(t, setup{})
	s.mustSay(false, "release --partition=9999 --ring="+s.Name, "from 0 to 1023")
	s.mustSay(false, "quarantine task/harmless-0 --timeout=-1s", "must not be negative")
	s.mustSay(true, "release task/harmless-0", "was not in quarantine")
}
