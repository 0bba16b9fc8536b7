package childmetrics

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/signet-k8s/signet/internal/concurrent/sleep"
)

const (
	// Refresh is a little longer than a work queue takes to update the age of its oldest reconcile.
	Refresh = 600 * time.Millisecond
	// PollInterval is between two reads while something waits for the child's reconciles.
	PollInterval = 50 * time.Millisecond
)

// earlier tells when the reconciles that began before a moment have ended.
type earlier struct {
	moment time.Time
	ended  map[string]bool
	// last is the previous Sample, whose read began at lastBegan.
	last      Sample
	lastBegan time.Time
}

// haveEnded takes a Sample whose read began at some time after the moment.
func (e *earlier) haveEnded(began time.Time, sample Sample) bool {
	all := true
	for name, c := range sample {
		// A child that is starved or stopping shows a stale age. One that has changed was measured since the last read.
		last, wasRead := e.last[name]
		areLater := wasRead && c.Longest != last.Longest && e.lastBegan.Add(-c.longest()).After(e.moment)
		isIdle := c.isIdle() && (!c.OnlyQueue || began.Sub(e.moment) > Refresh)
		e.ended[name] = e.ended[name] || isIdle || areLater
		all = all && e.ended[name]
	}
	e.last, e.lastBegan = sample, began
	return all
}

// AwaitEarlier lets a child run for some time, and then waits until the reconciles that it has begun so far are over.
func AwaitEarlier(ctx context.Context, url string, first time.Duration) error {
	e := earlier{ended: map[string]bool{}}
	for {
		began, pause := time.Now(), PollInterval
		sample, err := Scrape(ctx, url)
		switch {
		case errors.Is(err, errNoControllers):
			return fmt.Errorf("the child's metrics do not show its reconciles: %w", err)
		case err != nil:
		case e.moment.IsZero(): // That time counts only from when the child is known to be running.
			e.moment, pause = time.Now().Add(first), first
		case e.haveEnded(began, sample):
			return nil
		}
		if !sleep.For(ctx, pause) {
			return errors.New("the child's reconciles have not ended in time")
		}
	}
}
