package builtin

import (
	"context"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/signet-k8s/signet/internal/kube/family"
	"github.com/signet-k8s/signet/internal/reconcile/batch"
	"github.com/signet-k8s/signet/internal/stamp"
)

// listTimeout keeps a request that is never answered from holding up a namespace's deletions for good.
const listTimeout = time.Minute

// listGroup identifies the deleted owners that share their lists.
type listGroup struct {
	actuator  *actuator
	namespace string
}

// listRequest is a deleted owner that waits for a list.
type listRequest struct {
	*deletion
	owner *stamp.Object
}

// requestList has the owner reconciled again once its family has been listed. It returns since when the
// owner has been waiting for that.
func (a *actuator) requestList(d *deletion, owner *object) time.Time {
	if d.requested.IsZero() {
		d.requested = time.Now()
		d.changed.Store(false)
		a.lists.Add(listGroup{a, owner.Namespace}, owner.UID, listRequest{d, a.stampObject(owner.DeepCopy())})
	}
	return d.requested
}

// serveLists answers requestList until ctx ends.
func (r *ring) serveLists(ctx context.Context) {
	r.lists.Run(ctx, workers, func(group listGroup, requests map[types.UID]listRequest) batch.Cost {
		ctx, cancel := context.WithTimeout(ctx, listTimeout)
		defer cancel()
		var owners []*stamp.Object
		for _, request := range requests {
			owners = append(owners, request.owner)
		}
		began := time.Now()
		tree, err := r.listFamilies(ctx, group.namespace, owners)
		for _, request := range requests {
			request.list.Store(&familyList{dependents: tree.Descendants(request.owner), err: err, made: time.Now()})
			group.actuator.enqueue(request.key.NamespacedName)
		}
		return batch.Cost{Objects: tree.Listed, Time: time.Since(began)}
	})
}

// listFamilies reads only the objects that are in an owner's partition, or may be on their way there. The
// partitions are listed last. Otherwise an object that arrived in between would be in no list, and its
// owner would not wait for it.
func (r *ring) listFamilies(ctx context.Context, namespace string, owners []*stamp.Object) (*family.Tree, error) {
	label, partitions := r.rules.PartitionLabel, sets.New[string]()
	for _, owner := range owners {
		partitions.Insert(owner.Labels[label])
	}
	return family.Query{Rules: r.rules, Namespace: namespace, Rounds: [][]string{
		{"!" + label, r.rules.DrainLabel},
		{fmt.Sprintf("%s in (%s)", label, strings.Join(sets.List(partitions), ","))},
	}}.List(ctx, r.objects, owners...)
}
