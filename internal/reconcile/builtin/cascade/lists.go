package cascade

import (
	"context"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/signet-k8s/signet/internal/kube/family"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/reconcile/batch"
	"github.com/signet-k8s/signet/internal/stamp"
)

const (
	// listTimeout keeps a request that is never answered from holding up a namespace's deletions for good.
	listTimeout = time.Minute
	listsAtOnce = 8
)

// listGroup identifies the deleted owners that share their lists.
type listGroup struct {
	resource  *stamp.Resource
	namespace string
}

// listRequest is a deleted owner that waits for a list.
type listRequest struct {
	deletion *Deletion
	owner    *stamp.Object
	listed   func()
}

// Lister lists the families of a Ring's deleted owners, uncached.
type Lister struct {
	rules    *stamp.Rules
	objects  *objects.Client
	requests *batch.Queue[listGroup, types.UID, listRequest]
}

// NewLister returns a Lister, which must be run.
func NewLister(rules *stamp.Rules, objectClient *objects.Client) *Lister {
	return &Lister{rules: rules, objects: objectClient, requests: batch.NewQueue[listGroup, types.UID, listRequest]()}
}

// Request asks for a list unless one is on its way, and has listed called once TakeList can return it. It returns
// since when the owner has been waiting for that.
func (l *Lister) Request(d *Deletion, owner *stamp.Object, listed func()) time.Time {
	if d.requested.IsZero() {
		d.requested = time.Now()
		d.changed.Store(false)
		kept := &stamp.Object{Resource: owner.Resource, ObjectMeta: *owner.DeepCopy()}
		l.requests.Add(listGroup{owner.Resource, owner.Namespace}, owner.UID, listRequest{d, kept, listed})
	}
	return d.requested
}

// Run answers requests until ctx ends.
func (l *Lister) Run(ctx context.Context) {
	l.requests.Run(ctx, listsAtOnce, func(group listGroup, requests map[types.UID]listRequest) batch.Cost {
		ctx, cancel := context.WithTimeout(ctx, listTimeout)
		defer cancel()
		var owners []*stamp.Object
		for _, request := range requests {
			owners = append(owners, request.owner)
		}
		began := time.Now()
		tree, err := l.listFamilies(ctx, group.namespace, owners)
		for _, request := range requests {
			dependents := tree.Descendants(request.owner)
			isFlat := err == nil && len(dependents) == len(tree.Dependents(request.owner))
			request.deletion.list.Store(&List{dependents: dependents, isFlat: isFlat, err: err, made: time.Now()})
			request.listed()
		}
		return batch.Cost{Objects: tree.Listed, Time: time.Since(began)}
	})
}

// listFamilies reads only the objects that are in an owner's partition, or may be on their way there. The
// partitions are listed last. Otherwise an object that arrived in between would be in no list, and its
// owner would not wait for it.
func (l *Lister) listFamilies(ctx context.Context, namespace string, owners []*stamp.Object) (*family.Tree, error) {
	label, partitions := l.rules.PartitionLabel, sets.New[string]()
	for _, owner := range owners {
		partitions.Insert(owner.Labels[label])
	}
	return family.Query{Rules: l.rules, Namespace: namespace, Selectors: []string{
		"!" + label, l.rules.DrainLabel, fmt.Sprintf("%s in (%s)", label, strings.Join(sets.List(partitions), ",")),
	}}.List(ctx, l.objects, owners...)
}
