//go:build chaos

package chaos

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/signet-k8s/signet/internal/testbed"
	"github.com/signet-k8s/signet/test/chaos/history"
)

const restartDelay = 500 * time.Millisecond

var crash = regexp.MustCompile(`(?m)^(panic: |fatal error: ).*|.*Observed a panic.*`)

// replica is a server or a member. It is one process after another, as a container is.
type replica struct {
	name       string
	link       *link
	kubeconfig string
	current    atomic.Pointer[process]
	// mayExit is set for a server, which ends when it loses leadership. A member outlives every fault.
	mayExit bool
}

// process is one life of a replica.
type process struct {
	*testbed.Process
	name string
	// doomed is held by a pause, and for good by a signal that ends the process.
	doomed    sync.Mutex
	signalled atomic.Bool
}

// launcher starts a process of that name. ctx ends when the process does.
type launcher func(ctx context.Context, r *replica, name string) (*testbed.Process, error)

// supervise restarts a replica whenever it exits, as a kubelet would.
func (s *stage) supervise(ctx context.Context, r *replica, launch launcher) {
	for life := 1; ctx.Err() == nil; life++ {
		if err := s.live(ctx, r, fmt.Sprintf("%s-%d", r.name, life), launch); err != nil {
			s.t.Errorf("running %s: %v", r.name, err)
			return
		}
		sleep(ctx, restartDelay)
	}
}

func (s *stage) live(ctx context.Context, r *replica, name string, launch launcher) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	started, err := launch(ctx, r, name)
	if err != nil {
		return err
	}
	p := &process{Process: started, name: name}
	r.current.Store(p)
	select {
	case <-started.Done():
	case <-ctx.Done():
		started.Kill()
	}
	r.current.Store(nil)
	exit, log := history.Record{At: time.Now(), Type: history.Exited, Process: name}, started.Log()
	if exit.Error = crash.FindString(log); exit.Error == "" && !r.mayExit && !p.signalled.Load() && ctx.Err() == nil {
		exit.Error = fmt.Sprintf("it ended unasked: %v", started.Wait())
	}
	s.history.Add(exit)
	return os.WriteFile(filepath.Join(s.dir, name+".log"), []byte(log), 0o600)
}

// claim returns a replica's process, unless there is none or a signal is already at work on it.
func (r *replica) claim() *process {
	if p := r.current.Load(); p != nil && p.doomed.TryLock() {
		return p
	}
	return nil
}

// end signals a claimed process. One that ignores SIGTERM is killed after a Pod's default grace period.
func (s *stage) end(p *process, signal syscall.Signal) {
	p.signalled.Store(true)
	p.Signal(signal)
	s.faults.Go(func() {
		select {
		case <-p.Done():
		case <-time.After(30 * time.Second):
			s.t.Logf("%s outlasted its grace period", p.name)
			p.Kill()
		}
	})
}

// pause stops a claimed process for a while.
func (s *stage) pause(p *process, span time.Duration) {
	since := time.Now()
	p.Signal(syscall.SIGSTOP)
	s.faults.Go(func() {
		defer p.doomed.Unlock()
		time.Sleep(span)
		p.Signal(syscall.SIGCONT)
		s.history.Add(history.Record{Type: history.Paused, Process: p.name, Since: since})
	})
}
