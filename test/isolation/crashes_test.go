//go:build linux

package isolation

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

func (s *scope) awaitQuarantine(task *unstructured.Unstructured) {
	s.t.Helper()
	s.awaitSays(longest, v1alpha1.ConditionQuarantined, "Task "+s.Name+"/"+task.GetName()+" crashes its holders")
	s.AwaitLabel(task, s.label(), v1alpha1.ReasonCrashes)
}

func (s *scope) checkCrashes(least, most int) {
	s.t.Helper()
	s.t.Logf("%d crashes", s.crashes())
	if n := s.crashes(); n < least || n > most {
		s.t.Errorf("want %d to %d", least, most)
	}
}

// Other tenants' objects are in hand at each crash, and in the same partition too.
func TestAnObjectThatCrashesItsHolderIsNamed(t *testing.T) {
	for does, crashes := range map[string]int{"panic": 2, "exit": 2, "fill memory": 3} {
		t.Run(does, func(t *testing.T) {
			s := start(t, setup{outOfMemory: true})
			for i := range 3 {
				s.tasks = append(s.tasks, s.newTaskWithKey(fmt.Sprint("busy-", i), "shared", "repeat", "300ms"))
			}
			s.awaitServed(time.Minute, s.tasks...)
			poison := s.newTaskWithKey("poison", "shared", does, "100ms")
			s.awaitQuarantine(poison)
			s.AwaitMembers(replicas)
			s.serveAll(time.Minute)
			s.checkCrashes(crashes, crashes)
			testbed.Equal(t, "in quarantine", s.Metric(server, "signet_ring_quarantined"), 1)
		})
	}
}

func TestWhatPeopleSeeOfAQuarantine(t *testing.T) {
	s := start(t, setup{})
	s.awaitQuarantine(s.newTask("poison", "panic", ""))
	s.AwaitMembers(replicas)
	name := "Task " + s.Name + "/poison"
	s.mustSay(false, "check "+s.Name, name+" crashes its holders", "kubectl signet release")
	s.mustSay(false, "explain task/poison", "It is in quarantine (Crashes), and gets another try after an edit")
	s.mustSay(true, "status "+s.Name, "with exit code 2. It held partitions", "It last worked on "+name,
		"Quarantined "+name+" crashes its holders")
	s.await(time.Minute, func() error {
		return testbed.Contains(s.MustKubectl("", "events", "--for=task/poison"), "Quarantined")
	})
}

func TestWhatEndsAQuarantine(t *testing.T) {
	for name, end := range map[string]func(*scope, *unstructured.Unstructured){
		"an edit": func(s *scope, poison *unstructured.Unstructured) {
			s.Patch(poison, `{"spec":{"does":""}}`)
			s.awaitServed(time.Minute, poison)
			s.AwaitLabel(poison, s.label(), "")
		},
		"a new revision": func(s *scope, poison *unstructured.Unstructured) {
			for _, old := range s.pods[:replicas] {
				s.addPod(setup{revision: "2", args: []string{"--mended"}})
				testbed.Must(s.t, old.Stop())
			}
			s.awaitServed(time.Minute, poison)
		},
		"its deletion": func(s *scope, poison *unstructured.Unstructured) {
			// Nobody sees a deletion in a handover, so the partition's last holder must have begun work.
			s.awaitServed(time.Minute, s.newTaskWithKey("neighbour", poison.GetLabels()["key"], "", ""))
			testbed.Must(s.t, s.Client.Delete(s.t.Context(), poison))
			s.await(time.Minute, func() error { return testbed.Contains(fmt.Sprint(s.logged("gone: poison")), "1") })
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, setup{revision: "1"})
			poison := s.newTask("poison", "exit", "")
			s.awaitQuarantine(poison)
			s.AwaitMembers(replicas)
			s.AwaitLabel(poison, v1alpha1.DrainLabel(s.Name), v1alpha1.DrainReleased)
			end(s, poison)
			s.awaitNoQuarantine()
			s.checkCrashes(2, 2)
		})
	}
}

func TestAReleasedObjectGoesBackAfterOneCrashAndCanBeFinalized(t *testing.T) {
	s := start(t, setup{})
	poison := s.newTask("poison", "", "")
	s.Patch(poison, `{"metadata":{"finalizers":["fragile.example.com/finish"]},"spec":{"does":"exit"}}`)
	s.awaitQuarantine(poison)
	s.AwaitMembers(replicas)
	s.mustSay(true, "release task/poison", "is released")
	s.await(time.Minute, func() error { return testbed.Contains(fmt.Sprint(s.crashes()), "3") })
	s.awaitQuarantine(poison)
	s.AwaitMembers(replicas)
	testbed.Must(t, s.Client.Delete(t.Context(), poison))
	s.AwaitGone(poison)
	s.awaitNoQuarantine()
	s.checkCrashes(3, 3)
}

// An operator that keeps crashing may also be the webhook that every write of its objects needs.
func TestAQuarantineHoldsIfItsLabelIsRefused(t *testing.T) {
	s := start(t, setup{})
	s.MustKubectl(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [fragile.example.com], apiVersions: [v1], operations: [UPDATE], resources: [tasks]}]
  validations: [{expression: "!('%[2]s' in object.metadata.labels)"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}
`, s.Name, s.label()), "apply", "-f", "-")
	s.await(time.Minute, func() error {
		_, err := s.Kubectl(t.Context(), "", "label", "-n", s.Name, "task/harmless-0", s.label()+"=x", "--dry-run=server")
		return testbed.Contains(fmt.Sprint(err), "denied")
	})
	poison := s.newTask("poison", "exit", "")
	s.awaitSays(longest, v1alpha1.ConditionQuarantined, "/poison crashes its holders")
	s.AwaitMembers(replicas)
	s.serveAll(time.Minute)
	s.checkCrashes(2, 2)
	s.AwaitLabel(poison, s.label(), "")

	s.mustSay(true, "release task/poison", "is released")
	s.await(time.Minute, func() error { return testbed.Contains(fmt.Sprint(s.crashes()), "3") })
}

func TestAPartitionThatCrashesItsHoldersIsFound(t *testing.T) {
	for name, how := range map[string]setup{"no report": {unreported: true}, "the launcher": {launched: true}} {
		t.Run(name, func(t *testing.T) {
			testbed.Long(t)
			s := start(t, how)
			began, poison := time.Now(), s.newTask("poison", "exit", "")
			partition := s.partitionOf(poison)
			s.awaitSays(longest, v1alpha1.ConditionQuarantined, fmt.Sprintf("partition %d crashes its holders", partition))
			t.Logf("found after %s", time.Since(began).Round(time.Second))
			s.serveAll(longest)
			s.checkCrashes(5, 10)
			s.mustSay(false, "explain task/poison", fmt.Sprintf("Partition %d is in quarantine", partition))

			crashes := s.crashes()
			s.Patch(poison, `{"spec":{"does":""}}`)
			s.awaitServed(longest, poison)
			s.awaitNoQuarantine()
			s.checkCrashes(crashes, crashes)
		})
	}
}
