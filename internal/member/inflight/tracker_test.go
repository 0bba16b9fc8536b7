package inflight

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/request"
)

const (
	gracePeriod   = 3 * time.Second
	leaseDuration = 10 * time.Second
	validFor      = 8 * time.Second
)

var object = Key{NamespacedName: types.NamespacedName{Name: "object"}}

// ringGranting returns a Ring whose table grants those partitions to the Lease with that UID.
func ringGranting(lease types.UID, partitions string) *v1alpha1.Ring {
	return &v1alpha1.Ring{
		ObjectMeta: metav1.ObjectMeta{UID: "ring"},
		Status: v1alpha1.RingStatus{
			Epoch: 1, Members: []v1alpha1.MemberStatus{{LeaseUID: lease, Partitions: partitions}},
		},
	}
}

// join gives the tracker a new Lease, under which partitions 0 and 1 are active.
func join(tracker *Tracker, lease types.UID) {
	tracker.SetRing(ringGranting(lease, "0-1"))
	tracker.SetLease("ring", lease, string(lease), leaseDuration, time.Now())
	tracker.Activate(tracker.Snapshot())
}

// withTracker runs a test on synctest's clock, with a tracker that has joined under the Lease "first".
func withTracker(t *testing.T, test func(*testing.T, *Tracker)) {
	synctest.Test(t, func(t *testing.T) {
		tracker := NewTracker(gracePeriod)
		join(tracker, "first")
		test(t, tracker)
	})
}

func advance(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func mustBegin(t *testing.T, tracker *Tracker) (context.Context, func()) {
	t.Helper()
	ctx, end, ok := tracker.Begin(t.Context(), object, 1, "5")
	if !ok {
		t.Fatal("work on an active partition was refused")
	}
	return ctx, end
}

func mayBegin(tracker *Tracker, partition int, version string) bool {
	_, end, ok := tracker.Begin(context.Background(), object, partition, version)
	if ok {
		end()
	}
	return ok
}

func tryDrain(tracker *Tracker, partition int, version string) bool {
	_, end, ok := tracker.BeginDrain(context.Background(), object, partition, version)
	if ok {
		end()
	}
	return ok
}

func TestWhenWorkMayBegin(t *testing.T) {
	replaced, deleting := ringGranting("first", "0-1"), ringGranting("first", "0-1")
	replaced.UID, deleting.DeletionTimestamp = "another", new(metav1.Now())
	for name, c := range map[string]struct {
		change    func(*Tracker)
		partition int
		want      bool
	}{
		"an active partition":         {func(*Tracker) {}, 1, true},
		"another member's partition":  {func(*Tracker) {}, 2, false},
		"a pending partition":         {func(tr *Tracker) { tr.SetRing(ringGranting("first", "0-2")) }, 2, false},
		"a partition that was lost":   {func(tr *Tracker) { tr.SetRing(ringGranting("first", "0")) }, 1, false},
		"the Lease is about to end":   {func(*Tracker) { advance(validFor - 1) }, 1, true},
		"the Lease has expired":       {func(*Tracker) { advance(validFor) }, 1, false},
		"the Lease was fenced":        {(*Tracker).ExpireLease, 1, false},
		"the Ring is gone":            {func(tr *Tracker) { tr.SetRing(nil) }, 1, false},
		"the Ring was replaced":       {func(tr *Tracker) { tr.SetRing(replaced) }, 1, false},
		"the Ring is being deleted":   {func(tr *Tracker) { tr.SetRing(deleting) }, 1, false},
		"the member is shutting down": {(*Tracker).ShutDown, 1, false},
	} {
		t.Run(name, func(t *testing.T) {
			withTracker(t, func(t *testing.T, tracker *Tracker) {
				c.change(tracker)
				if mayBegin(tracker, c.partition, "5") != c.want {
					t.Errorf("work may begin: %t, want %t", !c.want, c.want)
				}
			})
		})
	}
}

func TestALostPartitionIsHeldUntilItsWorkEnds(t *testing.T) {
	withTracker(t, func(t *testing.T, tracker *Tracker) {
		ctx, end := mustBegin(t, tracker)
		tracker.SetRing(ringGranting("first", "0"))
		advance(gracePeriod - 1)
		if ctx.Err() != nil {
			t.Error("the work was cancelled within the grace period")
		}
		advance(1)
		if !errors.Is(context.Cause(ctx), errGraceOver) {
			t.Errorf("after the grace period, the cause is %v", context.Cause(ctx))
		}
		before := tracker.Snapshot()
		end()
		select {
		case <-before.Changed:
		default:
			t.Error("the end of the work was not announced, so the handover would wait for the next renewal")
		}
		if was, is := before.Answer.Held.String(), tracker.Snapshot().Answer.Held.String(); was != "0-1" || is != "0" {
			t.Errorf("held %q during the work and %q after it, want 0-1 and 0", was, is)
		}
	})
}

func TestFencedWorkIsCancelledAtOnceAndKeepsItsCache(t *testing.T) {
	withTracker(t, func(t *testing.T, tracker *Tracker) {
		ctx, end := mustBegin(t, tracker)
		defer end()
		tracker.ExpireLease()
		if !errors.Is(context.Cause(ctx), ErrFenced) {
			t.Errorf("the cause is %v", context.Cause(ctx))
		}
		if inUse := tracker.Snapshot().InUse.String(); inUse != "1" {
			t.Errorf("partitions in use are %q, want 1", inUse)
		}
	})
}

func TestShutDownWaitsEvenForFencedWork(t *testing.T) {
	withTracker(t, func(t *testing.T, tracker *Tracker) {
		_, end := mustBegin(t, tracker)
		began := time.Now()
		time.AfterFunc(time.Second, tracker.ExpireLease)
		time.AfterFunc(time.Minute, end)
		tracker.ShutDown()
		if time.Since(began) != time.Minute {
			t.Errorf("ShutDown took %s, want 1m", time.Since(began))
		}
	})
}

func TestADrainWaitsForWorkAndBlocksOlderVersions(t *testing.T) {
	withTracker(t, func(t *testing.T, tracker *Tracker) {
		if tryDrain(tracker, 2, "7") {
			t.Error("another member's drain may be answered")
		}
		ctx, end := mustBegin(t, tracker)
		if tryDrain(tracker, 1, "7") {
			t.Error("the drain may be answered while work runs")
		}
		advance(gracePeriod)
		if ctx.Err() == nil {
			t.Error("the work was not cancelled after the grace period")
		}
		end()
		if !tryDrain(tracker, 1, "7") {
			t.Error("the drain may not be answered after the work has ended")
		}
		for version, want := range map[string]bool{"6": false, "7": false, "8": true, "": true} {
			if mayBegin(tracker, 1, version) != want {
				t.Errorf("work on version %q may begin: %t, want %t", version, !want, want)
			}
		}
	})
}

func TestAnUnorderedVersionPassesADrainOnlyIfItIsTheLatest(t *testing.T) {
	for name, c := range map[string]struct{ latest, drainedAgain, want bool }{
		"stale":                         {},
		"latest":                        {latest: true, want: true},
		"drained again during the read": {latest: true, drainedAgain: true},
	} {
		t.Run(name, func(t *testing.T) {
			withTracker(t, func(t *testing.T, tracker *Tracker) {
				tryDrain(tracker, 1, "drain")
				err := tracker.CheckBarrier(object, "cached", func() (bool, error) {
					if c.drainedAgain {
						tryDrain(tracker, 1, "next-drain")
					}
					return c.latest, nil
				})
				if got := mayBegin(tracker, 1, "cached"); err != nil || got != c.want || mayBegin(tracker, 1, "other") {
					t.Errorf("work may begin: %t, want %t and none on another version; error %v", got, c.want, err)
				}
			})
		})
	}
}

func TestOnlyOldBarriersOfAHealthyMemberArePruned(t *testing.T) {
	for name, c := range map[string]struct {
		age     time.Duration
		problem string
		pruned  bool
	}{
		"recent":             {age: time.Minute},
		"old":                {age: time.Hour, pruned: true},
		"old with a problem": {age: time.Hour, problem: "Cannot watch"},
	} {
		t.Run(name, func(t *testing.T) {
			withTracker(t, func(t *testing.T, tracker *Tracker) {
				tryDrain(tracker, 1, "7")
				advance(c.age)
				join(tracker, "second")
				tracker.SetProblem(request.Problem{Sentence: c.problem})
				tracker.PruneBarriers()
				if mayBegin(tracker, 1, "6") != c.pruned {
					t.Errorf("pruned: %t, want %t", !c.pruned, c.pruned)
				}
			})
		})
	}
}

type acceptAll struct{}

func (acceptAll) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{Body: http.NoBody}, nil
}

