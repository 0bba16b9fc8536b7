package builtin

import (
	"cmp"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/signet-k8s/signet/internal/stamp"
)

// maxListAge keeps a pass from going by a list that waited through a backlog or a handover.
const maxListAge = 5 * time.Second

// deletion is what is kept of a deleted owner between passes.
type deletion struct {
	key       stamp.ID
	firstSeen time.Time

	// Only the owner's reconcile uses these. untouched are the dependents of the first list that Signet
	// has yet to write to, and written has the series of those that it has written to.
	untouched sets.Set[types.UID]
	written   sets.Set[series]
	// gaveUp is whether dependents that come late are left alone, and reported whether an Event has said so.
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

// series is what an object has in common with the one that replaces it: its name or its generateName.
type series struct {
	resource        *stamp.Resource
	namespace, stem string
}

func seriesOf(obj *stamp.Object) series {
	return series{obj.Resource, obj.Namespace, cmp.Or(obj.GenerateName, obj.Name)}
}

// request returns when the next list was asked for, and whether that is now.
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

// takeList returns the list that was asked for, or nil until it has come. outdated is whether it may
// lack a change whose event has already woken the owner.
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

// deletions are those that a member is finalizing, by the owner's UID.
type deletions struct {
	mu    sync.Mutex
	byUID map[types.UID]*deletion
}

func newDeletions() *deletions { return &deletions{byUID: map[types.UID]*deletion{}} }

func (s *deletions) of(key stamp.ID, owner types.UID) *deletion {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byUID[owner] == nil {
		s.byUID[owner] = &deletion{key: key, firstSeen: time.Now()}
	}
	return s.byUID[owner]
}

// dependentChanged does nothing unless the owner is being finalized.
func (s *deletions) dependentChanged(owner types.UID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if d := s.byUID[owner]; d != nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.changed = true
	}
}

func (s *deletions) end(owner types.UID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byUID, owner)
}

func (s *deletions) all() map[types.UID]*deletion {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.byUID)
}
