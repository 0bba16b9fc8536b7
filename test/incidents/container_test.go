package incidents

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/signet-k8s/signet/internal/concurrent/sleep"
	"github.com/signet-k8s/signet/test/chaos/history"
	"github.com/signet-k8s/signet/test/testbed"
)

// container is a program that is started again whenever it exits.
type container struct {
	name string

	mu        sync.Mutex
	processes []*testbed.Process
}

// restartDelay is a kubelet's back-off after that many exits. The short run cannot wait for it.
func restartDelay(exits int) time.Duration {
	if exits == 1 || testing.Short() {
		return time.Second
	}
	return min(10*time.Second<<(exits-2), 5*time.Minute)
}

func (s *site) keepRunning(name, program string, args func(process string) []string) *container {
	c, ctx := &container{name: name}, s.t.Context()
	var kubelet sync.WaitGroup
	kubelet.Go(func() {
		for ; ctx.Err() == nil; sleep.For(ctx, restartDelay(c.starts())) {
			process := fmt.Sprint(name, "-", c.starts())
			p, err := s.Run(program, slices.Concat(s.flags, args(process))...)
			if err != nil {
				s.t.Error(err)
				return
			}
			c.mu.Lock()
			c.processes = append(c.processes, p)
			c.mu.Unlock()
			select {
			case <-p.Done():
				s.history.Add(history.Record{Type: history.Exited, Process: process})
			case <-ctx.Done():
				p.Kill()
				return
			}
		}
	})
	s.t.Cleanup(func() {
		kubelet.Wait()
		if s.t.Failed() || *logsFlag {
			s.t.Logf("The log of %s:\n%s", name, c.log())
		}
	})
	return c
}

func (c *container) starts() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.processes)
}

func (c *container) kill() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.processes[len(c.processes)-1].Kill()
}

// log returns the output of all its processes.
func (c *container) log() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var all strings.Builder
	for _, p := range c.processes {
		all.WriteString(p.Log())
	}
	return all.String()
}

// checkNoRestart fails the test if any of the programs has exited.
func (s *site) checkNoRestart(containers ...*container) {
	s.t.Helper()
	for _, c := range containers {
		testbed.Equal(s.t, "starts of "+c.name, c.starts(), 1)
	}
}
