// Package trial records a member's reconciles for its termination log, and runs that of a suspect while no other runs.
// If the member then dies, the object is shown to be the cause, whoever else had work in hand when it became a suspect.
package trial

import (
	"context"
	"maps"
	"runtime/metrics"
	"slices"
	"sync"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/lease/activity"
)

const (
	// Other reconciles wait for patience until a trial begins. After each, they wait again, up to longestWait in all.
	patience, longestWait = 10 * time.Second, time.Minute
	// afterword is how long a crash may take once its reconcile has panicked, or has left a goroutine behind.
	afterword = 100 * time.Millisecond
	// A suspect grows once the process has muchMemory more than when its reconcile began.
	observeEvery, muchMemory = 50 * time.Millisecond, 32 << 20
)

// Gate admits the reconciles of one member. Its functions must be set, and it is then safe for concurrent use.
type Gate struct {
	// Record takes the running reconciles, the newest first, as each begins. It is not called as they end, so that a
	// crash just after one is still put down to it.
	Record func([]activity.Work)
	// Clear takes the IDs of the suspects whose reconcile the member has outlived.
	Clear func(ids []string)

	mu      sync.Mutex
	running []*activity.Work
	// trial is the reconcile that runs alone, if any.
	trial *activity.Work
	// suspects are those that the member holds, by ID.
	suspects map[string]*progress
	// changed, if anyone waits, is closed when a reconcile or a trial ends.
	changed chan struct{}
}

type progress struct {
	// deadline ends the wait of other reconciles for the suspect's trial.
	noticed, deadline time.Time
	begun, cleared    bool
}

// Leave ends a reconcile.
type Leave func(panicked bool)

// Enter admits a reconcile, unless it returns nil. suspects are those of crashes that the member holds. One that is on
// trial waits here for the other reconciles to end. Any other object is turned away meanwhile, since it would keep a
// worker that a suspect may need.
func (g *Gate) Enter(ctx context.Context, work activity.Work, suspects []v1alpha1.Suspect) Leave {
	g.mu.Lock()
	defer g.mu.Unlock()
	isThis := func(s v1alpha1.Suspect) bool { return s.Is(work.ObjectName) }
	for ctx.Err() == nil {
		untried := g.untried(suspects)
		due := g.due(untried)
		own, isDue := slices.IndexFunc(untried, isThis), slices.ContainsFunc(due, isThis)
		switch isOpen := g.trial == nil && len(due) == 0; {
		case isOpen && own < 0:
			return g.begin(&work)
		case isOpen:
			return g.beginSuspect(&work, untried[own])
		case !isDue:
			return nil
		case g.trial == nil && len(g.running) == 0:
			work.Alone, g.trial = true, &work
			return g.beginSuspect(&work, untried[own])
		}
		g.wait(ctx, g.suspects[untried[own].ID()].deadline)
	}
	return nil
}

// untried returns the suspects that have had no reconcile here yet.
func (g *Gate) untried(suspects []v1alpha1.Suspect) (untried []v1alpha1.Suspect) {
	for _, suspect := range suspects {
		id := suspect.ID()
		if g.suspects[id] == nil {
			g.keepOnly(suspects)
			g.suspects[id] = &progress{noticed: time.Now(), deadline: time.Now().Add(patience)}
		}
		if !g.suspects[id].begun {
			untried = append(untried, suspect)
		}
	}
	return untried
}

func (g *Gate) keepOnly(suspects []v1alpha1.Suspect) {
	kept := map[string]*progress{}
	for _, suspect := range suspects {
		if known := g.suspects[suspect.ID()]; known != nil {
			kept[suspect.ID()] = known
		}
	}
	g.suspects = kept
}

// due returns the suspects whose trials others wait for. There are none while a reconcile runs that will not end soon.
func (g *Gate) due(untried []v1alpha1.Suspect) (due []v1alpha1.Suspect) {
	for _, suspect := range untried {
		isLong := func(w *activity.Work) bool { return w != g.trial && time.Since(time.Unix(w.Since, 0)) > patience }
		if suspect.State == v1alpha1.OnTrial && time.Now().Before(g.suspects[suspect.ID()].deadline) &&
			!slices.ContainsFunc(g.running, isLong) {
			due = append(due, suspect)
		}
	}
	return due
}

func (g *Gate) begin(work *activity.Work) Leave {
	work.Since = time.Now().Unix()
	g.running = slices.Insert(g.running, 0, work)
	g.record()
	remove := g.locked(func() {
		g.running = slices.DeleteFunc(g.running, func(other *activity.Work) bool { return other == work })
	})
	return func(panicked bool) {
		if panicked {
			time.AfterFunc(afterword, remove)
		} else {
			remove()
		}
	}
}

// beginSuspect clears the suspect once its reconcile has ended, or has lasted well beyond the time of the last death.
func (g *Gate) beginSuspect(work *activity.Work, suspect v1alpha1.Suspect) Leave {
	own := g.suspects[suspect.ID()]
	own.begun, work.Fresh = true, true
	go g.observe(work, own)
	end := time.AfterFunc(suspect.Trial(), g.locked(func() {
		if g.trial == work {
			g.endTrial()
		}
		own.cleared, work.Alone, work.Fresh, work.Grows = true, false, false, false
		g.record()
		ids := slices.Sorted(maps.Keys(g.suspects))
		g.Clear(slices.DeleteFunc(ids, func(id string) bool { return !g.suspects[id].cleared }))
	}))
	leave := g.begin(work)
	return func(panicked bool) {
		leave(panicked)
		if end.Stop() {
			end.Reset(afterword)
		}
	}
}

func (g *Gate) endTrial() {
	g.trial = nil
	for _, other := range g.suspects {
		if time.Since(other.noticed) < longestWait {
			other.deadline = time.Now().Add(patience)
		}
	}
}

// observe keeps the log up to date with what a death would say about a suspect, until that is cleared.
func (g *Gate) observe(work *activity.Work, own *progress) {
	began, before := time.Now(), memoryInUse()
	for cleared := false; !cleared; {
		time.Sleep(observeEvery)
		g.locked(func() {
			cleared = own.cleared
			fresh, grows := time.Since(began) < activity.FreshFor, work.Grows || memoryInUse() > before+muchMemory
			if !cleared && (fresh != work.Fresh || grows != work.Grows) {
				work.Fresh, work.Grows = fresh, grows
				g.record()
			}
		})()
	}
}

// memoryInUse is what Go's runtime has taken from the system, and not given back.
func memoryInUse() uint64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64() - samples[1].Value.Uint64()
}

func (g *Gate) record() {
	list := make([]activity.Work, len(g.running))
	for i, work := range g.running {
		list[i] = *work
	}
	g.Record(list)
}

// locked returns a function that makes a change under the lock, and wakes those who wait.
func (g *Gate) locked(change func()) func() {
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		change()
		if g.changed != nil {
			close(g.changed)
			g.changed = nil
		}
	}
}

// wait lets go of the lock meanwhile.
func (g *Gate) wait(ctx context.Context, deadline time.Time) {
	if g.changed == nil {
		g.changed = make(chan struct{})
	}
	changed := g.changed
	g.mu.Unlock()
	defer g.mu.Lock()
	select {
	case <-changed:
	case <-time.After(time.Until(deadline)):
	case <-ctx.Done():
	}
}
