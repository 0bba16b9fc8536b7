package proxy

import (
	"context"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/sleep"
	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
	"github.com/signet-k8s/signet/internal/kube/request"
)

const (
	// gainTimeout limits the wait for one resource's watches.
	gainTimeout = 30 * time.Second
	// briefWait is how long owners wait for a watch of their dependents that is about to open.
	briefWait = time.Second
	// digestion is the least time that the child gets to store one resource's objects, before their owners come.
	digestion = 20 * time.Millisecond
	// doubtPeriod is how long after a gain the child may still lack part of a family.
	doubtPeriod = 500 * time.Millisecond
)

// gains are made one at a time.
type gains struct {
	mu sync.Mutex
	// inDoubt counts the gains of each partition whose families the child may not have whole.
	inDoubt syncmap.Map[int, int]
}

func (g *gains) doubt(partitions set, change int) {
	for p := range partitions.All() {
		g.inDoubt.Update(p, func(count int) int { return count + change })
	}
}

// Grow gives the child the objects of more partitions, dependents first. After an error it must be restarted.
func (s *Session) Grow(ctx context.Context, partitions v1alpha1.PartitionSet) error {
	s.gains.mu.Lock()
	defer s.gains.mu.Unlock()
	s.gains.doubt(partitions, 1)
	for _, res := range s.scope.resources {
		f, began := s.feeds[res.name], time.Now()
		f.grow(partitions)
		if !await(ctx, gainTimeout, func() bool { return f.hasGiven(partitions) }) {
			return fmt.Errorf("the child's watches of %s have not taken the gained objects", res.name)
		}
		if len(res.owners) > 0 {
			await(ctx, briefWait, func() bool { return f.isComplete(partitions) })
			sleep.For(ctx, digestion+time.Since(began)/2)
		}
	}
	go s.endDoubt(ctx, partitions)
	for name, f := range s.feeds {
		f.settle(s.currentVersion(ctx, name))
	}
	return nil
}

// endDoubt waits for the informers that were between two watches during a gain, and so got their dependents late.
func (s *Session) endDoubt(ctx context.Context, partitions set) {
	for _, f := range s.feeds {
		if len(f.resource.owners) > 0 {
			await(ctx, longestReconnect, func() bool { return f.isComplete(partitions) })
		}
	}
	sleep.For(ctx, doubtPeriod)
	s.gains.doubt(partitions, -1)
}

func await(ctx context.Context, limit time.Duration, done func() bool) bool {
	poll := func(context.Context) (bool, error) { return done(), nil }
	return wait.PollUntilContextTimeout(ctx, 2*time.Millisecond, limit, true, poll) == nil
}

// currentVersion is empty if it cannot be read. A later watch may then get the gained objects again.
func (s *Session) currentVersion(ctx context.Context, resource schema.GroupResource) string {
	ctx, cancel := context.WithTimeout(ctx, request.Timeout)
	defer cancel()
	served, err := s.opts.Mapper.ResourceFor(resource.WithVersion(""))
	if err != nil {
		return ""
	}
	page, err := s.objects.Resource(served).List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return ""
	}
	return page.ResourceVersion
}

// Hold keeps the events of the Ring's resources from the child, so that it can become idle, or lets them pass again.
// Those of a resource that has left the Ring stay held, because its objects would look deleted as their labels come
// off.
func (s *Session) Hold(on bool, current Scope) {
	for name, f := range s.feeds {
		_, remains := current.find(name)
		f.hold(on || !remains)
	}
}
