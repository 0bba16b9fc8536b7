package check

import (
	"strings"
	"testing"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/plugin/scan"
	"github.com/signet-k8s/signet/internal/ring/membership"
	"github.com/signet-k8s/signet/internal/stamp"
)

var now = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func TestAnObservedRenewalOverridesTheLeasesTimestamp(t *testing.T) {
	for name, c := range map[string]struct {
		byClock          cluster.State
		renewed, watched time.Duration
		want             cluster.State
	}{
		"between two renewals":         {cluster.Live, 0, time.Second, cluster.Live},
		"killed a moment ago":          {cluster.Live, 0, 10 * time.Second, cluster.Silent},
		"renewing by a slow clock":     {cluster.Silent, time.Second, time.Second, cluster.Live},
		"killed early in a long watch": {cluster.Silent, time.Second, time.Minute, cluster.Silent},
	} {
		first := cluster.Leader{State: c.byClock, Holder: "a", Renewed: now, Duration: 15 * time.Second}
		s := snapshot{leader: first}
		s.leader.Renewed = now.Add(c.renewed)
		s.correctLeaderState(first, c.watched)
		if s.leader.State != c.want {
			t.Errorf("%s: got %s, want %s", name, s.leader.State, c.want)
		}
	}
}

func TestALeaderThatWasNotSeenToRenewIsDated(t *testing.T) {
	now := time.Now()
	for renewed, want := range map[bool]string{
		false: "The server a leads, in namespace n, as of 6s ago", true: "The server a leads, in namespace n",
	} {
		s := snapshot{
			now: now, leaderRenewed: renewed,
			leader: cluster.Leader{State: cluster.Live, Holder: "a", Namespace: "n", Renewed: now.Add(-6 * time.Second)},
		}
		if got := s.checkServer().Message; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestOnlyANewRingWaitsForItsFirstProbe(t *testing.T) {
	for age, want := range map[time.Duration]bool{time.Second: true, time.Hour: false} {
		ring := &v1alpha1.Ring{Status: v1alpha1.RingStatus{Conditions: []metav1.Condition{
			{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, LastTransitionTime: metav1.NewTime(now.Add(-age))},
		}}}
		if got := (&snapshot{now: now}).awaitsFirstProbe(ringState{Ring: ring}); got != want {
			t.Errorf("ready for %s: got %t, want %t", age, got, want)
		}
	}
}

func TestAnImbalanceIsANoteAndIsNotWaitedFor(t *testing.T) {
	for reason, status := range map[string]metav1.ConditionStatus{
		v1alpha1.ReasonUneven: metav1.ConditionFalse, v1alpha1.ReasonKeyTooBig: metav1.ConditionFalse,
		v1alpha1.ReasonNotMeasured: metav1.ConditionUnknown,
	} {
		ring := ringState{Ring: &v1alpha1.Ring{ObjectMeta: metav1.ObjectMeta{Name: "r"}}}
		for _, condition := range []string{
			v1alpha1.ConditionReady, v1alpha1.ConditionReachable, v1alpha1.ConditionAssigned, v1alpha1.ConditionBackfilled,
		} {
			ring.Status.Conditions = append(ring.Status.Conditions, metav1.Condition{
				Type: condition, Status: metav1.ConditionTrue,
			})
		}
		ring.Status.Conditions = append(ring.Status.Conditions, metav1.Condition{
			Type: v1alpha1.ConditionBalanced, Status: status, Reason: reason,
		})
		s := &snapshot{
			leader: cluster.Leader{State: cluster.Live, HeldFor: time.Hour}, leaderRenewed: true, rings: []ringState{ring},
			configs: []admissionregistrationv1.MutatingWebhookConfiguration{
				{ObjectMeta: metav1.ObjectMeta{Name: "r.signet.dev"}},
			},
		}
		notes := s.report().withResult(Note)
		if len(notes) != 1 || !strings.Contains(notes[0].Message, reason) ||
			notes[0].NextStep == nextStep(ring, "another reason") || s.reasonToWait() != "" {
			t.Errorf("%s gives the notes %+v, and waits because %q", reason, notes, s.reasonToWait())
		}
	}
}

var (
	testRules    = &stamp.Rules{Ring: &v1alpha1.Ring{}, Labels: membership.Labels{DrainLabel: "drain"}}
	testResource = &stamp.Resource{Finalizer: "ours", FinalizerTimeout: time.Minute}
)

func unstamped(uid types.UID, age time.Duration) scan.Result {
	return scan.Result{
		Object: &stamp.Object{
			Resource: testResource, ObjectMeta: metav1.ObjectMeta{UID: uid, CreationTimestamp: metav1.NewTime(now.Add(-age))},
		},
		Desired: stamp.Metadata{Labels: map[string]string{"partition": "1"}},
	}
}

func deleted(ago time.Duration, graceSeconds int64, finalizer string, labels map[string]string) scan.Result {
	obj := &stamp.Object{Resource: testResource, ObjectMeta: metav1.ObjectMeta{
		DeletionTimestamp:          new(metav1.NewTime(now.Add(time.Duration(graceSeconds)*time.Second - ago))),
		DeletionGracePeriodSeconds: &graceSeconds,
		Finalizers:                 []string{finalizer}, Labels: labels,
	}}
	return scan.Result{Object: obj, Desired: obj.Metadata()}
}

func TestDelayOf(t *testing.T) {
	for name, c := range map[string]struct {
		finding scan.Result
		want    delay
	}{
		"created a moment ago":        {unstamped("a", time.Second), notDelayed},
		"unstamped for a minute":      {unstamped("a", time.Minute), waitsForStamp},
		"within its timeout":          {deleted(time.Minute, 0, "ours", nil), notDelayed},
		"past its timeout":            {deleted(2*time.Minute, 0, "ours", nil), waitsForFinalizer},
		"a Pod with a long grace":     {deleted(2*time.Minute, 600, "ours", nil), waitsForFinalizer},
		"held by another's finalizer": {deleted(time.Hour, 0, "theirs", nil), notDelayed},
		"paused under its controller": {
			deleted(time.Hour, 0, "ours", map[string]string{v1alpha1.LabelPaused: "true"}), notDelayed,
		},
	} {
		if got := delayOf(testRules, c.finding, now); got != c.want {
			t.Errorf("%s: got delay %d, want %d", name, got, c.want)
		}
	}
}

func TestMovesAreStuckOnlyWithoutAnAnswerOrAStep(t *testing.T) {
	const patience = 5 * time.Second
	queued, draining := stage{partition: "1"}, stage{partition: "1", drain: v1alpha1.DrainRequested, unanswered: true}
	type scans []map[types.UID]stage
	for name, c := range map[string]struct {
		scans scans
		stuck bool
	}{
		"seen once":                     {scans{{"a": draining}}, false},
		"queued while others move":      {scans{{"a": queued, "b": queued}, {"a": queued}}, false},
		"queued while none moves":       {scans{{"a": queued, "b": queued}, {"a": queued, "b": queued}}, true},
		"queued after the others moved": {scans{{"a": queued, "b": queued}, {"a": queued}, {"a": queued}}, true},
		"just asked to drain":           {scans{{"a": queued}, {"a": draining}}, false},
		"unanswered while others move":  {scans{{"a": draining, "b": queued}, {"a": draining}}, true},
	} {
		var last *moves
		for i, stages := range c.scans {
			next := newMoves(&v1alpha1.Ring{}, now.Add(time.Duration(i)*patience))
			for uid, stage := range stages {
				next.byUID[uid] = move{stage, next.at}
			}
			if last != nil {
				next.follow(last)
			}
			last = next
		}
		if got := last.stuck(last.byUID["a"], patience); got != c.stuck {
			t.Errorf("%s: got stuck %t, want %t", name, got, c.stuck)
		}
	}
}

func TestASweepThatAdvancesKeepsAQueuedMoveFromBeingStuck(t *testing.T) {
	scanAt := func(at time.Time, message string) *moves {
		m := newMoves(&v1alpha1.Ring{Status: v1alpha1.RingStatus{Conditions: []metav1.Condition{
			{Type: v1alpha1.ConditionBackfilled, Reason: v1alpha1.ReasonInProgress, Message: message},
		}}}, at)
		m.byUID["a"] = move{since: at}
		return m
	}
	for message, want := range map[string]bool{"Looked at 1": true, "Looked at 9000": false} {
		later := scanAt(now.Add(time.Minute), message)
		later.follow(scanAt(now, "Looked at 1"))
		if got := later.stuck(later.byUID["a"], time.Second); got != want {
			t.Errorf("%s: got stuck %t, want %t", message, got, want)
		}
	}
}

func TestAnObjectIsStuckOnlyIfEveryScanFindsItDelayed(t *testing.T) {
	var last *objectScan
	for _, uids := range [][]types.UID{{"stuck", "early"}, {"stuck", "late"}} {
		next := &objectScan{rules: testRules, delayed: sets.New[types.UID]()}
		for _, uid := range uids {
			next.add(unstamped(uid, time.Hour), last, now)
		}
		last = next
	}
	if len(last.delayed) != 1 || !last.delayed.Has("stuck") {
		t.Errorf("got %v, want only the stuck one", last.delayed)
	}
}

func TestRootsThatNoLauncherShowsAreNamed(t *testing.T) {
	res := &stamp.Resource{CanBeRoot: true}
	res.Resource, res.Kind = "configmaps", "ConfigMap"
	for selector, want := range map[*metav1.LabelSelector]int{nil: 1, {}: 0} {
		rules := &stamp.Rules{ExcludedNamespaces: []string{metav1.NamespaceSystem}, Ring: &v1alpha1.Ring{
			Spec: v1alpha1.RingSpec{NamespaceSelector: selector, Resources: []v1alpha1.Resource{{Resource: "configmaps"}}},
		}}
		var h hidden
		for _, namespace := range []string{metav1.NamespaceSystem, metav1.NamespaceDefault} {
			obj := &stamp.Object{Resource: res}
			obj.Namespace, obj.Name = namespace, "a"
			h.add(rules, scan.Result{Object: obj})
		}
		found := h.findings(rules)
		if len(found) != want || (want > 0 && !strings.HasSuffix(found[0].Message, ": ConfigMap/a in kube-system")) {
			t.Errorf("with the selector %v, the findings are %v", selector, found)
		}
	}
}
