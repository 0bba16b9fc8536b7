package balance_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance"
	"github.com/signet-k8s/signet/internal/balance/load"
	"github.com/signet-k8s/signet/internal/ring/membership"
	"github.com/signet-k8s/signet/internal/ring/placement"
	"github.com/signet-k8s/signet/internal/table"
)

const (
	leaseDuration = 10 * time.Second
	maxPins       = 3
	faultySteps   = 500
	calmRounds    = 400
	// stillRounds last longer than any delay of the coordinator's.
	stillRounds = 15
)

func TestSimulation(t *testing.T) {
	t.Parallel()
	for seed := range seeds(300) {
		if err := simulate(seed, sound); err != nil {
			t.Fatalf("%v\nrepeat with: go test ./internal/balance -run 'TestSimulation$' -seed=%d", err, seed)
		}
	}
}

func TestSimulationWithPlacement(t *testing.T) {
	t.Parallel()
	balanceMoves := 0
	for seed := range seeds(300) {
		w := newWorld(seed, sound)
		w.placed = true
		if err := w.simulate(); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		balanceMoves += w.balanceMoves
	}
	if balanceMoves == 0 {
		t.Error("no schedule moves a partition for the sake of load")
	}
}

// Each of these takes one safeguard away from the real decisions.
func TestSimulationCatchesBrokenCoordinators(t *testing.T) {
	t.Parallel()
	for name, broken := range map[string]sabotage{
		"a report about an earlier container counts": func(w *world, s *balance.State) {
			for i, lease := range s.Leases {
				s.Leases[i].Dead = lease.Pod != "" &&
					slices.ContainsFunc(w.reports, func(t membership.Termination) bool { return t.Pod == lease.Pod })
			}
		},
		"a deleted Pod counts as dead": func(w *world, s *balance.State) {
			for i, lease := range s.Leases {
				s.Leases[i].Dead = lease.Dead || slices.Contains(w.deletedPods, lease.Pod)
			}
		},
		"no wait for release": func(_ *world, s *balance.State) {
			s.Table.Rows = slices.Clone(s.Table.Rows)
			for i := range s.Table.Rows {
				s.Table.Rows[i].Releasing = set{}
			}
		},
		"an old answer counts": func(_ *world, s *balance.State) {
			for i := range s.Leases {
				s.Leases[i].Answer.Epoch = s.Table.Epoch
			}
		},
		"no wait for a vanished Lease": func(_ *world, s *balance.State) {
			s.MissingSince = map[types.UID]time.Time{}
			for _, row := range s.Table.Rows {
				s.MissingSince[row.LeaseUID] = time.Time{}
			}
		},
		"fencing at half time": func(_ *world, s *balance.State) {
			for i := range s.Leases {
				s.Leases[i].UnchangedSince = s.Leases[i].UnchangedSince.Add(-leaseDuration / 2)
			}
		},
		"a new table grants at once": func(_ *world, s *balance.State) {
			if s.Table.Epoch == 0 {
				s.Table.Epoch = s.FirstEpoch
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(5000) {
				if errors.Is(simulate(seed, broken), errTwoWorkers) {
					t.Logf("caught by seed %d", seed)
					return
				}
			}
			t.Error("no schedule shows two workers on a partition")
		})
	}
}

var errTwoWorkers = errors.New("two workers")

// sabotage changes what a coordinator decides on.
type sabotage func(*world, *balance.State)

func sound(*world, *balance.State) {}

// world is a store, two coordinators that both believe they lead, and some members.
type world struct {
	*rand.Rand
	store
	now          time.Time
	partitions   int
	sabotage     sabotage
	coordinators []*coordinator
	members      []*member
	// reports are the kubelets'. The processes of deletedPods are still running.
	reports     []membership.Termination
	deletedPods []string
	// placed is whether the Ring's placement changes, and members have pools, weights and load.
	placed       bool
	balanceMoves int
}

func newWorld(seed uint64, s sabotage) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(0, 0), sabotage: s}
	w.createRing()
	w.coordinators = []*coordinator{newCoordinator(w), newCoordinator(w)}
	return w
}

