package shard

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// stopTimeout is how long a controller may take to stop once guarded work has ended. In controller-runtime
// v0.23 and v0.24, one that is stopped with a backlog and several workers can deadlock in its queue.
const stopTimeout = 5 * time.Second

// warmable is implemented by controllers. Warmup returns once their sources have synced.
type warmable interface {
	Warmup(context.Context) error
}

// runnables runs what has been added to a Member, and tells when all of it is ready for work.
type runnables struct {
	warming   atomic.Int32  // how many have been added and are not yet warm
	warm      chan struct{} // closed once there is a runnable and none is warming up
	closeWarm sync.Once
	// controllers are the running runnables that can be warmed up, and others the rest.
	controllers, others sync.WaitGroup

	mu           sync.Mutex
	waiting      []manager.Runnable
	launch       func(manager.Runnable) // set once they may run
	added, ended bool
}

func (r *runnables) add(runnable manager.Runnable) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended {
		return errors.New("the member has stopped")
	}
	r.added = true
	r.warming.Add(1)
	if r.launch == nil {
		r.waiting = append(r.waiting, runnable)
	} else {
		r.launch(runnable)
	}
	return nil
}

func (r *runnables) isEmpty() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !r.added
}

// start runs the runnables under ctx, including those that are added later, and passes their errors to fail.
func (r *runnables) start(ctx context.Context, fail func(error)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.launch = func(runnable manager.Runnable) {
		group := &r.others
		if _, ok := runnable.(warmable); ok {
			group = &r.controllers
		}
		group.Go(func() {
			if err := r.run(ctx, runnable); err != nil {
				fail(err)
			}
		})
	}
	for _, runnable := range r.waiting {
		r.launch(runnable)
	}
	r.waiting = nil
}

func (r *runnables) run(ctx context.Context, runnable manager.Runnable) error {
	ctx, err := withWorkers(ctx, runnable)
	if err != nil {
		return err
	}
	if controller, ok := runnable.(warmable); ok {
		if err := controller.Warmup(ctx); err != nil {
			return err
		}
	}
	if r.warming.Add(-1) == 0 {
		r.closeWarm.Do(func() { close(r.warm) })
	}
	return runnable.Start(ctx)
}

// wait refuses new runnables, and waits for those that were started. It returns false if it gave up on a controller.
func (r *runnables) wait() bool {
	r.mu.Lock()
	r.ended = true
	r.mu.Unlock()
	r.others.Wait()
	stopped := make(chan struct{})
	go func() {
		r.controllers.Wait()
		close(stopped)
	}()
	select {
	case <-stopped:
		return true
	case <-time.After(stopTimeout):
		return false
	}
}
