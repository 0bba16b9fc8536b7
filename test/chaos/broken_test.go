//go:build chaos

package chaos

import (
	"slices"
	"testing"
	"time"

	"github.com/signet-k8s/signet/test/chaos/checker"
)

// plantedBugs are the bugs that the chaos run must catch. When a function is renamed or moved, change
// its dir and function here; `make chaos-broken BUG=none` checks that all still compile.
var plantedBugs = []bug{
	{
		name: "grants-before-release", fault: "terminate a member", breaks: checker.OneWorker,
		dir: "internal/table", function: "Step.Towards",
		// The old holder must still be at work when the new one starts, which takes seconds on a loaded machine.
		memberFlags: []string{"--busy=16s"},
		body: `
			next := original()
			for i := range next.Rows {
				next.Rows[i].Releasing = set{}
			}
			return next`,
	},
	{
		name: "writes-without-lease", fault: "pause a member", breaks: checker.Fenced,
		dir: "internal/member/inflight", function: "Tracker.mayWrite",
		body: `return true`,
	},
	{
		name: "fails-closed", fault: "kill all servers", breaks: checker.NeverRefused,
		dir: "internal/webhook", function: "Webhooks",
		body: `
			hooks := original()
			for _, hook := range hooks {
				*hook.FailurePolicy = "Fail"
			}
			return hooks`,
	},
	{
		name: "ignores-other-owners", fault: "delay a member", breaks: checker.Kept,
		dir: "internal/reconcile/builtin/cascade", function: "ownerChecker.stateOfOwners",
		body: `return ownerGone`,
	},
	{
		name: "skips-finalization", fault: "delay a member", breaks: checker.Finalized,
		dir: "pkg/lifecycle", function: "Reconciler.act",
		body: `
			if obj.GetDeletionTimestamp() != nil {
				return DeleteResult{Release: true}, nil
			}
			return original()`,
	},
	{
		name: "never-answers-drains", fault: "edit a Ring", breaks: checker.Stamped,
		dir: "internal/member", function: "drainer.answerAll",
		body: `return`,
	},
	{
		name: "trusts-earlier-containers", fault: "kill a member, reported late", breaks: checker.OneWorker,
		dir: "internal/reconcile/coordinator", function: "podWatcher.markDead", memberFlags: []string{"--busy=16s"},
		body: anyReportOfThePod(`true`),
	},
	{
		name: "trusts-lost-pods", fault: "report a member's Pod as lost", breaks: checker.OneWorker,
		dir: "internal/reconcile/coordinator", function: "podWatcher.markDead", memberFlags: []string{"--busy=16s"},
		body: anyReportOfThePod(`key.lease == "lost"`),
		also: &bug{dir: "internal/ring/membership", function: "Terminations", body: `
			if pod.Status.Phase == corev1.PodFailed {
				return []Termination{{Pod: pod.Name, Lease: "lost"}}
			}
			return original()`},
	},
	{
		name: "blames-what-was-in-hand", fault: "kill a member for its memory", breaks: checker.NoFalseAlarm,
		dir: "internal/balance/isolate", function: "stateAfter", body: `return v1alpha1.Quarantined`,
	},
	{
		name: "gives-a-second-share", fault: "kill a member, reported late", breaks: checker.OneShare,
		dir: "internal/balance", function: "planner.holdBackByPod",
		// The dead Lease must outlast a restart and a handover.
		memberFlags: []string{"--lease-duration=12s"},
		body:        `return`,
	},
	{
		name: "launcher-answers-before-exit", fault: "scale the launchers", breaks: checker.OneWorker,
		dir: "internal/launcher", function: "supervisor.stop",
		memberFlags: []string{"--busy=16s"}, launcherFlags: []string{"--stop-timeout=4s"}, launcherMode: withRestarts,
		body: `
			original()
			for _, end := range s.child.endWork {
				end()
			}
			clear(s.child.endWork)`,
	},
	{
		name: "launcher-ignores-lost-lease", fault: "cut off a launcher", breaks: checker.OneChild,
		dir: "internal/launcher", function: "situation.next", launcherMode: withSelector,
		body: `
			if s.child != nil && s.child.lease != s.lease {
				return wait
			}
			return original()`,
		also: &bug{dir: "internal/launcher/process", function: "Process.byMonotonicClock", body: lateWatchdog},
	},
	{
		name: "launcher-has-late-watchdog", fault: "pause a launcher alone", breaks: checker.OneChild,
		dir: "internal/launcher/process", function: "Process.byMonotonicClock", launcherMode: withSelector,
		body: lateWatchdog,
	},
	{
		name: "launcher-answers-drains-at-once", fault: "edit the launchers' Ring", breaks: checker.OneWorker,
		dir: "internal/launcher", function: "situation.mayRelease", memberFlags: []string{"--busy=16s"},
		body: `return true`,
	},
	{
		name: "proxy-shows-everything", fault: "scale the launchers", breaks: checker.OneWorker,
		dir: "internal/launcher/proxy", function: "Scope.selectorOf", launcherMode: withRestarts,
		body: `return ""`,
	},
	{
		name: "proxy-gives-nothing", fault: "terminate a launcher", breaks: checker.Reconciled,
		dir: "internal/launcher/proxy", function: "feed.change", launcherMode: withForget,
		body: `
			gained = set{}
			return original()`,
	},
	{
		name: "forget-takes-nothing", fault: "scale the launchers", breaks: checker.OneWorker,
		dir: "internal/launcher/proxy", function: "stream.takeAway", launcherMode: withForget,
		body: `return nil`,
	},
	{
		name: "forget-leaves-draining", fault: "edit the launchers' Ring", breaks: checker.OneWorker,
		dir: "internal/launcher/proxy", function: "stream.sweep", launcherMode: withForget,
		body: `
			s.sweeps = of.sweeps
			return nil`,
	},
	{
		name: "forget-answers-at-once", fault: "scale the launchers", breaks: checker.OneWorker,
		dir: "internal/launcher/childmetrics", function: "earlier.haveEnded", launcherMode: withForget,
		memberFlags: []string{"--busy=16s"},
		body:        `return true`,
	},
	{
		name: "ignores-restores", fault: "restore etcd", breaks: checker.Reconciled,
		dir: "internal/kube/request", function: "Watcher.Run",
		body: `
			w.feed.Probe, w.feed.ListAfterFailure = nil, false
			original()`,
		also: &bug{dir: "internal/member", function: "Member.Rewound", body: `return`},
	},
	{
		name: "keeps-dead-connections", fault: "silence a member's connection", breaks: checker.Reconnects,
		dir: "internal/kube/request", function: "connection.close",
		body: `return`,
	},
	{
		name: "trusts-silent-watches", fault: "let a member's API server lag", breaks: checker.Reconciled,
		dir: "internal/kube/request", function: "Watcher.probe",
		body: `return nil`,
	},
}

