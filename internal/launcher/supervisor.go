package launcher

import (
	"cmp"
	"context"
	"maps"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/go-logr/logr"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/launcher/childmetrics"
	"github.com/signet-k8s/signet/internal/launcher/process"
	"github.com/signet-k8s/signet/internal/launcher/proxy"
	"github.com/signet-k8s/signet/internal/lease/activity"
	"github.com/signet-k8s/signet/internal/member/inflight"
)

// tick is how often the supervisor decides while nothing happens. A renewal is no event, and the shortest Lease leaves
// half a second to pass it on to the watchdog.
const tick = 100 * time.Millisecond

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
	// timing is that of the latest Ring.
	timing   Timing
	exitCode int
}

// child is what the supervisor holds for one run.
type child struct {
	*run
	process *process.Process
	exited  <-chan process.Exit
	// endWork lets the member answer for each of the run's partitions.
	endWork  map[int]func()
	deadline time.Time
	killed   bool
	// fault is why it was killed, if that was its own.
	fault string

	session *proxy.Session
	scope   proxy.Scope
	// release frees what the run has used.
	release []func()
	// ctx ends with the run. moved has the outcomes of its gains and losses.
	ctx   context.Context
	moved chan outcome

	meter childmetrics.Meter
	// scrapes is nil unless a read of the metrics is under way. scraped is when the last one ended.
	scrapes   chan scrape
	scraped   time.Time
	sample    childmetrics.Sample
	scrapeErr error
	hold      hold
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
		case result := <-s.child.moved:
			s.handleMove(result)
		case exit := <-s.child.exited:
			s.handleExit(exit)
		}
	}
}

func (s *supervisor) step(ctx context.Context, state inflight.Snapshot) {
	now, c := time.Now(), &s.child
	scope := c.scope
	if state.Ring != nil {
		s.timing, scope = s.opts.timing(state.Ring), proxy.ScopeOf(state.Ring)
	}
	switch s.decide(now, state, scope) {
	case start:
		s.start(ctx, state, scope)
	case grow:
		s.grow(state)
	case forget:
		s.forget(state)
	case awaitIdle:
		if c.awaitingIdle.IsZero() {
			s.log.Info("Waiting until the child is idle", "limit", s.timing.IdleTimeout.String())
			s.locked(func() { c.awaitingIdle = now })
		}
	case stop:
		if !c.awaitingIdle.IsZero() && !c.idle {
			s.log.Error(c.scrapeErr, "The child was not seen idle in time")
		}
		s.stop()
	case kill:
		s.kill(state)
	case wait:
		if c.run != nil && c.signalled.IsZero() {
			s.locked(func() { c.awaitingIdle, c.idle = time.Time{}, false })
		}
	}
	if c.run == nil {
		return
	}
	c.session.Hold(s.holdsEvents(now), scope)
	if c.lease == state.LeaseName && state.Deadline.After(c.deadline) {
		c.deadline = state.Deadline
		c.process.SetDeadline(c.deadline)
	}
	s.scrapeIfDue(ctx, now)
}

func (s *supervisor) decide(now time.Time, state inflight.Snapshot, scope proxy.Scope) action {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.situation.ring = ""
	if state.Ring != nil {
		s.situation.ring = state.Ring.UID
	}
	inTheWay := ""
	s.unread = nil
	if c := &s.child; c.run != nil {
		c.arrived, s.writtenOutside = c.session.Arrived(), c.session.StatusWrittenOutside()
		s.unread = c.session.Failures(now)
		s.crashes.running(c.provenAge(s.situation.filtered, now))
		c.outdated = c.outdated || (s.situation.filtered && !c.scope.Equal(scope))
		rival, hasLed := c.session.Rival()
		c.deposed = hasLed
		if rival != "" {
			inTheWay = standsByPrefix + rival
		}
	}
	if process.OutputIsFull() {
		inTheWay = outputBlocked
	}
	s.obstacle = s.obstacle.next(inTheWay, now)
	s.situation.observe(s.timing, now, state.LeaseName, state.Granted, state.Releasers > 0)
	return s.situation.next(s.timing)
}