// anyMember is of any revision or none, and may be in no Pod or share one.
func (w *world) anyMember() *member {
	m := newMember(w, pick(w, []string{"", "shared", string(w.newUID()), string(w.newUID())}),
		pick(w, []string{"", "a", "a", "b", "c"}))
	if w.placed {
		m.pool = pick(w, []string{"", "", "", "big", "canary", "unknown"})
		m.weight = w.IntN(4)
		m.busy = pick(w, []int64{0, 1, 1, 1, 5}) * load.Worker / 10
	}
	return m
}

// anyLayout may have pinned partitions, in a pool or no longer, and a canary pool.
func (w *world) anyLayout() placement.Layout {
	layout := placement.Layout{
		Interval:  time.Second,
		BalanceBy: pick(w, []v1alpha1.BalanceMeasure{"", v1alpha1.BalanceByObjects, v1alpha1.BalanceByWork}),
	}
	big := placement.Pool{Name: "big", Waits: w.IntN(2) == 0}
	for p := w.partitions; p < w.partitions+maxPins; p++ {
		if n := w.IntN(4); n > 1 {
			big.Partitions.Insert(p)
		} else if n == 1 {
			layout.Pinned.Insert(p)
		}
	}
	layout.Pinned = layout.Pinned.Union(big.Partitions)
	canary := placement.Pool{
		Name: "canary", Partitions: v1alpha1.FirstPartitions(1 + w.IntN(w.partitions)), Waits: w.IntN(2) == 0,
	}
	layout.Pools = slices.DeleteFunc([]placement.Pool{big, canary}, func(placement.Pool) bool { return w.IntN(4) == 0 })
	return layout
}

func simulate(seed uint64, s sabotage) error { return newWorld(seed, s).simulate() }

func (w *world) simulate() error {
	w.partitions = 1 + w.IntN(12)
	for range 2 + w.IntN(3) {
		w.members = append(w.members, w.anyMember())
	}

	problems := w.IntN(3) > 0
	for step := range faultySteps {
		switch n := w.IntN(100); {
		case n < 8:
			w.now = w.now.Add(time.Duration(w.Int64N(int64(leaseDuration / 8))))
		case n < 10:
			w.fault()
		case n < 11 && problems:
			m := pick(w, w.members)
			m.problem = pick(w, []string{"", "cannot list", "cannot watch"})
		case w.placed && (step == 0 || n == 11):
			w.writeLayout(w.anyLayout())
		case n < 35:
			pick(w, w.coordinators).step(w, true)
		default:
			pick(w, w.members).step(w)
		}
		if err := w.checkOneWorker(); err != nil {
			return fmt.Errorf("step %d: %w", step, err)
		}
	}

	if w.placed {
		return w.checkPlacement()
	}
	// The problems that are left stay for a while, and then end.
	if err := w.comeToRest(); err != nil {
		return fmt.Errorf("after the faults: %w", err)
	}
	if !problems {
		return nil
	}
	if err := w.checkStaysAtRest(); err != nil {
		return err
	}
	for _, m := range w.members {
		m.problem = ""
	}
	if err := w.comeToRest(); err != nil {
		return fmt.Errorf("after the problems: %w", err)
	}
	return nil
}

// checkPlacement ends the problems, and requires that each partition comes to a member that may have it.
func (w *world) checkPlacement() error {
	for _, m := range w.members {
		m.problem = ""
	}
	for round := range calmRounds {
		if err := w.calmRound(); err != nil || (round >= stillRounds && w.poolsAreRight()) {
			return err
		}
	}
	return fmt.Errorf("the table %+v does not fit %+v", w.ring().table, w.ring().layout)
}

func (w *world) poolsAreRight() bool {
	layout, held, staffed := w.ring().layout, map[string]set{}, map[string]bool{}
	for _, m := range w.members {
		if !m.valid(w) {
			return false
		}
		held[m.pool], staffed[m.pool] = held[m.pool].Union(m.state.Granted()), true
	}
	rest := v1alpha1.FirstPartitions(w.partitions).Union(layout.Pinned)
	for _, pool := range layout.Pools {
		if staffed[pool.Name] && held[pool.Name] != pool.Partitions {
			return false
		}
		if staffed[pool.Name] || pool.Waits {
			rest = rest.Difference(pool.Partitions)
		}
		delete(held, pool.Name)
	}
	// What is left are the members of no pool, and those whose pool is unknown.
	var others set
	for _, partitions := range held {
		others = others.Union(partitions)
	}
	return len(held) == 0 || (others == rest && (!staffed[""] || held[""] == rest))
}

