package launcher

import (
	"context"
	"errors"
	"time"

	"github.com/signet-k8s/signet/internal/launcher/childmetrics"
	"github.com/signet-k8s/signet/internal/member/inflight"
	"github.com/signet-k8s/signet/internal/ring/placement"
)

// loadInterval spaces the reads of the child's metrics, except while the launcher waits for idleness.
const loadInterval = 3 * time.Second

type scrape struct {
	began  time.Time
	sample childmetrics.Sample
	err    error
}

// holdsEvents reports whether the child should get no events for the moment. One that forgets need not become idle.
func (s *supervisor) holdsEvents(now time.Time) bool {
	c := &s.child
	if c.awaitingIdle.IsZero() || s.situation.keepsChild(s.timing) {
		c.hold = hold{}
		return false
	}
	return c.scrapeErr == nil && c.hold.isOn(now, c.sample.Longest())
}

// checkMetricsAreFree must be called while no child is running. Another controller's idleness would pass for the
// child's.
func (s *supervisor) checkMetricsAreFree(ctx context.Context) error {
	if s.opts.MetricsURL == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if sample, _ := childmetrics.Scrape(ctx, s.opts.MetricsURL); len(sample) > 0 {
		return errors.New("another controller serves the address of --child-metrics")
	}
	return nil
}

func (s *supervisor) scrapeIfDue(ctx context.Context, now time.Time) {
	c, interval := &s.child, loadInterval
	if c.run == nil || c.scrapes != nil || s.opts.MetricsURL == "" {
		return
	}
	if !c.awaitingIdle.IsZero() && !c.forgetting {
		interval = childmetrics.PollInterval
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
		s.log.Error(result.err, "Cannot see the child's reconciles at --child-metrics, which a move needs to spare them")
	}
	c.scrapes, c.scraped, c.sample, c.scrapeErr = nil, now, result.sample, result.err
	s.locked(func() { c.note(now, result.sample) })
	// Metrics that answer but have never shown a controller are those of a child that stands by, or can show nothing.
	idle := result.sample.Idle() || (!c.hadControllers && !errors.Is(result.err, childmetrics.ErrSilent))
	if result.err == nil {
		s.activity.add(now, result.sample)
	}
	var text string
	if result.err == nil && state.Ring != nil {
		measure, interval := placement.BalanceOf(state.Ring)
		if report := c.meter.Add(now, result.sample, c.share.Len(), measure, interval); report != nil {
			text = report.Encode(measure)
		}
	}
	s.locked(func() {
		s.load = text
		if !errors.Is(result.err, childmetrics.ErrSilent) {
			c.heard = now
		}
		c.idle = idle && !c.forgetting && !c.awaitingIdle.IsZero() && !result.began.Before(c.awaitingIdle)
	})
}
