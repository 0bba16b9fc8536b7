package partitioncache

import (
	"cmp"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/internal/member/inflight"
	"github.com/signet-k8s/signet/internal/member/request"
)

// newest is how many of the most recently changed objects count as edits if they are of a kind with no guard.
const newest = 5

// orderGains puts the most recently changed objects of each listing first, and says which can wait behind edits.
//
// An object that changed after its last holder was told to stop has an edit waiting. One that changed just before
// may have too. Of a guarded kind it is at the head of the queue anyway, but a dependent would wait for all of those.
//
// In one etcd, the resourceVersions of all kinds can be compared. Elsewhere only the queue's order suffers.
func orderGains(changes []*filterChange, state inflight.Snapshot) {
	var heads []client.Object
	for _, c := range changes {
		if c.read != nil {
			slices.SortFunc(c.read.items, newestFirst)
			heads = append(heads, c.read.items[:min(len(c.read.items), newest)]...)
		}
	}
	slices.SortFunc(heads, newestFirst)
	heads = heads[:min(len(heads), newest)]
	for _, c := range changes {
		if c.read == nil {
			continue
		}
		c.read.isGain = func(e Entry) bool {
			revoked := state.RevokedAt(e.Partition)
			isHead := func(obj client.Object) bool { return obj.GetResourceVersion() == e.Version }
			return !request.Newer(e.Version, revoked) && (c.guarded || revoked == "" || !slices.ContainsFunc(heads, isHead))
		}
	}
}

// newestFirst orders resourceVersions as decimal numbers. For those that are not, any order will do.
func newestFirst(a, b client.Object) int {
	x, y := a.GetResourceVersion(), b.GetResourceVersion()
	return cmp.Or(cmp.Compare(len(y), len(x)), cmp.Compare(y, x))
}
