package launcher

import (
	"cmp"
	"context"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/go-logr/logr"

	"github.com/signet-k8s/signet/internal/launcher/childmetrics"
	"github.com/signet-k8s/signet/internal/launcher/process"
	"github.com/signet-k8s/signet/internal/member/inflight"
	"github.com/signet-k8s/signet/internal/ring/placement"
)

const (
	// tick is how often the supervisor decides while nothing happens. A renewal is no event, and
	// the shortest Lease leaves half a second to pass it on to the watchdog.
	tick = 100 * time.Millisecond
	// loadInterval spaces the reads of the child's metrics, except while the launcher waits for idleness.
	loadInterval = 3 * time.Second
)

// supervisor carries out the decisions about the child. All of it runs in one goroutine.
type supervisor struct {
	*Launcher
	log    logr.Logger
	runner *process.Runner
	// leave makes the member give up its share for good.
	leave func()

	// child is the zero value while none is running.
	child child
	// stopSignal is the signal that told the launcher to stop, if one has.
	stopSignal os.Signal
	leaving    bool
	exitCode   int
}

// child is what the supervisor holds for one run.
type child struct {
	*run
	process *process.Process
	exited  <-chan process.Exit
	// endWork lets the member answer for the run's partitions.
	endWork  []func()
	deadline time.Time
	killed   bool

	meter childmetrics.Meter
	// scrapes is nil unless a read of the metrics is under way. scraped is when the last one ended.
	scrapes   chan scrape
	scraped   time.Time
	scrapeErr error
}

type scrape struct {
	began  time.Time
	sample childmetrics.Sample
	err    error
}

// run returns the child's exit code once the member is leaving and no child is left.
func (s *supervisor) run(ctx context.Context, signals <-chan os.Signal) int {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		state := s.member.Tracker.Snapshot()
		s.leaving = s.leaving || state.ShuttingDown
		if s.leaving && s.child.run == nil {
			return s.exitCode
		}
		s.step(ctx, state)
		select {
		case <-state.Changed:
		case <-ticker.C:
		case sig := <-signals:
			s.handleSignal(sig)
		case result := <-s.child.scrapes:
			s.handleScrape(result, state)
		case exit := <-s.child.exited:
			s.handleExit(exit)
		}
	}
}

func (s *supervisor) step(ctx context.Context, state inflight.Snapshot) {
	if !state.Pending.Partitions.IsEmpty() {
		s.member.Tracker.Activate(state) // The launcher has no cache to fill.
	}
	now, c := time.Now(), &s.child
	var next action
	s.locked(func() {
		s.situation.ring = ""
		if state.Ring != nil {
			s.situation.ring = state.Ring.UID
		}
		s.situation.observe(s.opts.Timing, now, state.LeaseName, state.Granted, state.AnyReleasing)
		next = s.situation.next(s.opts.Timing)
		if c.run != nil {
			s.crashes.running(now.Sub(c.started))
		}
	})
	switch next {
	case start:
		s.start(ctx, state)
	case awaitIdle:
		if c.awaitingIdle.IsZero() {
			s.log.Info("Waiting until the child is idle", "limit", s.opts.IdleTimeout.String())
			c.awaitingIdle = now
		}
	case stop:
		if !c.awaitingIdle.IsZero() && !c.idle {
			s.log.Error(c.scrapeErr, "The child was not seen idle in time")
		}
		s.stop()
	case kill:
		if !c.killed {
			s.log.Error(nil, "Killing the child", "leaseLost", c.lease != state.LeaseName, "ringGone",
				c.ring != s.situation.ring)
			c.process.Signal(os.Kill)
			c.killed = true
		}
	case wait:
		if c.run != nil {
			c.awaitingIdle, c.idle = time.Time{}, false
		}
	}
	if c.run != nil && c.lease == state.LeaseName && state.Deadline.After(c.deadline) {
		c.deadline = state.Deadline
		c.process.SetDeadline(c.deadline)
	}
	s.scrapeIfDue(ctx, now)
}

