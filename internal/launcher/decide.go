package launcher

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/launcher/childmetrics"
)

// These are multiples of Timing.Settle.
const (
	// longestSettle limits how long changes that keep coming put off a start or a restart.
	longestSettle = 5
	// A child is restarted for drains only once it has run for shortestRun, so that a trickle of them leaves it time
	// to work. A stream of them is answered after longestDrainWait.
	shortestRun, longestDrainWait = 3, 15
)

// patience is how long a child may take to reach the proxy, how long its metrics may be silent, and how long it may
// come no nearer to idleness.
const patience = 30 * time.Second

// Timing says how long the launcher waits.
type Timing struct {
	// Settle is how long the share must stay the same before the launcher acts on it.
	Settle time.Duration
	// IdleTimeout limits the wait for a moment at which no reconcile is running.
	IdleTimeout time.Duration
	// StopTimeout is how long a child has to exit before it is killed.
	StopTimeout time.Duration
	// Pace is the longest time over which a child that forgets gives a loss up. Zero gives it up at once.
	Pace time.Duration
}

// action is what to do with the child next.
type action string

const (
	wait      action = "wait"
	start     action = "start"
	grow      action = "grow"
	forget    action = "forget"
	awaitIdle action = "await idle"
	stop      action = "stop"
	kill      action = "kill"
)

// situation is everything that the next action depends on.
type situation struct {
	now time.Time
	// ring is empty once the Ring has gone.
	ring types.UID
	// lease is empty while the member has no valid one.
	lease string
	// share is what the table grants. It is empty once the member is leaving.
	share        v1alpha1.PartitionSet
	shareChanged time.Time
	// anyReleasing is whether the table waits for an answer, so that more grants are to come.
	anyReleasing bool
	// actBy ends the wait for the table to settle. It is zero while the child, or its absence, fits the share.
	actBy time.Time
	// backOffEnds is the earliest start after a failure.
	backOffEnds time.Time
	// filtered is whether the proxy selects the share, which can then grow under a running child.
	filtered bool
	// forgets is whether it can shrink too.
	forgets bool
	// child is nil if none is running.
	child *run
}

// run is the state of one run of the child.
type run struct {
	ring    types.UID
	lease   string
	share   v1alpha1.PartitionSet
	started time.Time
	// swept is when it was last made to forget the draining objects.
	swept time.Time
	// firstDrain and lastDrain are when the drains that wait for this run were seen.
	firstDrain, lastDrain time.Time
	// gaining counts the gains that are under way. forgetting is whether a loss is, and leaving has its partitions.
	gaining    int
	forgetting bool
	leaving    v1alpha1.PartitionSet
	pace       pace
	// inLongReconcile is what the last read of its metrics showed. hadControllers is whether any read has shown one.
	inLongReconcile, hadControllers bool
	// awaitingIdle is when the wait for idleness began. idle is whether the child has been seen idle since.
	awaitingIdle time.Time
	idle         bool
	// nearedIdle is when it last seemed to be on its way there, and leastQueued the shortest queue of this wait.
	// showsAges is whether its metrics tell a long reconcile from a short one.
	nearedIdle  time.Time
	leastQueued int
	showsAges   bool
	// outdated is set if the child must be restarted whatever its share.
	outdated bool
	// deposed is set if it leads although another process holds its real election Lease.
	deposed bool
	// arrived is whether it has used the proxy. heard is when its metrics last answered, or zero if it has none.
	arrived bool
	heard   time.Time
	// signalled is when the child was told to stop.
	signalled time.Time
}

// held returns the partitions on which the child may be working.
func (r *run) held() v1alpha1.PartitionSet { return r.share.Union(r.leaving) }

// forgot notes the end of a loss that began at some time. Drains that still wait are noted again when they are next
// looked at.
func (r *run) forgot(began time.Time, draining bool) {
	r.forgetting, r.leaving = false, v1alpha1.PartitionSet{}
	r.awaitingIdle, r.idle = time.Time{}, false
	if draining {
		r.swept, r.firstDrain, r.lastDrain = began, time.Time{}, time.Time{}
	}
}

// note takes a read of the child's metrics, which is empty if it failed.
func (r *run) note(now time.Time, sample childmetrics.Sample) {
	_, _, queued := sample.Total()
	r.inLongReconcile = sample.Longest() > longReconcile
	r.hadControllers, r.showsAges = r.hadControllers || len(sample) > 0, r.showsAges || sample.Longest() > 0
	switch {
	case len(sample) == 0, r.inLongReconcile:
		r.nearedIdle = now
	case r.awaitingIdle.IsZero(), queued < r.leastQueued:
		r.nearedIdle, r.leastQueued = now, queued
	}
}

// provenAge returns for how long the child is known to have been working.
func (r *run) provenAge(filtered bool, now time.Time) time.Duration {
	if filtered && !r.arrived {
		return 0
	}
	return cmp.Or(r.heard, now).Sub(r.started)
}

// observe takes the member's present state.
func (s *situation) observe(t Timing, now time.Time, lease string, share v1alpha1.PartitionSet, anyReleasing bool) {
	if share != s.share {
		s.shareChanged = now
	}
	s.now, s.lease, s.share, s.anyReleasing = now, lease, share, anyReleasing
	var served v1alpha1.PartitionSet
	if s.child != nil {
		served = s.child.share
		if s.child.held().Difference(share).IsEmpty() {
			s.child.pace = pace{}
		} else if s.child.pace.began.IsZero() {
			s.child.pace.began = now
		}
	}
	if share == served {
		s.actBy = time.Time{}
	} else if s.actBy.IsZero() {
		s.actBy = now.Add(longestSettle * t.Settle)
	}
}

