//go:build linux

package isolation

import (
	"errors"
	"fmt"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

func TestAReconcileThatHangsLosesTheOthersOfItsHolder(t *testing.T) {
	s := start(t, setup{args: []string{"--workers=1"}})
	began, hung := time.Now(), s.newTask("hung", "", "1h")
	s.await(time.Minute, func() error {
		out, _ := s.signet("status", s.Name)
		return testbed.Contains(out, "/hung since")
	})
	s.serveAll(longest)
	t.Logf("the others were served after %s, against %s promised", time.Since(began).Round(time.Second), promised)
	s.awaitSays(time.Minute, v1alpha1.ConditionAssigned, v1alpha1.ReasonMemberNotServing,
		"because of Task "+s.Name+"/hung")
	s.mustSay(false, "check "+s.Name, "/hung", "kubectl signet quarantine TYPE/NAME cancels it")
	explained, _ := s.signet("explain", "task/hung")
	testbed.Must(t, testbed.Contains(explained, "Its reconcile keeps the other work of its holder"))
	for pod := range replicas {
		if share := s.shareOf(pod); share.Has(s.partitionOf(hung)) {
			testbed.Equal(t, "the partitions that its holder keeps", share.Len(), 1)
		}
	}
	testbed.Equal(t, "reconciles aborted", s.logged("aborted:"), 0)
}

func TestABlockedChildIsNamedAndKeepsItsShare(t *testing.T) {
	testbed.Long(t)
	s := start(t, setup{launched: true, args: []string{"--workers=1"}})
	epoch := s.Ring().Status.Epoch
	s.newTask("hung", "", "1h")
	s.await(time.Minute, func() error {
		out, _ := s.signet("status", s.Name)
		return testbed.Contains(out, "one since")
	})
	s.edit(s.tasks...)
	s.awaitSays(longest, v1alpha1.ConditionAssigned, "No worker of the child's controller task has been free")
	testbed.Equal(t, "the epoch", s.Ring().Status.Epoch, epoch)
	testbed.Equal(t, "reconciles aborted", s.logged("aborted:"), 0)
}

// With the library, the other members have no work of their own by which to show that they would do better.
func TestAMemberOnWhichEverythingFailsLosesItsShareForAWhile(t *testing.T) {
	for name, how := range map[string]setup{
		"the library": {}, "by work": {spec: "placement: {balanceBy: Work, interval: 5s}"}, "the launcher": {launched: true},
	} {
		t.Run(name, func(t *testing.T) {
			if name != "the library" {
				testbed.Long(t)
			}
			s := start(t, how)
			before := s.shareOf(0)
			s.setBroken(0, true)
			began := time.Now()
			s.edit(s.tasks...)
			s.await(longest, func() error {
				if name != "the library" {
					s.edit(s.tasks...)
				}
				share := s.shareOf(0)
				if time.Since(began) > 10*time.Second && share.Len() > before.Len() {
					t.Fatalf("its share has grown from %d to %d partitions", before.Len(), share.Len())
				} else if time.Since(began) <= 10*time.Second {
					before = share
				}
				if !share.IsEmpty() {
					return errors.New("it has its share")
				}
				return nil
			})
			t.Logf("its share moved after %s, against %s promised", time.Since(began).Round(time.Second), promised)
			s.awaitServed(time.Minute, s.tasks...)
			s.mustSay(false, "check "+s.Name, "Nearly all of its reconciles fail, while other members succeed")
			if testing.Short() {
				return
			}
			s.setBroken(0, false)
			s.await(longest, func() error {
				if s.shareOf(0).IsEmpty() {
					return errors.New("it has no share")
				}
				return nil
			})
			s.serveAll(time.Minute)
			s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonAllAssigned)
		})
	}
}

// Each of these lasts until the server has had the time to act on it, which the age of the Leases' reports shows.
func TestNothingMovesForWhatIsNotAMembersFault(t *testing.T) {
	for name, cause := range map[string]func(*scope){
		"a backend that all members lose": func(s *scope) {
			for pod := range replicas {
				s.setBroken(pod, true)
			}
			s.edit(s.tasks...)
			s.awaitSays(time.Minute, v1alpha1.ConditionAssigned, v1alpha1.ReasonFailingReconciles)
			s.awaitAge(promised - 20*time.Second)
			for pod := range replicas {
				s.setBroken(pod, false)
			}
			s.awaitSays(time.Minute, v1alpha1.ConditionAssigned, v1alpha1.ReasonAllAssigned)
			// Their own back-off is shorter than this, but not with the failures that the members have added.
			s.awaitServed(2*time.Minute, s.tasks...)
		},
		"bad objects and a long reconcile": func(s *scope) {
			share := s.shareOf(0)
			for i, bad := 0, 0; bad < 8; i++ {
				if key := fmt.Sprint("bad-", i); share.Has(v1alpha1.PartitionOf(key, 360)) {
					s.newTaskWithKey(key, key, "fail", "")
					bad++
				}
			}
			s.newTask("long", "", "20m")
			s.awaitAge(promised - 20*time.Second)
			s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonAllAssigned)
		},
	} {
		t.Run(name, func(t *testing.T) {
			testbed.Long(t)
			s := start(t, setup{})
			epoch := s.Ring().Status.Epoch
			cause(s)
			testbed.Equal(t, "some reconciles failed", s.logged("Reconciler error") > 0, true)
			testbed.Equal(t, "the epoch", s.Ring().Status.Epoch, epoch)
			testbed.Equal(t, "the quarantine", s.condition(v1alpha1.ConditionQuarantined), "")
		})
	}
}

// awaitAge waits until each member has renewed its Lease that long after now.
func (s *scope) awaitAge(age time.Duration) {
	s.t.Helper()
	until := time.Now().Add(age)
	s.await(longest, func() error {
		var leases coordinationv1.LeaseList
		testbed.Must(s.t, s.Client.List(s.t.Context(), &leases, client.InNamespace(s.Name)))
		for _, lease := range leases.Items {
			if lease.Spec.RenewTime.Time.Before(until) {
				return errors.New(lease.Name + " has not renewed late enough")
			}
		}
		return nil
	})
}
