package balance

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/signet-k8s/signet/internal/balance/load"
)

// levels moves single partitions between members. A member's level is its load for each unit of its capacity.
type levels struct {
	costs             *amounts
	names             []string
	shares            map[string]set
	loads, capacities map[string]float64
	// all has every member. capacity and mean leave out those that are set aside.
	all            load.Mean
	capacity, mean float64
	// aside has the shares of the members that are left out of the mean.
	aside set
	moves int
	// A partition with no more than the share negligible of its member's load stays, and so do those in fixed.
	negligible float64
	fixed      set
	// noise returns how far the cost of some partitions may be off.
	noise func(set) float64
}

func newLevels(costs *amounts, shares map[string]set, capacities map[string]int64) *levels {
	l := &levels{
		costs: costs, names: slices.Sorted(maps.Keys(shares)), shares: shares,
		loads: map[string]float64{}, capacities: map[string]float64{}, noise: func(set) float64 { return 0 },
	}
	for _, name := range l.names {
		l.loads[name], l.capacities[name] = costs.sum(shares[name]), float64(capacities[name])
		l.all.Add(l.loads[name], l.capacities[name])
	}
	l.mean, l.capacity = l.all.PerWeight(), l.all.Weight()
	return l
}

func (l *levels) clone() *levels {
	c := *l
	c.shares, c.loads = maps.Clone(l.shares), maps.Clone(l.loads)
	return &c
}

func (l *levels) level(name string) float64 { return l.loads[name] / l.capacities[name] }

func (l *levels) overMean(name string) float64 { return l.all.Ratio(l.loads[name], l.capacities[name]) }

// setAsideOversized takes each oversized partition, and its member, out of the mean.
// Otherwise one huge load, true or not, would hide any imbalance among the others.
func (l *levels) setAsideOversized() {
	alone := map[string]float64{}
	for _, name := range l.names {
		alone[name] = l.costs.largest(l.shares[name]) / l.capacities[name]
	}
	for _, name := range slices.SortedStableFunc(slices.Values(l.names), func(a, b string) int {
		return cmp.Compare(alone[b], alone[a])
	}) {
		if alone[name] <= oversized*l.mean {
			return
		}
		l.aside = l.aside.Union(l.shares[name])
		rest := l.capacity - l.capacities[name]
		l.mean, l.capacity = (l.mean*l.capacity-alone[name]*l.capacities[name])/max(rest, 1), rest
	}
}

// settle relieves the members that are above the level settled, until there have been that many moves.
func (l *levels) settle(moves int) {
	for moved := true; moved && l.moves < moves; {
		moved = l.step(settled, func(_, _ string) bool { return true })
	}
}

// step makes one move, if there is one that lowers a member which is above that multiple of the mean. It
// goes from the fullest member that can give to the emptiest that may take. The fuller of the two always
// ends lower than it began, so steps come to an end.
func (l *levels) step(above float64, may func(from, to string) bool) bool {
	type member struct {
		name  string
		level float64
	}
	rising := make([]member, len(l.names))
	for i, name := range l.names {
		rising[i] = member{name, l.level(name)}
	}
	slices.SortFunc(rising, func(a, b member) int {
		if a.level == b.level {
			return cmp.Compare(a.name, b.name)
		}
		return cmp.Compare(a.level, b.level)
	})
	for i, from := range slices.Backward(rising) {
		if from.level <= above*l.mean {
			break
		}
		to := slices.IndexFunc(rising[:i], func(to member) bool { return may(from.name, to.name) })
		if to >= 0 && l.moveOne(from.name, rising[to].name) {
			return true
		}
	}
	return false
}

// moveOne moves the largest partition that carries neither member past the mean. If there is none, or such moves cannot
// be enough, it moves the one that leaves the two most even. A partition that is too big for any member stays where it
// is, and the others leave it.
func (l *levels) moveOne(from, to string) bool {
	giver, taker, giverCapacity, takerCapacity := l.loads[from], l.loads[to], l.capacities[from], l.capacities[to]
	room, ceiling := min(giver-l.mean*giverCapacity, l.mean*takerCapacity-taker), l.ceiling(from, to)
	fitting, evenest, lowest := -1, -1, giver/giverCapacity
	var unfitting float64
	for p := range l.shares[from].Difference(l.fixed).All() {
		cost := l.costs[p]
		if cost <= l.negligible*giver {
			continue
		}
		if cost <= room && (fitting < 0 || cost > l.costs[fitting]) {
			fitting = p
		}
		if cost > room {
			unfitting += cost
		}
		raised := (taker + cost) / takerCapacity
		if higher := max((giver-cost)/giverCapacity, raised); higher < lowest && raised < ceiling {
			evenest, lowest = p, higher
		}
	}
	// If the partitions that do not fit are too much by themselves, one of them has to go. It goes first, or rounds
	// would be spent on small ones that must then come back.
	largeFirst := unfitting > tolerance*l.mean*giverCapacity && evenest >= 0 &&
		l.costs[evenest] < l.costs.largest(l.shares[from])
	if fitting < 0 || largeFirst {
		fitting = evenest
	}
	if fitting >= 0 {
		l.move(fitting, from, to)
	}
	return fitting >= 0
}

// ceiling is the level below which a taker must stay to relieve a giver. The margin keeps noise
// and rounding from passing a change of places off as a gain.
func (l *levels) ceiling(from, to string) float64 {
	ceiling := l.level(from)*(1-1e-9) - math.Hypot(l.noise(l.shares[from])/l.capacities[from],
		l.noise(l.shares[to])/l.capacities[to])
	// A move that leaves the taker too full only passes the excess on, so it has to lessen it clearly.
	return max(min(ceiling, tolerance*l.mean), ceiling-minRelief*l.level(from))
}

func (l *levels) move(p int, from, to string) {
	var moved set
	moved.Insert(p)
	l.moves++
	l.shares[from], l.shares[to] = l.shares[from].Difference(moved), l.shares[to].Union(moved)
	l.loads[from], l.loads[to] = l.loads[from]-l.costs[p], l.loads[to]+l.costs[p]
}

// exchange relieves a member whose partitions are all too large for the room that any other has. One of them moves all
// the same, and its taker passes smaller ones on. It returns nil unless both end clearly below where the member was.
func (l *levels) exchange(from string, moves int) *levels {
	goal := l.level(from) * (1 - minRelief)
	best, to, lowest := -1, "", goal
	for _, name := range l.names {
		// A taker can pass on all but its largest partition, and that too if it is smaller than the one that comes.
		kept := l.costs.largest(l.shares[name])
		for p := range l.shares[from].All() {
			raised := l.costs[p] / l.capacities[name]
			if kept >= l.costs[p] {
				raised += kept / l.capacities[name]
			}
			higher := max((l.loads[from]-l.costs[p])/l.capacities[from], raised)
			if name != from && (higher < lowest || (higher == lowest && best >= 0 && l.level(name) < l.level(to))) {
				best, to, lowest = p, name, higher
			}
		}
	}
	if best < 0 {
		return nil
	}
	after := l.clone()
	after.move(best, from, to)
	after.fixed.Insert(best)
	after.settle(moves)
	for _, name := range l.names {
		if (name == from || after.loads[name] > l.loads[name]) && after.level(name) >= min(goal, l.ceiling(from, name)) {
			return nil
		}
	}
	return after
}
