package builtin

import (
	"cmp"
	"sync"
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

	mu sync.Mutex
	// requested is when the list was asked for; zero unless one is on its way.
	requested time.Time
	list      *familyList
	// changed is whether a dependent has changed since the list was asked for.
	changed bool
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

// request asks for a list unless one is already on its way. It returns when that list was asked for.
func (d *deletion) request() (at time.Time, isNew bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if isNew = d.requested.IsZero(); isNew {
		d.requested, d.changed = time.Now(), false
	}
	return d.requested, isNew
}

func (d *deletion) deliver(list *familyList) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.list = list
}

// takeList returns the list that was asked for, or nil until it has come. outdated is whether a dependent has changed
// since the request, in which case no further event may come.
func (d *deletion) takeList() (list *familyList, outdated bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.list == nil {
		return nil, false
	}
	list, d.list, d.requested = d.list, nil, time.Time{}
	if time.Since(list.made) > maxListAge {
		return nil, false
	}
	return list, d.changed
}

func (d *deletion) markChanged() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.changed = true
}
