package member

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// drainRequest is what the member keeps of an object whose drain is requested. It does not change once it is stored.
type drainRequest struct {
	name      types.NamespacedName
	uid       types.UID
	version   string
	partition int // -1 if the object has none
	// seen is when the member learnt of the request.
	seen time.Time
}

// drainRequests are the requested drains of one watch. They are not safe for concurrent use.
type drainRequests struct {
	byName map[types.NamespacedName]*drainRequest
	// If limit is set, at most that many are kept, and only those in granted. skipped has the partitions of the others.
	limit            int
	granted, skipped v1alpha1.PartitionSet
}

// set takes the next version of an object. A watch reports a drain that is called off as a deletion, so one that is
// still known has had no break.
func (r *drainRequests) set(drain *drainRequest) {
	if old := r.byName[drain.name]; old != nil && old.uid == drain.uid {
		drain.seen = old.seen
	}
	delete(r.byName, drain.name)
	switch {
	case drain.partition < 0:
	case r.limit > 0 && (len(r.byName) >= r.limit || !r.granted.Has(drain.partition)):
		r.skipped.Insert(drain.partition)
	case r.byName == nil:
		r.byName = map[types.NamespacedName]*drainRequest{drain.name: drain}
	default:
		r.byName[drain.name] = drain
	}
}

// replace takes the result of a list. The drain of an object that has changed may have been called off and requested
// again, so it counts as new.
func (r *drainRequests) replace(listed drainRequests) {
	for name, drain := range listed.byName {
		if old := r.byName[name]; old != nil && old.uid == drain.uid && old.version == drain.version {
			listed.byName[name] = old
		}
	}
	r.byName, r.skipped = listed.byName, listed.skipped
}

// in returns the drains in the member's partitions, and whether a list would find more for which there is room.
func (r *drainRequests) in(granted v1alpha1.PartitionSet) (drains []*drainRequest, needsList bool) {
	r.granted = granted
	for name, drain := range r.byName {
		if granted.Has(drain.partition) {
			drains = append(drains, drain)
		} else if r.limit > 0 {
			delete(r.byName, name)
			r.skipped.Insert(drain.partition)
		}
	}
	return drains, len(drains) <= r.limit/2 && !r.skipped.Intersection(granted).IsEmpty()
}
