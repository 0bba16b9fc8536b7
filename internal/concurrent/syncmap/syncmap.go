// Package syncmap is a typed map that is safe for concurrent use.
package syncmap

import (
	"maps"
	"sync"
)

// Map is a map behind a lock. The zero Map is empty.
type Map[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]V
}

// Get returns the zero value for a key that is absent.
func (m *Map[K, V]) Get(key K) V {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.entries[key]
}

// Set stores a value.
func (m *Map[K, V]) Set(key K, value V) { m.Update(key, func(V) V { return value }) }

// Update replaces a key's value, or the zero value, by what change returns. change runs under the lock.
func (m *Map[K, V]) Update(key K, change func(V) V) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.entries == nil {
		m.entries = map[K]V{}
	}
	m.entries[key] = change(m.entries[key])
}

// Delete removes a key.
func (m *Map[K, V]) Delete(key K) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.entries, key)
}

// All yields the entries under the lock, so the loop must be quick and must not use the Map.
func (m *Map[K, V]) All(yield func(K, V) bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.All(m.entries)(yield)
}

// Select returns a copy of the entries whose values match, or of all if matches is nil.
func (m *Map[K, V]) Select(matches func(V) bool) map[K]V {
	selected := map[K]V{}
	for key, value := range m.All {
		if matches == nil || matches(value) {
			selected[key] = value
		}
	}
	return selected
}