const lateWatchdog = `
	return original() + time.Hour`

// anyReportOfThePod is a body for markDead that takes a Pod's reports, if they meet a condition, for proof against all
// its Leases.
func anyReportOfThePod(condition string) string {
	return `
		original()
		w.mu.Lock()
		defer w.mu.Unlock()
		if watch := w.namespaces[namespace]; watch != nil {
			for key := range watch.reports {
				for i := range leases {
					leases[i].Dead = leases[i].Dead || (key.pod == leases[i].Pod && ` + condition + `)
				}
			}
		}`
}

// TestBrokenBuilds shows that the run and the checker together catch real bugs.
func TestBrokenBuilds(t *testing.T) {
	programs := buildWith(t, slices.Concat(plantedBugs, rolloutBugs))
	for _, b := range plantedBugs {
		t.Run(b.name, func(t *testing.T) {
			t.Parallel()
			faults := slices.DeleteFunc(slices.Clone(allFaults), func(f fault) bool { return f.name != b.fault })
			if len(faults) == 0 {
				t.Fatalf("there is no fault named %q", b.fault)
			}
			p := plan{
				seed: *seedFlag, count: 30, perRound: 1, faults: faults, rings: b.rings(), gap: 3 * time.Second, until: b.breaks,
			}
			// A correct build also breaks these rules for a moment, so only a breach that lasts counts.
			if slices.Contains([]checker.Rule{checker.Stamped, checker.Reconciled, checker.Gone}, b.breaks) {
				p.count, p.patience = 8, time.Minute
			}
			verdict, err := run(t, programs.with(b), p)
			if !verdict.Breaks(b.breaks) {
				t.Fatalf("the checker did not find that %q was broken, but %s\n%v", b.breaks, verdict, err)
			}
			t.Log(slices.DeleteFunc(verdict, func(v checker.Violation) bool { return v.Rule != b.breaks })[0])
		})
	}
}
