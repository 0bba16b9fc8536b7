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
	// promoted are the objects that count has taken out of turn.
	promoted map[types.NamespacedName]bool
}

// turn says whether a request is the first for a gained object, and how it came.
type turn int

const (
	notGained turn = iota
	inOrder
	promoted
)

func (b *backlog) len() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.waiting) + len(b.promoted)
}

func (b *backlog) add(names []types.NamespacedName) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiting == nil {
		// A predicate may have kept the promoted objects of an earlier gain from the queue.
		b.waiting, b.promoted = sets.New[types.NamespacedName](), map[types.NamespacedName]bool{}
	}
	for _, name := range names {
		if !b.waiting.Has(name) {
			b.waiting.Insert(name)
			b.order = append(b.order, name)
		}
	}
}

// remove records a request for an object.
func (b *backlog) remove(name types.NamespacedName) turn {
	b.mu.Lock()
	defer b.mu.Unlock()
	wasPromoted := b.promoted[name]
	delete(b.promoted, name)
	switch {
	case b.removeLocked(name):
		return inOrder
	case wasPromoted:
		return promoted
	default:
		return notGained
	}
}

func (b *backlog) removeLocked(name types.NamespacedName) bool {
	if !b.waiting.Has(name) {
		return false
	}
	b.waiting.Delete(name)
	if len(b.waiting) == 0 {
		b.waiting, b.order = nil, nil // A map never frees its room.
	} else if len(b.order) > 2*len(b.waiting) {
		b.order = slices.Clone(slices.DeleteFunc(b.order, func(name types.NamespacedName) bool {
			return !b.waiting.Has(name)
		}))
	}
	return true
}

// count records a reconcile, and returns the next object in line if too many have overtaken it.
func (b *backlog) count(gained bool) (starved types.NamespacedName, _ bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.overtakes++
	if !gained && b.overtakes < maxOvertakes {
		return starved, false
	}
	b.overtakes = 0
	for !gained && len(b.order) > 0 {
		starved, b.order = b.order[0], b.order[1:]
		if b.removeLocked(starved) {
			b.promoted[starved] = true
			return starved, true
		}
	}
	return starved, false
}