// childEnded notes that the child has gone. The partitions that the member keeps now go unserved, so the wait for more
// is short.
func (s *situation) childEnded(t Timing, now time.Time) { s.child, s.actBy = nil, now.Add(t.Settle) }

// next decides what to do with the child.
func (s situation) next(t Timing) action {
	c := s.child
	switch {
	case c == nil:
		if s.share.IsEmpty() || s.now.Before(s.backOffEnds) || (!s.filtered && !s.settled(t, s.anyReleasing)) {
			return wait
		}
		return start
	case c.lease != s.lease, c.ring != s.ring: // Another Ring of that name would not wait for this member.
		return kill
	case !c.signalled.IsZero():
		if s.passed(c.signalled, t.StopTimeout) {
			return kill
		}
		return wait
	case s.fault() != "":
		return kill
	case s.filtered && !c.outdated && !s.share.Difference(c.held()).IsEmpty():
		return grow
	case s.keepsChild(t):
		return s.nextToForget(t)
	case !s.mustStop(t):
		return wait
	case t.IdleTimeout == 0:
		return stop
	case c.awaitingIdle.IsZero():
		return awaitIdle
	case c.idle, s.passed(c.awaitingIdle, t.IdleTimeout):
		return stop
	case c.showsAges && s.passed(c.awaitingIdle, patience) && s.passed(c.nearedIdle, patience):
		return stop // Timers keep it busy with short reconciles, so a longer wait would spare none.
	default:
		return awaitIdle
	}
}

// keepsChild reports whether the next loss, if any, leaves the child running.
func (s situation) keepsChild(t Timing) bool {
	c := s.child
	return s.forgets && c.hadControllers && !c.outdated && (s.nextLoss(t) != c.share || c.forgetting)
}

// nextLoss returns the partitions that the child is to forget next. If those are all that it has, it is stopped.
func (s situation) nextLoss(t Timing) v1alpha1.PartitionSet {
	return s.child.pace.slice(s.child.share.Difference(s.share), s.now, t.Pace)
}

// nextToForget lets the reconciles end that were running when a loss came, because they may read their objects again. A
// child with a backlog is never idle, so later ones do not count unless they become long.
func (s situation) nextToForget(t Timing) action {
	switch c := s.child; {
	case c.forgetting:
		return awaitIdle
	case c.firstDrain.IsZero() && (s.nextLoss(t).IsEmpty() || c.pace.waits(s.now, t.Pace)):
		return wait
	case c.awaitingIdle.IsZero(), c.gaining > 0:
		return awaitIdle
	case c.idle, s.passed(c.awaitingIdle, t.IdleTimeout),
		s.passed(c.awaitingIdle, longReconcile+childmetrics.Refresh) && !c.inLongReconcile:
		return forget
	default:
		return awaitIdle
	}
}

// fault says why a running child cannot be left to run, if it cannot.
func (s situation) fault() string {
	switch c := s.child; {
	case c.deposed:
		return "another process has taken its leader-election Lease, and may work on every object"
	case s.filtered && !c.arrived && s.passed(c.started, patience):
		return "it does not use $KUBECONFIG, {kubeconfig} or --child-service-account-dir, and so could work on every object"
	case !c.heard.IsZero() && s.passed(c.heard, patience):
		return "its metrics have been silent for " + patience.String() + ", so it hangs or --child-metrics is wrong"
	default:
		return ""
	}
}

// whyStopped says what a stop is for.
func (s situation) whyStopped() string {
	switch c := s.child; {
	case s.share.IsEmpty():
		return "it has no share left"
	case c.outdated:
		return "the Ring's resources have changed, or a move has failed"
	case c.share != s.share:
		return "its share has changed"
	default:
		return "objects are draining"
	}
}

// mustStop reports whether the child is out of date, and there is nothing to gain by waiting for more changes.
func (s situation) mustStop(t Timing) bool {
	c := s.child
	outdated, draining := c.share != s.share, !c.firstDrain.IsZero()
	// If the table waits for this member, it must not wait for the others in turn.
	releasing := !c.share.Difference(s.share).IsEmpty()
	switch {
	case s.share.IsEmpty(), c.outdated, (outdated || draining) && !c.awaitingIdle.IsZero():
		return true
	case outdated:
		return s.settled(t, s.anyReleasing && !releasing)
	default:
		return draining && s.passed(c.started, shortestRun*t.Settle) &&
			(s.passed(c.lastDrain, t.Settle) || s.passed(c.firstDrain, longestDrainWait*t.Settle))
	}
}

func (s situation) settled(t Timing, moreToCome bool) bool {
	return !s.now.Before(s.actBy) || (!moreToCome && s.passed(s.shareChanged, t.Settle))
}

func (s situation) passed(since time.Time, d time.Duration) bool { return s.now.Sub(since) >= d }

// mayRelease reports whether the child cannot be working on an object whose drain was seen at that time. Otherwise it
// notes that the drain waits. Only a child that was started or swept later is sure not to have the object: an idle one
// may have a watch that lags, and start on the object afterwards.
func (s *situation) mayRelease(partition int, seen time.Time) bool {
	c := s.child
	if c == nil || !c.held().Has(partition) || seen.Before(cmp.Or(c.swept, c.started)) {
		return true
	}
	if c.firstDrain.IsZero() || seen.Before(c.firstDrain) {
		c.firstDrain = seen
	}
	if seen.After(c.lastDrain) {
		c.lastDrain = seen
	}
	return false
}
