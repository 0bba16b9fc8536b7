// Package byowner indexes the dependents that name an owner without having a reference to it. They get no event of
// their own when that owner is created or deleted.
package byowner

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Index maps owners to dependents, both named by a K. It is safe for concurrent use.
type Index[K comparable] struct {
	mu         sync.Mutex
	dependents map[K]sets.Set[K]
	owners     map[K][]K
}

// NewIndex returns an empty Index.
func NewIndex[K comparable]() *Index[K] {
	return &Index[K]{dependents: map[K]sets.Set[K]{}, owners: map[K][]K{}}
}

// Add must come before the owner is read, or its arrival in between would be missed.
func (i *Index[K]) Add(dependent, owner K) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.dependents[owner] == nil {
		i.dependents[owner] = sets.New[K]()
	}
	if !i.dependents[owner].Has(dependent) {
		i.dependents[owner].Insert(dependent)
		i.owners[dependent] = append(i.owners[dependent], owner)
	}
}

// Dependents returns those that name an owner. They stay listed until they are forgotten.
func (i *Index[K]) Dependents(owner K) []K {
	i.mu.Lock()
	defer i.mu.Unlock()
	return slices.Collect(maps.Keys(i.dependents[owner]))
}

// Forget removes a dependent.
func (i *Index[K]) Forget(dependent K) {
	i.mu.Lock()
	defer i.mu.Unlock()
	for _, owner := range i.owners[dependent] {
		if i.dependents[owner].Delete(dependent).Len() == 0 {
			delete(i.dependents, owner)
		}
	}
	delete(i.owners, dependent)
}