// start begins work on each partition for as long as the child lives, which keeps the member from answering for it.
func (s *supervisor) start(ctx context.Context, state inflight.Snapshot) {
	s.child = child{
		run:      &run{ring: s.situation.ring, lease: state.LeaseName, share: state.Granted, started: time.Now()},
		deadline: state.Deadline,
	}
	c := &s.child
	for p := range c.share.All() {
		if _, end, ok := s.member.Tracker.Begin(ctx, inflight.Key{}, p, ""); ok {
			c.endWork = append(c.endWork, end)
		}
	}
	// The table or the Lease may have changed since the decision.
	if len(c.endWork) < c.share.Len() || s.member.Tracker.Snapshot().LeaseName != c.lease {
		s.forgetChild()
		return
	}
	s.locked(func() { s.situation.child = c.run })
	s.log.Info("Starting the child", "partitions", c.share.String())
	var err error
	c.process, err = s.runner.Start(s.opts.Command.on(s.opts.Member.Ring, c.share), c.deadline)
	if err != nil {
		s.forgetChild()
		s.recordCrash("it cannot be started: " + err.Error())
		return
	}
	c.exited, c.meter.Started, c.scraped = c.process.Exited, c.started, c.started
}

func (s *supervisor) stop() {
	s.log.Info("Stopping the child")
	s.child.signalled = cmp.Or(s.child.signalled, time.Now())
	s.child.process.Signal(cmp.Or[os.Signal](s.stopSignal, syscall.SIGTERM))
}

// forgetChild must be called only when nothing of the child is running.
func (s *supervisor) forgetChild() {
	s.locked(func() {
		s.situation.childEnded(s.opts.Timing, time.Now())
		s.load = ""
	})
	for _, end := range s.child.endWork {
		end()
	}
	s.child = child{}
}

func (s *supervisor) recordCrash(cause string) {
	var backOff time.Duration
	s.locked(func() {
		now := time.Now()
		backOff = s.crashes.add(now, cause)
		s.situation.backOffEnds = now.Add(backOff)
	})
	s.log.Error(nil, "The child failed", "cause", cause, "backOff", backOff.String())
}

func (s *supervisor) handleExit(exit process.Exit) {
	// The watchdog may have seen the Lease run out first.
	expected := !s.child.signalled.IsZero() || s.child.killed || s.child.lease != s.member.Tracker.Snapshot().LeaseName
	if s.leaving || (!expected && exit.Code == 0) {
		s.leaving, s.exitCode = true, exit.Code
		s.leave()
	}
	s.forgetChild()
	if expected || s.leaving {
		s.log.Info("The child has ended", "code", exit.Code)
	} else {
		s.recordCrash(exit.String())
	}
}

func (s *supervisor) handleSignal(sig os.Signal) {
	switch running := s.child.run != nil; {
	case slices.Contains(process.Forwarded, sig):
		if running {
			s.child.process.Signal(sig)
		}
	case s.stopSignal == nil:
		s.stopSignal, s.leaving = sig, true
		s.leave()
	case running: // A second signal does not wait for idleness.
		s.stopSignal = sig
		s.stop()
	}
}

func (s *supervisor) scrapeIfDue(ctx context.Context, now time.Time) {
	c, interval := &s.child, loadInterval
	if c.run == nil || c.scrapes != nil || s.opts.MetricsURL == "" {
		return
	}
	if !c.awaitingIdle.IsZero() {
		interval = tick / 2
	}
	if now.Sub(c.scraped) < interval {
		return
	}
	results := make(chan scrape, 1)
	c.scrapes = results
	go func() {
		sample, err := childmetrics.Scrape(ctx, s.opts.MetricsURL)
		results <- scrape{now, sample, err}
	}()
}

func (s *supervisor) handleScrape(result scrape, state inflight.Snapshot) {
	c, now := &s.child, time.Now()
	if result.err != nil && c.scrapeErr == nil && c.signalled.IsZero() {
		s.log.Error(result.err, "Cannot read the child's metrics; retrying")
	}
	c.scrapes, c.scraped, c.scrapeErr = nil, now, result.err
	c.idle = result.sample.Idle() && !c.awaitingIdle.IsZero() && !result.began.Before(c.awaitingIdle)
	var text string
	if result.err == nil && state.Ring != nil {
		measure, interval := placement.BalanceOf(state.Ring)
		if report := c.meter.Add(now, result.sample, c.share.Len(), measure, interval); report != nil {
			text = report.Encode(measure)
		}
	}
	s.locked(func() { s.load = text })
}
