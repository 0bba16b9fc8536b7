package proxy

import (
	"context"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/sleep"
	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
	"github.com/signet-k8s/signet/internal/kube/request"
)

const (
	// gainTimeout and lossTimeout limit the wait for one resource's watches. A loss also waits for expected ones.
	gainTimeout, lossTimeout = 30 * time.Second, longestReconnect + 5*time.Second
	// briefWait is how long owners wait for a watch of their dependents that is about to open.
	briefWait = time.Second
	// digestion is the least time that the child gets to store one resource's gained objects, before their owners come.
	digestion = 20 * time.Millisecond
	// lossDigestion is the same for deletions. Nothing else guards that wait, so it outlasts a spell of CPU throttling.
	lossDigestion = 250 * time.Millisecond
	// conflictPause is how long events pass after a conflict.
	conflictPause = 300 * time.Millisecond
	// doubtPeriod is how long after a gain the child may still lack part of a family.
	doubtPeriod = 500 * time.Millisecond
)

// moves are made one at a time.
type moves struct {
	mu sync.Mutex
	// inDoubt counts the gains of each partition whose families the child may not have whole.
	inDoubt syncmap.Map[int, int]
}

func (m *moves) doubt(partitions set, change int) {
	for p := range partitions.All() {
		m.inDoubt.Update(p, func(count int) int { return count + change })
	}
}

// Grow gives the child the objects of more partitions, dependents first. After an error it must be restarted.
func (s *Session) Grow(ctx context.Context, partitions v1alpha1.PartitionSet) error {
	s.moves.mu.Lock()
	defer s.moves.mu.Unlock()
	s.moves.doubt(partitions, 1)
	dependents := map[*feed]int{}
	for _, res := range s.scope.resources {
		f, began := s.feeds[res.name], time.Now()
		number := f.change(partitions, set{}, false)
		if !await(ctx, gainTimeout, func() bool { return f.hasGiven(number) }) {
			return fmt.Errorf("the child's watches of %s have not taken the gained objects", res.name)
		}
		if len(res.owners) > 0 {
			dependents[f] = number
			await(ctx, briefWait, func() bool { return f.isComplete(number) })
			sleep.For(ctx, digestion+time.Since(began)/2)
		}
	}
	go s.endDoubt(ctx, partitions, dependents)
	for name, f := range s.feeds {
		f.settle(partitions, s.currentVersion(ctx, name))
	}
	return nil
}

// endDoubt waits for the informers that were between two watches during a gain, and so got their dependents late.
func (s *Session) endDoubt(ctx context.Context, partitions set, views map[*feed]int) {
	for f, number := range views {
		await(ctx, longestReconnect, func() bool { return f.isComplete(number) })
	}
	sleep.For(ctx, doubtPeriod)
	s.moves.doubt(partitions, -1)
}

// Loss is what a child is to forget.
type Loss struct {
	Partitions v1alpha1.PartitionSet
	// Draining adds the draining objects of the partitions that it keeps.
	Draining bool
	// AwaitReconciles gives the child some time to store what it has read, and returns once the reconciles that began
	// before the end of that time are over.
	AwaitReconciles func(ctx context.Context, digestion time.Duration) error
}

// Forget shows the child some objects as deleted, and returns once it has stopped working on them. Owners go first, or
// their running reconciles would make their dependents again. After an error the child must be restarted.
//
// It returns how many objects of the topmost resources the child was told of.
func (s *Session) Forget(ctx context.Context, loss Loss) (roots int, _ error) {
	for depth, level := range s.scope.levels() {
		began := time.Now()
		if err := s.takeAway(ctx, level, loss); err != nil {
			return 0, err
		}
		for _, res := range level {
			taken := s.feeds[res.name].taken.Swap(0)
			if depth == 0 {
				roots += int(taken)
			}
		}
		if err := loss.AwaitReconciles(ctx, lossDigestion+time.Since(began)/2); err != nil {
			return 0, err
		}
	}
	return roots, nil
}

func (s *Session) takeAway(ctx context.Context, resources []resource, loss Loss) error {
	s.moves.mu.Lock()
	defer s.moves.mu.Unlock()
	for _, res := range resources {
		f := s.feeds[res.name]
		number := f.change(set{}, loss.Partitions, loss.Draining)
		if !await(ctx, lossTimeout, func() bool { return f.isComplete(number) }) {
			return fmt.Errorf("the child's watches of %s have not taken the deletions", res.name)
		}
		f.settle(loss.Partitions, s.currentVersion(ctx, res.name))
	}
	return nil
}

func await(ctx context.Context, limit time.Duration, done func() bool) bool {
	poll := func(context.Context) (bool, error) { return done(), nil }
	return wait.PollUntilContextTimeout(ctx, 2*time.Millisecond, limit, true, poll) == nil
}

// currentVersion is empty if it cannot be read. A later watch may then be told of a move again.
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
//
// A hold pauses after a write of the child's has met a conflict. A running reconcile may need the event of its own last
// write, as Flux's do, and would fail without it.
func (s *Session) Hold(on bool, current Scope) {
	on = on && time.Since(ptr.Deref(s.conflicted.Load(), time.Time{})) > conflictPause
	for name, f := range s.feeds {
		_, remains := current.find(name)
		f.hold(on || !remains)
	}
}
