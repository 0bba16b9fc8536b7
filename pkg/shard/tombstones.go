package shard

import (
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// tombstoneTTL limits the life of a tombstone whose deletion a predicate kept from the reconciler. It
// is longer than the default queue's longest back-off, so a retry still finds its tombstone.
const tombstoneTTL = 20 * time.Minute

// tombstones remember the partitions of deleted objects until one guard has reconciled them. If an object
// is neither cached nor recorded here, it has moved to another member and must not be reconciled.
type tombstones struct {
	mu     sync.Mutex
	byName map[types.NamespacedName]*tombstone
	pruned time.Time
}

type tombstone struct {
	partition int
	lastUsed  time.Time
}

func (t *tombstones) add(name types.NamespacedName, partition int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	t.byName[name] = &tombstone{partition: partition, lastUsed: now}
	if now.Sub(t.pruned) > time.Minute {
		t.pruned = now
		maps.DeleteFunc(t.byName, func(_ types.NamespacedName, old *tombstone) bool {
			return now.Sub(old.lastUsed) > tombstoneTTL
		})
	}
}

func (t *tombstones) get(name types.NamespacedName) *tombstone {
	t.mu.Lock()
	defer t.mu.Unlock()
	found := t.byName[name]
	if found != nil {
		found.lastUsed = time.Now()
	}
	return found
}

// remove removes a tombstone, but not a later one of the same name.
func (t *tombstones) remove(name types.NamespacedName, old *tombstone) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byName[name] == old {
		delete(t.byName, name)
	}
}
