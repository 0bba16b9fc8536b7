package load

// Mean is the mean load of a pool's members, allowing for their weights. The zero Mean has no members.
type Mean struct{ load, weight float64 }

// Add counts a member. A weight below 1 counts as 1, here and in Ratio.
func (m *Mean) Add(load, weight float64) {
	m.load += load
	m.weight += max(weight, 1)
}

// Weight returns the sum of the members' weights.
func (m Mean) Weight() float64 { return m.weight }

// PerWeight returns the fair load of a member of weight 1.
func (m Mean) PerWeight() float64 { return m.load / max(m.weight, 1) }

// Ratio returns a member's load over its fair load. It is zero if the pool has no load.
func (m Mean) Ratio(load, weight float64) float64 {
	if m.load == 0 {
		return 0
	}
	return load * m.weight / (m.load * max(weight, 1))
}
