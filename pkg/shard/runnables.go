package shard

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// warmable is implemented by controllers. Warmup returns once their sources have synced.
type warmable interface {
	Warmup(context.Context) error
}

// runnables runs what has been added to a Member, and tells when all of it is ready for work.
type runnables struct {
	warming   atomic.Int32  // how many have been added and are not yet warm
	warm      chan struct{} // closed once there is a runnable and none is warming up
	closeWarm sync.Once
	running   sync.WaitGroup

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
		r.running.Go(func() {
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

// wait refuses new runnables, and waits for those that were started.
func (r *runnables) wait() {
	r.mu.Lock()
	r.ended = true
	r.mu.Unlock()
	r.running.Wait()
}
