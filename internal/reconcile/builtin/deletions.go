package builtin

import (
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// maxListAge keeps a pass from going by a list that waited through a backlog or a handover.
const maxListAge = 30 * time.Second

// deletion is what is kept of a deleted owner between passes.
type deletion struct {
	key       noteKey
	firstSeen time.Time

	// Only the owner's reconcile uses these two. untouched are the dependents of the first list that Signet
	// has yet to write to. gaveUp is whether it has said that it no longer deletes the others.
	untouched sets.Set[types.UID]
	gaveUp    bool

	mu sync.Mutex
	// requested is when the list was asked for; zero unless one is on its way.
	requested time.Time
	list      *familyList
	// changed is whether a dependent has changed since the list was asked for.
	changed bool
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

func (s *deletions) of(key noteKey, owner types.UID) *deletion {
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
