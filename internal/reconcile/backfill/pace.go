package backfill

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// UsualRate is the number of writes a second with which a pace that adapts begins. Urgent writes never get less.
const UsualRate = 200

const (
	// slowestRate is under a twentieth of what an API server on two cores can patch.
	slowestRate, fastestRate = 40, 5000
	// The rate changes after each round of probes, which takes about half a second.
	probesInRound, probeInterval = 15, 25 * time.Millisecond
	// A probe that fails, or takes longer than this, lowers the rate at once.
	probeTimeout = time.Second
	// A round's median is set against the quickest probe. Below spareBelow times that, the API server has room to spare.
	// Above busyAbove, requests are queuing.
	spareBelow, busyAbove = 2.5, 3
	faster, slower        = 1.25, 0.85
	// At UsualRate or less, a queue is other clients' and not the backfill's own, so it gives way sooner.
	givingWay = 0.7
	// An API server that is slow from the start shows no queue. If a round with no queue has a median above slowProbe, the
	// rate does not pass UsualRate. Above overloaded, which is longer than its garbage collection causes, it never does.
	slowProbe, overloaded = 15 * time.Millisecond, 100 * time.Millisecond
	// The quickest probe counts for a little less after each round, since the route to the API server may change. It
	// doubles in about half an hour.
	forgetting = 1.0002
	// A pause of this length ends a run of writes. The next begins at UsualRate, and costs no probe if it is short.
	longestWritePause, writesBeforeProbes = 10 * time.Second, 50
)

// pace spaces the writes of one Ring.
//
// With a probe, it goes as fast as it can without making other clients wait. It cannot tell that from its own writes,
// whose time depends on each object's size and webhooks. So now and then it times a read whose cost never changes.
type pace struct {
	bulk, urgent *rate.Limiter
	probe        func(context.Context) error

	// mu is held by the one writer that may probe.
	mu            sync.Mutex
	wrote, probed time.Time
	// writes counts those since the last long pause.
	writes int
	gauge  gauge
}

// fixedPace takes zero for no limit.
func fixedPace(perSecond float64) *pace {
	limiter := rate.NewLimiter(rate.Inf, 0)
	if perSecond > 0 {
		limiter = rate.NewLimiter(rate.Limit(perSecond), max(1, int(perSecond/10)))
	}
	return &pace{bulk: limiter, urgent: limiter}
}

func adaptivePace(probe func(context.Context) error) *pace {
	// A burst of writes would itself make others wait.
	return &pace{
		bulk: rate.NewLimiter(UsualRate, 2), urgent: rate.NewLimiter(UsualRate, UsualRate/10), probe: probe,
	}
}

// wait returns when a write may be sent.
func (p *pace) wait(ctx context.Context, isUrgent bool) error {
	limiter := p.bulk
	if isUrgent {
		limiter = p.urgent
	}
	isLimited := limiter.Tokens() < 1
	if err := limiter.Wait(ctx); err != nil {
		return err
	}
	if p.probe != nil && p.mu.TryLock() {
		defer p.mu.Unlock()
		p.adapt(ctx, isLimited)
	}
	return nil
}

func (p *pace) adapt(ctx context.Context, isLimited bool) {
	if time.Since(p.wrote) > longestWritePause {
		p.writes, p.gauge = 0, gauge{rate: UsualRate, quickest: p.gauge.quickest}
	}
	p.writes++
	if p.writes > writesBeforeProbes && time.Since(p.probed) >= probeInterval {
		p.probed = time.Now()
		if err := p.probe(ctx); err != nil {
			p.gauge.slowDown()
		} else {
			p.gauge.add(time.Since(p.probed), isLimited)
		}
	}
	p.wrote = time.Now()
	p.bulk.SetLimit(p.gauge.rate)
	// A move that one bulk write begins takes two more to finish.
	p.urgent.SetLimit(max(2*p.gauge.rate, UsualRate))
}

// gauge turns the times of probes into a rate.
type gauge struct {
	rate     rate.Limit
	round    []time.Duration
	quickest time.Duration
	// limits is whether the rate has held up a write in this round. Otherwise a higher one would be untried.
	limits bool
	// wasBusy is about the last round. One busy round alone may only be the API server collecting its garbage.
	wasBusy bool
}

func (g *gauge) add(took time.Duration, isLimited bool) {
	g.limits = g.limits || isLimited
	if g.quickest == 0 || took < g.quickest {
		g.quickest = took
	}
	g.round = append(g.round, took)
	if len(g.round) < probesInRound {
		return
	}
	slices.Sort(g.round)
	median := g.round[probesInRound/2]
	slowdown := float64(median) / float64(g.quickest)
	if median > overloaded {
		g.rate = min(g.rate, UsualRate)
	}
	switch {
	case slowdown > busyAbove:
		if g.wasBusy {
			g.slowDown()
		}
	case median > slowProbe:
		g.rate = min(g.rate, UsualRate)
	case slowdown < spareBelow && g.limits:
		g.rate = min(g.rate*faster, fastestRate)
	}
	g.round, g.limits, g.wasBusy = nil, false, slowdown > busyAbove
	g.quickest = time.Duration(float64(g.quickest) * forgetting)
}

func (g *gauge) slowDown() {
	if g.rate > UsualRate {
		g.rate *= slower
	} else {
		g.rate = max(g.rate*givingWay, slowestRate)
	}
}
