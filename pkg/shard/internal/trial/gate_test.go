package trial

import (
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/lease/activity"
)

// recorded is a Gate with what it has last said.
type recorded struct {
	Gate
	t *testing.T

	mu      sync.Mutex
	work    []activity.Work
	cleared []string
}

func newGate(t *testing.T) *recorded {
	g := &recorded{t: t}
	t.Cleanup(func() { time.Sleep(time.Minute) }) // Every trial ends by then.
	g.Record = func(work []activity.Work) {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.work = work
	}
	g.Clear = func(ids []string) {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.cleared = ids
	}
	return g
}

func named(name string) v1alpha1.ObjectName { return v1alpha1.ObjectName{Kind: "Task", Name: name} }

var suspect = []v1alpha1.Suspect{{Object: new(named("suspect")), State: v1alpha1.OnTrial}}

func (g *recorded) enter(name string, suspects []v1alpha1.Suspect) Leave {
	return g.Enter(g.t.Context(), activity.Work{ObjectName: named(name)}, suspects)
}

func (g *recorded) want(cleared int, log ...string) {
	g.t.Helper()
	synctest.Wait()
	g.mu.Lock()
	defer g.mu.Unlock()
	var got []string
	for _, work := range g.work {
		got = append(got, work.Name+map[bool]string{true: " alone"}[work.Alone])
	}
	if !slices.Equal(got, log) || len(g.cleared) != cleared {
		g.t.Errorf("the log has %q and %q are cleared, want %q and %d", got, g.cleared, log, cleared)
	}
}

func TestASuspectRunsAloneOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate(t)
		earlier, admitted := g.enter("earlier", nil), make(chan Leave)
		go func() { admitted <- g.enter("suspect", suspect) }()
		g.want(0, "earlier")
		earlier(false)
		leave := <-admitted
		g.want(0, "suspect alone")
		leave(false)
		if g.enter("other", suspect) != nil {
			t.Error("another began before a goroutine that was left behind had the time to crash")
		}
		time.Sleep(afterword)
		g.want(1)
		g.enter("other", suspect)
		g.enter("suspect", suspect)
		g.want(1, "suspect", "other")
	})
}

func TestATrialHoldsOthersUpOnlyForAWhile(t *testing.T) {
	for name, prepare := range map[string]func(*recorded) time.Duration{
		"it is never asked for": func(*recorded) time.Duration { return patience },
		"it is long": func(g *recorded) time.Duration {
			g.enter("suspect", suspect)
			return suspect[0].Trial()
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			g := newGate(t)
			wait := prepare(g)
			if g.enter("other", suspect) != nil {
				t.Errorf("%s: another began at once", name)
			}
			time.Sleep(wait)
			synctest.Wait()
			if g.enter("other", suspect) == nil {
				t.Errorf("%s: another still waits", name)
			}
		})
	}
}

func TestThereIsNoTrialBesideALongReconcile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate(t)
		g.enter("long", nil)
		time.Sleep(time.Minute)
		g.enter("other", suspect)
		g.enter("suspect", suspect)
		g.want(0, "suspect", "other", "long")
	})
}

func TestAReconcileThatPanicsStaysInTheLogUntilTheCrash(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate(t)
		g.enter("poison", nil)(true)
		g.enter("next", nil)(false)
		g.want(0, "next", "poison")
		time.Sleep(afterword)
		synctest.Wait()
		g.enter("later", nil)
		g.want(0, "later")
	})
}

func TestTheLogSaysWhetherASuspectIsFreshOrGrows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate(t)
		want := func(fresh, grows bool) {
			t.Helper()
			g.want(0, "suspect alone")
			g.mu.Lock()
			defer g.mu.Unlock()
			if got := g.work[0]; got.Fresh != fresh || got.Grows != grows {
				t.Errorf("the log has %+v", got)
			}
		}
		g.enter("suspect", suspect)
		want(true, false)
		time.Sleep(activity.FreshFor)
		want(false, false)
		taken := make([]byte, 2*muchMemory)
		time.Sleep(observeEvery)
		want(false, true)
		runtime.KeepAlive(taken)
	})
}

func TestSlowSuspectsEachRunAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, suspects := newGate(t), make([]v1alpha1.Suspect, 10)
		for i := range suspects {
			suspects[i] = v1alpha1.Suspect{Object: new(named(strconv.Itoa(i))), State: v1alpha1.OnTrial}
		}
		for i := range suspects {
			leave := g.enter(strconv.Itoa(i), suspects)
			g.want(i, strconv.Itoa(i)+" alone")
			time.Sleep(3 * time.Second)
			leave(false)
		}
	})
}