func (w *world) comeToRest() error {
	for range calmRounds {
		if err := w.calmRound(); err != nil || w.sharesAreRight() {
			return err
		}
	}
	return fmt.Errorf("the shares are still not right: %+v", w.ring().table)
}

// checkStaysAtRest requires that problems which do not change move nothing. It first lets the faults'
// last effects pass, such as a dead member's Lease that has yet to run out.
func (w *world) checkStaysAtRest() error {
	var rested table.Table
	for round := range 3 * stillRounds {
		if round == 2*stillRounds {
			rested = w.ring().table
		}
		if err := w.calmRound(); err != nil {
			return fmt.Errorf("at rest: %w", err)
		}
	}
	if table := w.ring().table; table.Epoch != rested.Epoch || !w.sharesAreRight() {
		return fmt.Errorf("at rest, the table went from %+v to %+v", rested, table)
	}
	return nil
}

func (w *world) calmRound() error {
	w.now = w.now.Add(leaseDuration / 10)
	w.coordinators[0].step(w, false)
	w.coordinators[0].step(w, false)
	for _, m := range w.members {
		m.catchUp(w)
		if err := w.checkOneWorker(); err != nil {
			return err
		}
	}
	return nil
}

func pick[T any](w *world, from []T) T { return from[w.IntN(len(from))] }

// fault never loses both a working member's Lease and the table that lists it. Nothing would then
// record that the member exists, which the docs give as a limit.
func (w *world) fault() {
	i := w.IntN(len(w.members))
	m := w.members[i]
	vanished := slices.ContainsFunc(w.members, func(m *member) bool { return m.valid(w) && w.lease(m.lease) == nil })
	switch w.IntN(10) {
	case 0, 8:
		// A crash. Its last request may still arrive, and the kubelet may never report it.
		w.members[i] = pick(w, []*member{newMember(w, m.pod, m.revision), w.anyMember()})
		w.members[i].stray = m.request
		if m.pod != "" && w.IntN(3) > 0 {
			w.reports = append(w.reports, m.logged...)
		}
	case 9:
		if m.pod != "" && len(w.members) < 5 {
			w.deletedPods, w.members = append(w.deletedPods, m.pod), append(w.members, w.anyMember())
		}
	case 1:
		m.pausedUntil = w.now.Add(time.Duration(w.Int64N(int64(2 * leaseDuration))))
	case 2:
		m.cutOffUntil = w.now.Add(time.Duration(w.Int64N(int64(2 * leaseDuration))))
	case 3:
		if m.state != nil {
			m.state.Close()
		}
	case 4:
		if slices.ContainsFunc(w.ring().table.Rows, func(row table.Row) bool { return row.LeaseUID == m.lease }) {
			w.deleteLease(m.lease)
		}
	case 5:
		if !vanished {
			w.createRing()
		}
	case 6:
		if !vanished {
			w.writeTable(table.Table{})
		}
	case 7:
		w.coordinators[w.IntN(2)] = newCoordinator(w)
	}
}

// checkOneWorker counts what a member may start as well as what it is running.
func (w *world) checkOneWorker() error {
	var claimed set
	for _, m := range w.members {
		if !m.valid(w) {
			continue // Its client refuses to write.
		}
		held := m.state.Granted()
		for _, p := range m.running {
			held.Insert(p)
		}
		if both := claimed.Intersection(held); !both.IsEmpty() {
			return fmt.Errorf("%w on partitions %s", errTwoWorkers, both)
		}
		claimed = claimed.Union(held)
	}
	return nil
}

// sharesAreRight requires even shares among the members without a problem, and none for the others.
// If all have one, it only requires that every partition has a holder.
func (w *world) sharesAreRight() bool {
	var all, served set
	var sizes []int
	for _, m := range w.members {
		if !m.valid(w) || (m.problem == "" && !m.state.Pending().Partitions.IsEmpty()) {
			return false
		}
		all = all.Union(m.state.Granted())
		if m.problem == "" {
			served, sizes = served.Union(m.state.Granted()), append(sizes, m.state.Granted().Len())
		}
	}
	return all == v1alpha1.FirstPartitions(w.partitions) &&
		(len(sizes) == 0 || (served == all && slices.Max(sizes)-slices.Min(sizes) <= 1))
}
