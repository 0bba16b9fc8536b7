package shardtest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/signet-k8s/signet/internal/concurrent/sleep"
)

const (
	waitTimeout  = time.Minute
	pollInterval = 20 * time.Millisecond
)

// permanent is an error that more waiting cannot cure.
type permanent struct{ error }

// await calls check until it returns nil or a permanent error. If it gives up, it says what check last said.
func await(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	var last error
	for {
		err := check(ctx)
		if final, ok := errors.AsType[permanent](err); ok {
			return final.error
		} else if err == nil {
			return nil
		}
		// A request that ctx cut short says less than the check before it.
		if last == nil || !errors.Is(err, ctx.Err()) {
			last = err
		}
		if !sleep.For(ctx, pollInterval) {
			return fmt.Errorf("%w: %w", ctx.Err(), last)
		}
	}
}

// process is a running manager.
type process struct {
	name   string
	cancel context.CancelFunc
	done   chan struct{}
	err    error // set before done is closed
}

func startProcess(name string, mgr manager.Manager) *process {
	ctx, cancel := context.WithCancel(context.Background())
	p := &process{name: name, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		if err := mgr.Start(ctx); err != nil {
			p.err = fmt.Errorf("%s failed: %w", name, err)
		}
	}()
	return p
}

// checkRunning returns a permanent error once the process has ended.
func (p *process) checkRunning() error {
	select {
	case <-p.done:
		return permanent{errors.Join(fmt.Errorf("%s has stopped", p.name), p.err)}
	default:
		return nil
	}
}

func (p *process) stop(ctx context.Context) error {
	p.cancel()
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	select {
	case <-p.done:
		return p.err
	case <-ctx.Done():
		return fmt.Errorf("%s is still running, perhaps in a reconcile that ignores its context: %w", p.name, ctx.Err())
	}
}
