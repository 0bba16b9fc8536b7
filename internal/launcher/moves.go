package launcher

import (
	"context"
	"time"

	"github.com/signet-k8s/signet/internal/launcher/childmetrics"
	"github.com/signet-k8s/signet/internal/launcher/proxy"
	"github.com/signet-k8s/signet/internal/member/inflight"
)

// outcome is how a change of a running child's share has ended. done is for the supervisor to call if it succeeded.
type outcome struct {
	err  error
	done func()
}

// move changes the running child's share in the background.
func (s *supervisor) move(change func(context.Context, *proxy.Session) error, done func()) {
	c := &s.child
	c.meter = childmetrics.Meter{Started: time.Now()} // The passes that a move causes are no load.
	ctx, session, outcomes := c.ctx, c.session, c.moved
	go func() {
		select {
		case outcomes <- outcome{change(ctx, session), done}:
		case <-ctx.Done():
		}
	}()
}

func (s *supervisor) handleMove(result outcome) {
	switch c := &s.child; {
	case c.killed || !c.signalled.IsZero(): // Its metrics no longer show its work, so only its end counts.
	case result.err == nil:
		result.done()
	default:
		s.log.Error(result.err, "Cannot change the share of the running child, so it is restarted")
		s.locked(func() { c.outdated, c.forgetting = true, false })
	}
}

func (s *supervisor) grow(state inflight.Snapshot) {
	c := &s.child
	gained := s.begin(state, state.Granted.Difference(c.held()))
	if gained.IsEmpty() {
		return
	}
	s.locked(func() {
		c.share = c.share.Union(gained)
		c.gaining++
	})
	s.move(func(ctx context.Context, session *proxy.Session) error { return session.Grow(ctx, gained) }, func() {
		s.log.Info("Added partitions to the running child", "partitions", gained.String())
		s.locked(func() { c.gaining-- })
	})
}

func (s *supervisor) forget(state inflight.Snapshot) {
	c, began := &s.child, time.Now()
	// Even a child whose reconciles are short needs some time to show that the earlier ones have ended.
	url, limit := s.opts.MetricsURL, s.timing.IdleTimeout+2*longReconcile
	loss := proxy.Loss{
		Partitions: s.situation.nextLoss(s.timing),
		AwaitReconciles: func(ctx context.Context, digestion time.Duration) error {
			ctx, cancel := context.WithTimeout(ctx, limit)
			defer cancel()
			return childmetrics.AwaitEarlier(ctx, url, digestion)
		},
	}
	s.locked(func() {
		loss.Draining = !c.firstDrain.IsZero()
		c.share, c.leaving = c.share.Difference(loss.Partitions), loss.Partitions
		c.forgetting, c.idle = true, false
	})
	var objects int
	perObject := c.sample.PerObject()
	s.move(func(ctx context.Context, session *proxy.Session) (err error) {
		objects, err = session.Forget(ctx, loss)
		return err
	}, func() {
		s.log.Info("The running child has forgotten objects",
			"objects", objects, "partitions", loss.Partitions.String(), "draining", loss.Draining)
		s.locked(func() {
			c.forgot(began, loss.Draining)
			c.pace.gave(time.Now(), loss.Partitions.Len(), time.Duration(objects)*perObject, releasingMembers(state))
		})
		for p := range loss.Partitions.All() {
			c.endWork[p]()
			delete(c.endWork, p)
		}
	})
}

func releasingMembers(state inflight.Snapshot) (count int) {
	if state.Ring == nil {
		return 0
	}
	for _, row := range state.Ring.Status.Members {
		count += oneIf(row.Releasing != "")
	}
	return count
}
