package shard

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// maxOvertakes is how many other reconciles may come in a row before a gained object is queued as an edit is.
const maxOvertakes = 4

// backlog has the gained objects for which one guard has had no request yet. They are queued at low
// priority, where a steady stream of edits would keep them waiting for ever.
type backlog struct {
	mu      sync.Mutex
	waiting sets.Set[types.NamespacedName]
	// order may also have names that no longer wait.
	order     []types.NamespacedName
	overtakes int
}

func (b *backlog) add(names []types.NamespacedName) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiting == nil {
		b.waiting = sets.New[types.NamespacedName]()
	}
	for _, name := range names {
		if !b.waiting.Has(name) {
			b.waiting.Insert(name)
			b.order = append(b.order, name)
		}
	}
}

// remove reports whether the object was waiting.
func (b *backlog) remove(name types.NamespacedName) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.removeLocked(name)
}

func (b *backlog) removeLocked(name types.NamespacedName) bool {
	if !b.waiting.Has(name) {
		return false
	}
	b.waiting.Delete(name)
	if len(b.waiting) == 0 {
		b.waiting, b.order = nil, nil // A map never frees its room.
	} else if len(b.order) > 2*len(b.waiting) {
		b.order = slices.Clone(slices.DeleteFunc(b.order, func(name types.NamespacedName) bool { return !b.waiting.Has(name) }))
	}
	return true
}

// count records a reconcile, and returns the next object in line if too many have overtaken it.
func (b *backlog) count(gained bool) (starved types.NamespacedName, _ bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.overtakes++; !gained && b.overtakes < maxOvertakes {
		return starved, false
	}
	b.overtakes = 0
	for !gained && len(b.order) > 0 {
		if starved, b.order = b.order[0], b.order[1:]; b.removeLocked(starved) {
			return starved, true
		}
	}
	return starved, false
}