func TestWhichWritesAreFenced(t *testing.T) {
	lose := func(tr *Tracker) { tr.SetRing(ringGranting("first", "0")) }
	rejoin := func(tr *Tracker) { tr.ExpireLease(); join(tr, "second") }
	for name, c := range map[string]struct {
		change func(*Tracker)
		ended  bool
		// byWork and byOther are whether a write is sent under the work's context, and under any other.
		byWork, byOther bool
	}{
		"running work":                     {change: func(*Tracker) {}, byWork: true, byOther: true},
		"running work on a lost partition": {change: lose, byWork: true, byOther: true},
		"ended work":                       {change: func(*Tracker) {}, ended: true, byWork: true, byOther: true},
		"ended work on a lost partition":   {change: lose, ended: true, byOther: true},
		"an expired Lease":                 {change: func(*Tracker) { advance(validFor) }},
		"running work of an earlier Lease": {change: rejoin},
		"ended work of an earlier Lease":   {change: rejoin, ended: true, byOther: true},
	} {
		t.Run(name, func(t *testing.T) {
			withTracker(t, func(t *testing.T, tracker *Tracker) {
				sent := func(ctx context.Context, method string) bool {
					response, err := tracker.Fence(acceptAll{}).RoundTrip(httptest.NewRequestWithContext(ctx, method, "/", nil))
					if err == nil {
						defer response.Body.Close()
					}
					return !errors.Is(err, ErrFenced)
				}
				work, end := mustBegin(t, tracker)
				c.change(tracker)
				if c.ended {
					end()
				}
				if byWork, byOther := sent(work, http.MethodPatch), sent(t.Context(), http.MethodPost); byWork != c.byWork ||
					byOther != c.byOther {
					t.Errorf("sent by the work: %t, by others: %t; want %t and %t", byWork, byOther, c.byWork, c.byOther)
				}
				if !sent(work, http.MethodGet) {
					t.Error("a read was fenced")
				}
			})
		})
	}
}
