package shard

import (
	"context"
	"errors"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// warmable is a controller: Warmup returns once its sources have synced.
type warmable interface {
	Warmup(context.Context) error
}

// runnables are what has been added to a Member.
type runnables struct {
	failed  chan error
	warm    chan struct{} // closed once there is a runnable and none is warming up
	running sync.WaitGroup

	mu      sync.Mutex
	waiting []manager.Runnable
	ctx     context.Context // set once they may run
	cold    int
	ended   bool
}

func newRunnables() *runnables {
	return &runnables{failed: make(chan error, 1), warm: make(chan struct{})}
}

func (r *runnables) add(runnable manager.Runnable) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended {
		return errors.New("the member has stopped")
	}
	r.cold++
	if r.ctx == nil {
		r.waiting = append(r.waiting, runnable)
	} else {
		r.launch(runnable)
	}
	return nil
}

// start runs the runnables under ctx once the cache is up. It returns when stop ends or one fails.
func (r *runnables) start(stop, ctx context.Context, c cache.Cache) error {
	if !c.WaitForCacheSync(stop) {
		return nil
	}
	r.mu.Lock()
	if !r.ended {
		r.ctx = ctx
		for _, runnable := range r.waiting {
			r.launch(runnable)
		}
	}
	r.waiting = nil
	r.mu.Unlock()

	select {
	case <-stop.Done():
		return nil
	case err := <-r.failed:
		return err
	}
}

func (r *runnables) launch(runnable manager.Runnable) {
	ctx := r.ctx
	r.running.Go(func() {
		if controller, ok := runnable.(warmable); ok {
			if err := controller.Warmup(ctx); err != nil {
				r.fail(err)
				return
			}
		}
		r.warmedUp()
		if err := runnable.Start(ctx); err != nil {
			r.fail(err)
		}
	})
}

func (r *runnables) warmedUp() {
	r.mu.Lock()
	defer r.mu.Unlock()
	select {
	case <-r.warm:
	default:
		if r.cold--; r.cold == 0 {
			close(r.warm)
		}
	}
}

func (r *runnables) fail(err error) {
	select {
	case r.failed <- err:
	default: // The first failure stops the member.
	}
}

func (r *runnables) awaitWarm(ctx context.Context) bool {
	select {
	case <-r.warm:
		return true
	case <-ctx.Done():
		return false
	}
}

// wait refuses new runnables, and waits for those that were started.
func (r *runnables) wait() {
	r.mu.Lock()
	r.ended = true
	r.mu.Unlock()
	r.running.Wait()
}
