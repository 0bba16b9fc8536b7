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

	"github.com/signet-k8s/signet/test/chaos/history"
	"github.com/signet-k8s/signet/test/testbed"
)

const (
	restartDelay = 500 * time.Millisecond
	reportDelay  = 3 * leaseDuration
)

var crash = regexp.MustCompile(`(?m)^(panic: |fatal error: ).*|.*Observed a panic.*`)

// replica is a server, a member or a launcher. It is one process after another, as a container is.
type replica struct {
	name       string
	number     int
	link       *link
	kubeconfig string
	current    atomic.Pointer[process]
	// pod is nil while the replica is the spare, which a rollout starts its next Pod on.
	pod atomic.Pointer[pod]
	// mayExit is set for a server, which ends when it loses leadership. A member outlives every fault but a restore.
	mayExit bool
}

// process is one life of a replica.
type process struct {
	*testbed.Process
	name string
	// doomed is held by a pause, and for good by a signal that ends the process.
	doomed    sync.Mutex
	signalled atomic.Bool
	// reportLate keeps its end from the Pod's status until its successor is at work.
	reportLate atomic.Bool
	// outOfMemory has a kill reported as the kernel's.
	outOfMemory atomic.Bool
}

// launchFunc starts a process of that name. ctx ends when the process does.
type launchFunc func(ctx context.Context, r *replica, name string, env []string) (*testbed.Process, error)

// supervise restarts a replica whenever it exits, as a kubelet would.
func (s *stage) supervise(ctx context.Context, r *replica, launch launchFunc) {
	var reports sync.WaitGroup
	defer reports.Wait()
	for life := 1; ctx.Err() == nil; sleep(ctx, restartDelay) {
		pod := r.pod.Load()
		if pod == nil {
			continue
		}
		p := &process{name: fmt.Sprintf("%s-%d", r.name, life)}
		life++
		s.createPod(ctx, pod)
		container, err := s.NewContainer(pod.Pod)
		if err == nil {
			s.history.Add(history.Record{Type: history.Started, Process: p.name, Name: pod.Name})
			err = s.live(ctx, r, p, launch, append(container.Env(), "SIGNET_REVISION="+pod.revision))
		}
		if err != nil {
			s.t.Errorf("running %s: %v", r.name, err)
			return
		}
		ended := testbed.Ending(p.Process, p.outOfMemory.Load())
		reports.Go(func() {
			if p.reportLate.Load() {
				sleep(ctx, reportDelay)
			}
			_ = container.ReportEnd(ctx, s.Client, ended) // With no Pod or no API server, the Lease is waited out.
		})
	}
}

func (s *stage) live(ctx context.Context, r *replica, p *process, launch launchFunc, env []string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	began := time.Now()
	started, err := launch(ctx, r, p.name, env)
	if err != nil {
		return err
	}
	p.Process = started
	r.current.Store(p)
	select {
	case <-started.Done():
	case <-ctx.Done():
		started.Kill()
	}
	r.current.Store(nil)
	exit, log := history.Record{At: time.Now(), Type: history.Exited, Process: p.name}, started.Log()
	exit.Error = crash.FindString(log)
	if exit.Error == "" && !r.mayExit && !p.signalled.Load() && ctx.Err() == nil && !s.endedForRestore(began, log) {
		exit.Error = fmt.Sprintf("it ended unasked: %v", started.Wait())
	}
	s.history.Add(exit)
	return os.WriteFile(filepath.Join(s.dir, p.name+".log"), []byte(log), 0o600)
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
