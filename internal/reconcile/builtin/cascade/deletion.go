package cascade

import (
	"cmp"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/signet-k8s/signet/internal/stamp"
)

// maxListAge discards a list that may have gone stale unnoticed, during a backlog or a handover.
const maxListAge = 5 * time.Second

// Deletion is the state of a deleted owner between passes. Only NoteChange may be called outside the owner's reconcile.
type Deletion struct {
	// Owner and FirstSeen never change.
	Owner     stamp.ID
	FirstSeen time.Time
	// Finished is set once the dependents have gone or the time is up. Only the finalizer is then left to remove.
	Finished bool

	// untouched are the dependents of the first list that Signet has yet to write to, and written has the nameSeries
	// of those that it has written to.
	untouched sets.Set[types.UID]
	written   sets.Set[nameSeries]
	// gaveUp is whether new dependents are left alone, and reported whether an Event has said so.
	gaveUp, reported bool
	// requested is when the list was asked for; zero unless one is on its way.
	requested time.Time

	// Other goroutines set these: the list when it has come, and changed when a dependent changes after the request.
	list    atomic.Pointer[List]
	changed atomic.Bool
}

// List is what an uncached list found below a deleted owner, at any depth.
type List struct {
	// dependents come after their owners. Several families can share one, so they are not to be changed.
	dependents []*stamp.Object
	// isFlat is whether all of them are direct. The watches then show a new one, and a write to a changed one conflicts.
	isFlat bool
	err    error
	made   time.Time
}

// nameSeries is what an object has in common with the one that replaces it: its name or its generateName.
type nameSeries struct {
	resource        *stamp.Resource
	namespace, stem string
}

func seriesOf(obj *stamp.Object) nameSeries {
	return nameSeries{obj.Resource, obj.Namespace, cmp.Or(obj.GenerateName, obj.Name)}
}

// TakeList returns the list that was asked for, or nil until it has come. outdated is whether a dependent has changed
// since the request, in which case no further event may come.
func (d *Deletion) TakeList() (list *List, outdated bool) {
	list = d.list.Swap(nil)
	if list == nil {
		return nil, false
	}
	d.requested = time.Time{}
	// Behind a long queue every list is old, and asking for more would keep the queue long until the timeout.
	if time.Since(list.made) > maxListAge && (!list.isFlat || d.changed.Load()) {
		return nil, false
	}
	return list, d.changed.Load()
}

// NoteChange records that a dependent has changed, so that a list which is on its way may be out of date.
func (d *Deletion) NoteChange() { d.changed.Store(true) }

// isNew reports whether a dependent has been created, or created again, since the first pass.
func (d *Deletion) isNew(obj *stamp.Object) bool {
	return !obj.Deleting() && !d.untouched.Has(obj.UID)
}
