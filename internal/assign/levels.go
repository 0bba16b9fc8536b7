package assign

import (
	"cmp"
	"maps"
	"slices"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// levels moves single partitions between members. A member's level is its load for each unit of its capacity.
type levels struct {
	costs             *[v1alpha1.MaxPartitions]float64
	names             []string
	shares            map[string]set
	loads, capacities map[string]float64
	capacity, mean    float64
}

func newLevels(costs *[v1alpha1.MaxPartitions]float64, shares map[string]set, capacities map[string]int64) *levels {
	l := &levels{costs: costs, names: slices.Sorted(maps.Keys(shares)), shares: shares, loads: map[string]float64{}, capacities: map[string]float64{}}
	var total float64
	for _, name := range l.names {
		l.loads[name], l.capacities[name] = sum(costs, shares[name]), float64(capacities[name])
		total, l.capacity = total+l.loads[name], l.capacity+l.capacities[name]
	}
	l.mean = total / max(l.capacity, 1)
	return l
}

func (l *levels) level(name string) float64 { return l.loads[name] / l.capacities[name] }

// step makes one move, if there is one that lowers a member which is above that multiple of the mean. It
// goes from the fullest member that can give to the emptiest that may take. The fuller of the two always
// ends lower than it began, so steps come to an end.
func (l *levels) step(above, negligible float64, may func(from, to string) bool) bool {
	type member struct {
		name  string
		level float64
	}
	rising := make([]member, len(l.names))
	for i, name := range l.names {
		rising[i] = member{name, l.level(name)}
	}
	slices.SortStableFunc(rising, func(a, b member) int { return cmp.Compare(a.level, b.level) })
	for i, from := range slices.Backward(rising) {
		if from.level <= above*l.mean {
			break
		}
		to := slices.IndexFunc(rising[:i], func(to member) bool { return may(from.name, to.name) })
		if to >= 0 && l.moveOne(from.name, rising[to].name, negligible) {
			return true
		}
	}
	return false
}

// moveOne moves the largest partition that carries neither member past the mean, or else the one that leaves the two
// most even. So a partition that is too big for any member stays where it is, and the others leave it.
func (l *levels) moveOne(from, to string, negligible float64) bool {
	giver, taker, giverCapacity, takerCapacity := l.loads[from], l.loads[to], l.capacities[from], l.capacities[to]
	room := min(giver-l.mean*giverCapacity, l.mean*takerCapacity-taker)
	// The margin keeps rounding from passing an exchange of places off as a gain.
	fitting, evenest, lowest := -1, -1, giver/giverCapacity*(1-1e-9)
	for p := range l.shares[from].All() {
		cost := l.costs[p]
		if cost <= negligible*giver {
			continue
		}
		if cost <= room && (fitting < 0 || cost > l.costs[fitting]) {
			fitting = p
		}
		if higher := max((giver-cost)/giverCapacity, (taker+cost)/takerCapacity); higher < lowest {
			evenest, lowest = p, higher
		}
	}
	if fitting < 0 {
		fitting = evenest
	}
	if fitting < 0 {
		return false
	}
	var moved set
	moved.Insert(fitting)
	l.shares[from], l.shares[to] = l.shares[from].Difference(moved), l.shares[to].Union(moved)
	l.loads[from], l.loads[to] = giver-l.costs[fitting], taker+l.costs[fitting]
	return true
}
