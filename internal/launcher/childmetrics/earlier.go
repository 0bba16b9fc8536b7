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
	// youngSince has, for each controller, since when it has shown only reconciles that began after the moment.
	youngSince map[string]time.Time
	ended      map[string]bool
}

// haveEnded takes a Sample whose read began at some time after the moment.
func (e earlier) haveEnded(began time.Time, sample Sample) bool {
	all := true
	for name, c := range sample {
		oldest := began.Add(-c.longest() - Refresh)
		switch {
		case c.Active == 0:
			e.ended[name] = true
		case !c.HasLongest || !oldest.After(e.moment):
			delete(e.youngSince, name)
		case e.youngSince[name].IsZero():
			e.youngSince[name] = began
		// A child that has just been woken or starved shows a stale age, so one Sample is not enough.
		case began.Sub(e.youngSince[name]) >= Refresh:
			e.ended[name] = true
		}
		all = all && e.ended[name]
	}
	return all
}

// AwaitEarlier lets a child run for some time, and then waits until the reconciles that it has begun so far are over.
func AwaitEarlier(ctx context.Context, url string, first time.Duration) error {
	e := earlier{youngSince: map[string]time.Time{}, ended: map[string]bool{}}
	for {
		began, pause := time.Now(), PollInterval
		sample, err := Scrape(ctx, url)
		switch {
		case errors.Is(err, ErrSilent):
		case err != nil:
			return fmt.Errorf("the child's metrics do not show its reconciles: %w", err)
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
