package childmetrics

import (
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance/load"
)

// A child reconciles every object when it starts. If that counted as load, each move would call for another. It is
// taken to be over once the queues are empty and the workers idle, within these limits.
const shortestWarmUp, longestWarmUp = 2 * time.Second, time.Minute

// Meter works out the load of one run of the child. It is not safe for concurrent use.
type Meter struct {
	Started time.Time
	// controllers is nil until the warm-up is over.
	controllers map[string]*rates
}

type rates struct {
	last Controller
	// progressed is when the controller last ended a pass or began one after being idle.
	progressed   time.Time
	busy, passes load.Rate
}

// Add takes the next Sample, and returns the load of a child that has that many partitions, or nil if it is not known
// yet. The child cannot say which partition its work was for, so the report has only their sum. It has no count of
// objects.
func (m *Meter) Add(
	now time.Time, sample Sample, partitions int, measure v1alpha1.BalanceMeasure, window time.Duration,
) *load.Report {
	measured := m.controllers != nil
	if !measured {
		if age := now.Sub(m.Started); age < shortestWarmUp || (age < longestWarmUp && !sample.caughtUp()) {
			return nil
		}
		m.controllers = map[string]*rates{}
	}
	report, total := &load.Report{}, 0.0
	for name, c := range sample {
		r := m.controllers[name]
		if r == nil {
			r = &rates{last: c, progressed: now}
			m.controllers[name] = r
		}
		r.busy.Add(max(c.Seconds-r.last.Seconds, 0))
		r.passes.Add(max(c.Reconciles-r.last.Reconciles, 0))
		busy, passes := r.busy.Read(now, window), r.passes.Read(now, window)
		if r.last.Active == 0 || c.Reconciles != r.last.Reconciles {
			r.progressed = now
		}
		// The child counts a pass only at its end, which may be a window or more away.
		r.last, total = c, total+busy
		if passes == 0 {
			busy = c.Active * min(now.Sub(r.progressed).Seconds()/window.Seconds(), 1)
		}
		report.Demand = max(report.Demand, (busy+load.Backlog(c.Queued, busy, passes, window))/max(c.Workers, c.Active, 1))
	}
	if !measured {
		return nil
	}
	// A sum of no objects would say that the partitions are empty.
	if measure != v1alpha1.BalanceByObjects {
		report.Rest, report.RestCount = load.Amount{Busy: int64(total * load.Worker)}, partitions
	}
	return report
}

func (s Sample) caughtUp() bool {
	for _, c := range s {
		if c.Queued > 0 {
			return false
		}
	}
	return s.Idle()
}
