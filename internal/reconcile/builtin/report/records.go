package report

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
	"github.com/signet-k8s/signet/internal/kube/contest"
	"github.com/signet-k8s/signet/internal/stamp"
)

// record is what was last reported of an object. It is needed because status is not cached.
type record struct {
	uid   types.UID
	state uint64
	// version is the resourceVersion at which the object had its condition.
	version  string
	deleting bool
	// refused is whether the API server refused the condition.
	refused bool
	// cleared is whether the object is known to have no condition of Signet's.
	cleared bool
}

// Records is what one member has reported of a Ring's objects. It is safe for concurrent use.
type Records struct {
	last     syncmap.Map[stamp.ID, record]
	contests *contest.Tracker
}

// NewRecords returns empty Records.
func NewRecords() *Records { return &Records{contests: contest.NewTracker(conditionBackoff)} }

// of is empty if the last report was about an earlier object of the same name.
func (r *Records) of(obj *stamp.Object) record {
	if last := r.last.Get(obj.ID()); last.uid == obj.UID {
		return last
	}
	return record{uid: obj.UID}
}

// Keep lists an object in All, even if nothing has been reported of it.
func (r *Records) Keep(obj *stamp.Object) { r.last.Set(obj.ID(), r.of(obj)) }

// All yields each object, and whether it was being deleted. It holds a lock, so the loop must not use the Records.
func (r *Records) All(yield func(id stamp.ID, deleting bool) bool) {
	for id, last := range r.last.All {
		if !yield(id, last.deleting) {
			return
		}
	}
}

// Forget drops an object that has gone or moved.
func (r *Records) Forget(id stamp.ID) {
	r.last.Delete(id)
	r.contests.Forget(id.String())
}

// Contests returns the objects from which another writer keeps removing the condition.
func (r *Records) Contests() []contest.Contest { return r.contests.Contests() }
