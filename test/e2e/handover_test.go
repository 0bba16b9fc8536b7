//go:build e2e

package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

// The targets for a node, in test/bench/README.md.
const (
	editTarget     = 500 * time.Millisecond
	movesTarget    = 1.05
	failoverTarget = 3 * time.Second
)

// earlyFailover is well below the time that the members' Lease has left at any moment.
const earlyFailover = 30 * time.Second

func TestHandovers(t *testing.T) {
	installWithHelm(t)
	f := startFleet(t, "test/e2e/testdata/members.yaml", 3, 3000)

	t.Run("scale", func(t *testing.T) {
		out, in := f.scale(t, 5), f.scale(t, 3)
		requireWithin(t, "an edit's wait at p99", max(out, in), editTarget)
	})
	t.Run("roll", func(t *testing.T) {
		f.rollOut(t, "kubectl -n fleet set env deployment/members VERSION=2")
	})
	t.Run("undo", func(t *testing.T) {
		run(t, "kubectl -n fleet set env deployment/members VERSION=3")
		f.awaitMembers(t, 3)
		f.awaitBacklog(t)
		f.rollOut(t, "kubectl -n fleet rollout undo deployment/members")
	})
	var killed []string
	t.Run("oom", func(t *testing.T) {
		victim, held := f.holderOfBusyObjects(t)
		killed = append(killed, victim)
		var dead container
		f.editDuring(t, func() {
			run(t, "kubectl get --raw /api/v1/namespaces/fleet/pods/%s:8080/proxy/leak", podOf(victim))
			dead = f.awaitEnd(t, victim)
			f.awaitReconciled(t, dead.last.At.Add(time.Nanosecond), held)
			f.awaitMembers(t, 3)
		})
		testbed.Equal(t, "the kubelet's reason", dead.ended.Reason, "OOMKilled")
		testbed.Must(t, testbed.Contains(dead.ended.Message, v1alpha1.TerminationLine(fleetName+"-")))

		var resumed time.Time
		for name, r := range f.awaitReconciled(t, dead.last.At.Add(time.Nanosecond), held) {
			if slices.Contains(held, name) && r.At.After(resumed) {
				resumed = r.At
			}
		}
		unserved := resumed.Sub(dead.last.At).Round(time.Millisecond)
		sinceReport := resumed.Sub(dead.reported).Round(time.Millisecond)
		t.Logf("work on the victim's %d busy objects went on %s after its last, and %s after the kubelet's report", len(held),
			unserved, sinceReport)
		if unserved > earlyFailover {
			t.Error("the Lease was waited out")
		}
		requireWithin(t, "the failover from the kubelet's report", sinceReport, failoverTarget)
	})
	awaitSuccess(t, "kubectl signet check")
	f.stop(killed...)
}

// scale returns the edits' wait at p99.
func (f *fleet) scale(t *testing.T, replicas int) time.Duration {
	t.Helper()
	return f.editDuring(t, func() {
		run(t, "kubectl -n fleet scale deployment/members --replicas=%d", replicas)
		f.awaitMembers(t, replicas)
	})
}

func (f *fleet) rollOut(t *testing.T, command string) {
	t.Helper()
	var p99 time.Duration
	moves := f.movesDuring(func() {
		p99 = f.editDuring(t, func() {
			run(t, "%s", command)
			f.awaitMembers(t, 3)
		})
	})
	t.Logf("%.2f moves per partition", moves)
	if moves < 1 || moves > movesTarget {
		t.Errorf("want from 1 to %.2f moves", movesTarget)
	}
	requireWithin(t, "an edit's wait at p99", p99, editTarget)
}

// holderOfBusyObjects returns a process, and the busy objects that it works on.
func (f *fleet) holderOfBusyObjects(t *testing.T) (process string, held []string) {
	var names []string
	for i := range busyObjects {
		names = append(names, busyName(i))
	}
	reconciles := f.awaitReconciled(t, time.Now(), names)
	process = reconciles[names[0]].Process
	return process, slices.DeleteFunc(names, func(name string) bool { return reconciles[name].Process != process })
}

func requireWithin(t *testing.T, what string, took, target time.Duration) {
	t.Run("timing", func(t *testing.T) {
		if took > target {
			t.Errorf("%s was %s, want at most %s", what, took, target)
		}
	})
}
