package partitioncache

import (
	"cmp"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/internal/kube/request"
	"github.com/signet-k8s/signet/internal/member/inflight"
)

// newest is how many of the most recently changed objects count as edits if they would not head the queue.
const newest = 5

// orderGains puts the most recently changed objects of each listing first, and says which can wait behind edits.
//
// An object that changed after its last holder was told to stop has an edit waiting. One that changed just before
// may have too. Of a guarded kind it heads the queue anyway, unless an earlier gain is still queued. A dependent
// would always wait for every guarded object.
//
// In one etcd, the resourceVersions of all kinds can be compared. Elsewhere only the queue's order suffers.
func orderGains(changes []*filterChange, state inflight.Snapshot) {
	var heads []client.Object
	for _, c := range changes {
		if c.read != nil {
			slices.SortFunc(c.read.items, newestFirst)
			heads = append(heads, c.newestOwn()...)
		}
	}
	slices.SortFunc(heads, newestFirst)
	heads = heads[:min(len(heads), newest)]
	for _, c := range changes {
		if c.read == nil {
			continue
		}
		headsQueue := c.guarded && !c.backlog
		c.read.isGain = func(e Entry) bool {
			revoked := state.RevokedAt(e.Partition)
			isHead := func(obj client.Object) bool { return obj.GetResourceVersion() == e.Version }
			return !request.Newer(e.Version, revoked) && (headsQueue || revoked == "" || !slices.ContainsFunc(heads, isHead))
		}
	}
}

// newestOwn returns the first few objects of the listing that have come with the member's partitions.
func (c *filterChange) newestOwn() (own []client.Object) {
	for _, obj := range c.read.items {
		if len(own) == newest || !c.next.sharded {
			break
		}
		if !c.next.isInput(c.watch.labels.EntryOf(obj).Partition) {
			own = append(own, obj)
		}
	}
	return own
}

func newestFirst(a, b client.Object) int {
	return newerVersionFirst(a.GetResourceVersion(), b.GetResourceVersion())
}

// newerVersionFirst orders resourceVersions as decimal numbers. For those that are not, any order will do.
func newerVersionFirst(x, y string) int {
	return cmp.Or(cmp.Compare(len(y), len(x)), cmp.Compare(y, x))
}
