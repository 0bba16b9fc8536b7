// Package syncmap is a typed map that is safe for concurrent use.
package syncmap

import (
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
func (m *Map[K, V]) Set(key K, value V) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.entries == nil {
		m.entries = map[K]V{}
	}
	m.entries[key] = value
}

// Delete removes a key.
func (m *Map[K, V]) Delete(key K) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.entries, key)
}

// Select returns a copy of the entries whose values match, or of all if matches is nil.
func (m *Map[K, V]) Select(matches func(V) bool) map[K]V {
	m.mu.Lock()
	defer m.mu.Unlock()
	selected := map[K]V{}
	for key, value := range m.entries {
		if matches == nil || matches(value) {
			selected[key] = value
		}
	}
	return selected
}
