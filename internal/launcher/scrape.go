package launcher

import (
	"context"
	"errors"
	"time"

	"github.com/signet-k8s/signet/internal/launcher/childmetrics"
	"github.com/signet-k8s/signet/internal/member/inflight"
	"github.com/signet-k8s/signet/internal/ring/placement"
)

const (
	// loadInterval spaces the reads of the child's metrics, except while the launcher waits for idleness.
	loadInterval = 3 * time.Second
	// longReconcile is one that holding events back would not hurry.
	longReconcile = 2 * time.Second
)

type scrape struct {
	began  time.Time
	sample childmetrics.Sample
	err    error
}

// holdsEvents reports whether the child should get no events for the moment, so that even a busy one becomes idle. It
// must go on serving, so that is for only a part of the time, and not during a reconcile that would outlast it.
func (c *child) holdsEvents(now time.Time) bool {
	const cycle = 4 * longReconcile
	return !c.awaitingIdle.IsZero() && c.scrapeErr == nil && !c.inLongReconcile &&
		now.Sub(c.awaitingIdle)%cycle < longReconcile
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
		s.log.Error(result.err, "Cannot read the child's metrics; retrying")
	}
	c.scrapes, c.scraped, c.scrapeErr = nil, now, result.err
	c.hadControllers = c.hadControllers || result.err == nil
	// Metrics that answer but have never shown a controller are those of a child that stands by, or can show nothing.
	idle := result.sample.Idle() || (!c.hadControllers && !errors.Is(result.err, childmetrics.ErrSilent))
	var text string
	if result.err == nil && state.Ring != nil {
		measure, interval := placement.BalanceOf(state.Ring)
		if report := c.meter.Add(now, result.sample, c.share.Len(), measure, interval); report != nil {
			text = report.Encode(measure)
		}
	}
	s.locked(func() {
		s.load = text
		c.inLongReconcile = result.sample.Longest() > longReconcile
		if !errors.Is(result.err, childmetrics.ErrSilent) {
			c.heard = now
		}
		c.idle = idle && !c.awaitingIdle.IsZero() && !result.began.Before(c.awaitingIdle)
	})
}