// begin begins work on some partitions for as long as the child lives, which keeps the member from answering for them.
// It returns those for which it could, since the table or the Lease may have changed since the decision.
func (s *supervisor) begin(state inflight.Snapshot, partitions v1alpha1.PartitionSet) (begun v1alpha1.PartitionSet) {
	tracker, c := s.member.Tracker, &s.child
	tracker.Activate(state) // The launcher has no cache to fill.
	for p := range partitions.All() {
		if _, end, ok := tracker.Begin(c.ctx, inflight.Key{}, p, ""); ok {
			c.endWork[p] = end
			begun.Insert(p)
		}
	}
	if tracker.Snapshot().LeaseName != c.lease {
		return v1alpha1.PartitionSet{}
	}
	return begun
}

func (s *supervisor) start(ctx context.Context, state inflight.Snapshot, scope proxy.Scope) {
	ctx, cancel := context.WithCancel(ctx)
	s.child = child{
		run:      &run{ring: s.situation.ring, lease: state.LeaseName, share: state.Granted, started: time.Now()},
		deadline: state.Deadline, scope: scope, ctx: ctx, moved: make(chan outcome),
		endWork: map[int]func(){}, release: []func(){cancel},
	}
	c := &s.child
	if s.opts.MetricsURL != "" {
		c.heard = c.started
	}
	if s.begin(state, c.share) != c.share {
		s.releaseChild()
		return
	}
	s.locked(func() { s.situation.child = c.run })
	s.log.Info("Starting the child", "partitions", c.share.String(), "withSelector", !s.situation.filtered)
	s.starts.Add(1)
	if err := s.launch(); err != nil {
		s.releaseChild()
		s.recordCrash(process.Exit{StartError: err.Error()}.String())
		return
	}
	c.exited, c.meter.Started, c.scraped = c.process.Exited, c.started, c.started
}

func (s *supervisor) launch() (err error) {
	c := &s.child
	if err := s.checkMetricsAreFree(c.ctx); err != nil {
		return err
	}
	c.session, err = s.proxy.Open(c.scope, c.share)
	if err != nil {
		return err
	}
	c.release = append(c.release, c.session.Close)
	command, release, err := s.opts.commandFor(c.session, c.share)
	if err != nil {
		return err
	}
	c.release = append(c.release, release)
	c.process, err = s.runner.Start(command, c.deadline)
	return err
}

func (s *supervisor) kill(state inflight.Snapshot) {
	c := &s.child
	if c.killed {
		return
	}
	if c.signalled.IsZero() && c.lease == state.LeaseName {
		c.fault = s.situation.fault()
	}
	s.log.Error(nil, "Killing the child", "leaseLost", c.lease != state.LeaseName, "ringGone", c.ring != s.situation.ring)
	c.process.Kill()
	c.killed = true
}

func (s *supervisor) stop() {
	s.log.Info("Stopping the child", "because", s.situation.whyStopped())
	s.locked(func() { s.child.signalled = cmp.Or(s.child.signalled, time.Now()) })
	s.child.process.Stop(cmp.Or[os.Signal](s.stopSignal, syscall.SIGTERM))
}

// releaseChild must be called only when nothing of the child is running.
func (s *supervisor) releaseChild() {
	s.locked(func() {
		s.situation.childEnded(s.timing, time.Now())
		s.load = ""
	})
	for _, end := range slices.AppendSeq(s.child.release, maps.Values(s.child.endWork)) {
		end()
	}
	s.activity.add(time.Now(), nil)
	s.child = child{}
}

func (s *supervisor) recordCrash(cause string) {
	s.failures.Add(1)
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
	fault := s.child.fault
	crash := activity.Crash{
		Partitions: s.child.held().String(), Killed: exit.Code == 128+int(syscall.SIGKILL), Worked: s.child.session.Arrived(),
	}
	s.releaseChild()
	switch {
	case fault != "" && !s.leaving:
		s.recordCrash(fault)
	case expected || s.leaving:
		s.log.Info("The child has ended", "code", exit.Code)
	default:
		s.recordCrash(exit.String())
		if exit.StartError == "" {
			s.reportCrash(crash)
		}
	}
}

// reportCrash lets the server look for a partition that makes each child crash.
func (s *supervisor) reportCrash(crash activity.Crash) {
	crash.Count = int(s.failures.Load())
	s.locked(func() { crash.Worked = crash.Worked || s.crashes.worked })
	s.member.Tracker.SetNote(v1alpha1.AnnotationChildCrash, crash.Encode())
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
