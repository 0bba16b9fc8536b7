package builtin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/signet-k8s/signet/internal/reconcile/batch"
	"github.com/signet-k8s/signet/internal/stamp"
)

const (
	listsAtOnce = 6
	// listTimeout keeps a request that is never answered from holding up a namespace's deletions for good.
	listTimeout = time.Minute
)

// familyList is what an uncached list found below a deleted owner, at any depth.
type familyList struct {
	// dependents come after their owners. Several families can share one, so they are not to be changed.
	dependents []*stamp.Object
	err        error
	made       time.Time
}

// listGroup is the deleted owners that share their lists.
type listGroup struct {
	actuator  *actuator
	namespace string
}

// listRequest is a deleted owner that waits for a list.
type listRequest struct {
	*deletion
	partition string
}

// requestList has the owner reconciled again once its family has been listed. It returns since when the
// owner has been waiting for that.
func (a *actuator) requestList(d *deletion, owner *object) time.Time {
	since, isNew := d.request()
	if isNew {
		a.lists.Add(listGroup{a, owner.Namespace}, owner.UID, listRequest{d, owner.Labels[a.rules.PartitionLabel]})
	}
	return since
}

// serveLists answers requestList until ctx ends.
func (r *ring) serveLists(ctx context.Context) {
	r.lists.Run(ctx, workers, func(group listGroup, requests map[types.UID]listRequest) batch.Cost {
		ctx, cancel := context.WithTimeout(ctx, listTimeout)
		defer cancel()
		began, partitions := time.Now(), map[types.UID]string{}
		for owner, request := range requests {
			partitions[owner] = request.partition
		}
		families, listed, err := r.listFamilies(ctx, group.actuator.resource, group.namespace, partitions)
		for owner, request := range requests {
			request.deliver(&familyList{dependents: families[owner], err: err, made: time.Now()})
			group.actuator.wake(request.key.NamespacedName)
		}
		return batch.Cost{Objects: listed, Time: time.Since(began)}
	})
}

// listFamilies finds the dependents of some owners, given with their partitions, by the owners' UIDs.
// It goes down a level at a time, so that it keeps no other object.
func (r *ring) listFamilies(ctx context.Context, res *stamp.Resource, namespace string, owners map[types.UID]string) (_ map[types.UID][]*stamp.Object, listed int, _ error) {
	families, rootsOf, partitions := map[types.UID][]*stamp.Object{}, map[types.UID]sets.Set[types.UID]{}, sets.New[string]()
	for owner, partition := range owners {
		rootsOf[owner] = sets.New(owner)
		partitions.Insert(partition)
	}
	roots := func(obj *stamp.Object) (found sets.Set[types.UID]) {
		for _, ref := range obj.OwnerReferences {
			found = found.Union(rootsOf[ref.UID])
		}
		return found
	}
	label := r.rules.PartitionLabel
	for _, level := range levelsBelow(res) {
		found := &levelList{ring: r, namespace: namespace, resources: level, byUID: map[types.UID]*stamp.Object{}}
		found.belongs = func(obj *stamp.Object) bool { return roots(obj).Len() > 0 }
		// A member of a family is in its root's partition, or on its way there. The partitions are listed
		// last, or one that arrived in between would be in no list, and its owner would not wait for it.
		if err := found.add(ctx, "!"+label, r.rules.DrainLabel); err != nil {
			return nil, listed, err
		}
		if err := found.add(ctx, fmt.Sprintf("%s in (%s)", label, strings.Join(sets.List(partitions), ","))); err != nil {
			return nil, listed, err
		}
		listed += found.listed
		for uid, obj := range found.byUID {
			rootsOf[uid] = roots(obj)
			for root := range rootsOf[uid] {
				families[root] = append(families[root], obj)
			}
		}
	}
	return families, listed, nil
}

// levelsBelow groups the resources below one so that each comes in a later group than its owners.
func levelsBelow(res *stamp.Resource) (levels [][]*stamp.Resource) {
	for rest := res.Descendants(); len(rest) > 0; {
		var level, deeper []*stamp.Resource
		for _, below := range rest {
			if slices.ContainsFunc(below.Owners, func(owner *stamp.Resource) bool { return slices.Contains(rest, owner) }) {
				deeper = append(deeper, below)
			} else {
				level = append(level, below)
			}
		}
		levels, rest = append(levels, level), deeper
	}
	return levels
}

// levelList collects the objects of one level that belong to the families.
type levelList struct {
	*ring
	namespace string
	resources []*stamp.Resource
	belongs   func(*stamp.Object) bool

	mu     sync.Mutex
	byUID  map[types.UID]*stamp.Object
	listed int
}

// add lists by each of the selectors.
func (l *levelList) add(ctx context.Context, selectors ...string) error {
	lists, ctx := errgroup.WithContext(ctx)
	lists.SetLimit(listsAtOnce)
	for _, res := range l.resources {
		for _, selector := range selectors {
			lists.Go(func() error {
				if err := l.objects.EachMetadata(ctx, res, l.namespace, selector, l.visit); err != nil {
					return fmt.Errorf("listing %s: %w", res.GroupResource(), err)
				}
				return nil
			})
		}
	}
	return lists.Wait()
}

func (l *levelList) visit(obj *stamp.Object) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.listed++; l.belongs(obj) {
		l.byUID[obj.UID] = obj
	} else {
		delete(l.byUID, obj.UID) // It may have been orphaned since an earlier list.
	}
	return nil
}
