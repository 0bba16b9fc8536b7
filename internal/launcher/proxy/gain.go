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
		given := func(context.Context) (bool, error) { return f.hasGiven(partitions), nil }
		if err := wait.PollUntilContextTimeout(ctx, 2*time.Millisecond, gainTimeout, true, given); err != nil {
			return fmt.Errorf("the child's watches of %s have not taken the gained objects: %w", res.name, err)
		}
		if len(res.owners) > 0 {
			sleep.For(ctx, digestion+time.Since(began)/2)
		}
	}
	time.AfterFunc(doubtPeriod, func() { s.gains.doubt(partitions, -1) })
	for name, f := range s.feeds {
		f.settle(s.currentVersion(ctx, name))
	}
	return nil
}

// currentVersion is empty if it cannot be read. Each later watch then gets the gained objects again, which is harmless.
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
