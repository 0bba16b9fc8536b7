package builtin

import (
	"cmp"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/signet-k8s/signet/internal/stamp"
)

// maxListAge discards a list that has gone stale during a backlog or a handover.
const maxListAge = 5 * time.Second

// deletion is the state of a deleted owner between passes.
type deletion struct {
	key       stamp.ID
	firstSeen time.Time

	// Only the owner's reconcile uses these. untouched are the dependents of the first list that Signet has yet to write
	// to, and written has the nameSeries of those that it has written to.
	untouched sets.Set[types.UID]
	written   sets.Set[nameSeries]
	// gaveUp is whether new dependents are left alone, and reported whether an Event has said so.
	gaveUp, reported bool
	// finished is set once the dependents have gone or the time is up. Only the finalizer is then left to remove.
	finished bool
	// requested is when the list was asked for; zero unless one is on its way.
	requested time.Time

	// Other goroutines set these: the list when it has come, and changed when a dependent changes after the request.
	list    atomic.Pointer[familyList]
	changed atomic.Bool
}

// familyList is what an uncached list found below a deleted owner, at any depth.
type familyList struct {
	// dependents come after their owners. Several families can share one, so they are not to be changed.
	dependents []*stamp.Object
	err        error
	made       time.Time
}

// nameSeries is what an object has in common with the one that replaces it: its name or its generateName.
type nameSeries struct {
	resource        *stamp.Resource
	namespace, stem string
}

func seriesOf(obj *stamp.Object) nameSeries {
	return nameSeries{obj.Resource, obj.Namespace, cmp.Or(obj.GenerateName, obj.Name)}
}

// takeList returns the list that was asked for, or nil until it has come. outdated is whether a dependent has changed
// since the request, in which case no further event may come.
func (d *deletion) takeList() (list *familyList, outdated bool) {
	if list = d.list.Swap(nil); list == nil {
		return nil, false
	}
	if d.requested = (time.Time{}); time.Since(list.made) > maxListAge {
		return nil, false
	}
	return list, d.changed.Load()
}
