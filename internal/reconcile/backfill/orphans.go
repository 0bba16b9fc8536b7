package backfill

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
)

// orphans are the dependents that name an owner which is yet to come.
type orphans struct {
	mu      sync.Mutex
	byOwner map[key]sets.Set[key]
	owners  map[key][]key
}

func newOrphans() *orphans {
	return &orphans{byOwner: map[key]sets.Set[key]{}, owners: map[key][]key{}}
}

// await must come before the owner is read, or its arrival in between would be missed.
func (o *orphans) await(dependent, owner key) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.byOwner[owner] == nil {
		o.byOwner[owner] = sets.New[key]()
	}
	if !o.byOwner[owner].Has(dependent) {
		o.byOwner[owner].Insert(dependent)
		o.owners[dependent] = append(o.owners[dependent], owner)
	}
}

// adopt returns the dependents that await an owner. They stay listed until they are settled.
func (o *orphans) adopt(owner key) []key {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Collect(maps.Keys(o.byOwner[owner]))
}

func (o *orphans) forget(dependent key) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, owner := range o.owners[dependent] {
		if o.byOwner[owner].Delete(dependent).Len() == 0 {
			delete(o.byOwner, owner)
		}
	}
	delete(o.owners, dependent)
}
