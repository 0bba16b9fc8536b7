package shard

import (
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// graveTTL clears the graves of deletions that a predicate kept from the reconciler. It is longer
// than the default queue's longest back-off.
const graveTTL = 20 * time.Minute

// graveyard remembers the partitions of deleted objects until they have been reconciled. A request
// for an object that is neither cached nor here is for another member's.
type graveyard struct {
	mu    sync.Mutex
	plots []*plot
}

// plot holds the graves of one guard.
type plot struct {
	kind schema.GroupKind

	mu     sync.Mutex
	graves map[types.NamespacedName]*grave
	swept  time.Time
}

type grave struct {
	partition int
	visited   time.Time
}

func (y *graveyard) plot(kind schema.GroupKind) *plot {
	y.mu.Lock()
	defer y.mu.Unlock()
	p := &plot{kind: kind, graves: map[types.NamespacedName]*grave{}}
	y.plots = append(y.plots, p)
	return p
}

func (y *graveyard) bury(key objectKey, partition int) {
	y.mu.Lock()
	defer y.mu.Unlock()
	for _, p := range y.plots {
		if p.kind == key.kind {
			p.bury(key.NamespacedName, partition)
		}
	}
}

func (p *plot) bury(name types.NamespacedName, partition int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	p.graves[name] = &grave{partition: partition, visited: now}
	if now.Sub(p.swept) > time.Minute {
		p.swept = now
		maps.DeleteFunc(p.graves, func(_ types.NamespacedName, g *grave) bool { return now.Sub(g.visited) > graveTTL })
	}
}

func (p *plot) find(name types.NamespacedName) *grave {
	p.mu.Lock()
	defer p.mu.Unlock()
	g := p.graves[name]
	if g != nil {
		g.visited = time.Now()
	}
	return g
}

// clear removes a grave, but not a later one of the same name.
func (p *plot) clear(name types.NamespacedName, g *grave) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.graves[name] == g {
		delete(p.graves, name)
	}
}
