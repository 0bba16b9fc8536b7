package balance_test

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance"
	"github.com/signet-k8s/signet/internal/balance/load"
	"github.com/signet-k8s/signet/internal/ring/placement"
	"github.com/signet-k8s/signet/internal/table"
)

const (
	interval      = time.Minute
	ticksPerRound = 4
	tick          = interval / ticksPerRound
)

var (
	errUnbalanced = errors.New("out of balance")
	errRestless   = errors.New("needless moves")
	errTooMany    = errors.New("more than a tenth of the partitions move")
	errTooSoon    = errors.New("two rounds within the interval")
	errTolerable  = errors.New("a round while the fullest member is within 10% of the mean")
)

// cluster simulates load: one coordinator, and members that measure their tenants' work and follow the table late.
type cluster struct {
	*rand.Rand
	balance.State
	tenants []tenant
	workers []*worker
	made    int
	ticks   int

	// Each round, a tenant's work is off by up to the share swing. If pass is set, work comes at random in passes of that
	// many seconds.
	swing, pass float64
	// If period is set, each tenant has one pass in each period instead, as with RequeueAfter. swing then applies to each
	// pass.
	period time.Duration
	// lostWrites is how many of the next table writes fail.
	lostWrites int
	sabotage   func(*balance.State)

	// actual is each partition's work in this tick, in workers.
	actual  [v1alpha1.MaxPartitions]float64
	balance balance.Balance
	// moves counts the partitions that the table has taken from members, and changes how often the Ring's status would say
	// something new.
	moves, changes int
	// changing suspends the limits on rounds, which do not hold for members that come and go.
	changing  bool
	lastRound time.Time
	// shifted is when the load last changed, noise aside.
	shifted time.Time
	err     error
}

type tenant struct {
	partition int
	work      float64
	// With a period, due is when its next pass begins, and ends is when the last one does.
	due, ends time.Time
}

type worker struct {
	balance.Lease
	// lag is how many more ticks it takes to apply the table.
	lag    int
	meters map[int]*meter
	// distort changes a report, or withholds it by returning nil.
	distort func(*load.Report) *load.Report
}

type meter struct {
	load.Rate
	ticks int
}

// newCluster returns members of those weights with their shares of 360 partitions, and no load yet.
func newCluster(seed uint64, weights ...int) *cluster {
	c := &cluster{Rand: rand.New(rand.NewPCG(seed, 2)), sabotage: func(*balance.State) {}}
	c.State = balance.State{
		Now: time.Unix(0, 0), RingUID: "ring", Partitions: 360, Table: table.Table{Epoch: 1},
		Layout: placement.Layout{BalanceBy: v1alpha1.BalanceByWork, Interval: interval},
	}
	for _, weight := range weights {
		c.join("a").Weight = weight
	}
	return c
}

func equal(members int) []int { return slices.Repeat([]int{1}, members) }

func (c *cluster) join(revision string) *worker {
	c.made++
	name := fmt.Sprintf("m%03d", c.made)
	w := &worker{
		Lease: balance.Lease{
			Name: name, UID: types.UID(name), Duration: time.Hour, Created: c.Now, Revision: revision, Weight: 1,
		}, meters: map[int]*meter{},
	}
	c.workers = append(c.workers, w)
	return w
}

// zipf replaces the tenants by 1,000 whose work falls with their rank, and would keep each member half busy.
func (c *cluster) zipf() *cluster {
	const harmonic = 7.4855
	c.tenants, c.shifted = nil, c.Now
	for rank := range 1000 {
		c.tenants = append(c.tenants, tenant{
			partition: c.IntN(c.Partitions), work: float64(len(c.workers)) / 2 / harmonic / float64(rank+1),
		})
	}
	return c
}

// flat replaces the tenants by one in each partition, with that much work in all.
func (c *cluster) flat(total float64) *cluster {
	c.tenants, c.shifted = nil, c.Now
	for p := range c.Partitions {
		c.tenants = append(c.tenants, tenant{partition: p, work: total / float64(c.Partitions)})
	}
	return c
}

// heat sets the work of some of a member's partitions, in a cluster that is flat.
func (c *cluster) heat(w *worker, works ...float64) []int {
	hot := slices.Collect(c.share(w).All())[:len(works)]
	for i, p := range hot {
		c.tenants[p].work, c.shifted = works[i], c.Now
	}
	return hot
}

func (c *cluster) require(ok bool, format string, args ...any) {
	if !ok && c.err == nil {
		c.err = fmt.Errorf("round %d: %w", c.ticks/ticksPerRound, fmt.Errorf(format, args...))
	}
}

func (c *cluster) run(rounds int) {
	for range rounds * ticksPerRound {
		c.tick()
	}
}

// drawWork sets the work of the next tick.
func (c *cluster) drawWork() {
	if c.period == 0 && c.ticks%ticksPerRound != 0 && !c.Now.Equal(c.shifted) {
		return
	}
	clear(c.actual[:])
	draw := func(t *tenant) float64 { return t.work * (1 + c.swing*(2*c.Float64()-1)) }
	for i, end := 0, c.Now.Add(tick); i < len(c.tenants); i++ {
		t := &c.tenants[i]
		if c.period == 0 {
			c.actual[t.partition] += draw(t)
			continue
		}
		if t.due.IsZero() {
			t.due, t.ends = c.Now.Add(time.Duration(c.Int64N(int64(c.period)))), c.Now
		}
		busy := max(t.ends.Sub(c.Now), 0)
		for ; t.due.Before(end); t.due = t.due.Add(c.period) {
			took := time.Duration(draw(t) * float64(c.period))
			busy, t.ends = busy+took, t.due.Add(took)
		}
		c.actual[t.partition] += (busy - max(t.ends.Sub(end), 0)).Seconds() / tick.Seconds()
	}
}

func (c *cluster) tick() {
	c.drawWork()
	c.ticks, c.Now, c.Leases = c.ticks+1, c.Now.Add(tick), nil
	for _, w := range c.workers {
		c.renew(w)
		c.Leases = append(c.Leases, w.Lease)
	}
	c.workers = slices.DeleteFunc(c.workers, func(w *worker) bool { return w.Ended && c.Table.RowOf(w.UID).Name == "" })
	c.sabotage(&c.State)
	plan := balance.Next(c.State)
	was, is := c.balance, plan.Balance
	if !slices.Equal(was.TooBig, is.TooBig) || !slices.Equal(was.TooFull, is.TooFull) ||
		was.MembersNeeded != is.MembersNeeded {
		c.changes++
	}
	c.History, c.balance = plan.History, plan.Balance
	if plan.Table.Epoch != c.Table.Epoch && c.lostWrites > 0 {
		c.lostWrites--
	} else if plan.Table.Epoch != c.Table.Epoch {
		c.write(plan.Table)
	}
}

// write checks the limits of a round by the tables alone, and not by what the plan says of itself.
func (c *cluster) write(current table.Table) {
	taken := 0
	for _, row := range c.Table.Rows {
		taken += row.Partitions.Difference(current.RowOf(row.LeaseUID).Partitions).Len()
	}
	c.moves += taken
	if taken > 0 && !c.changing {
		c.require(taken <= c.Partitions/10, "%w: %d", errTooMany, taken)
		c.require(c.Now.Sub(c.lastRound) >= interval, "%w", errTooSoon)
		if exact := c.swing == 0 && c.pass == 0 && c.period == 0 && c.Now.Sub(c.shifted) > 5*interval; exact {
			// A report has only the sum of its lightest partitions.
			c.require(c.ratio() > 1.09, "%w: %.3f", errTolerable, c.ratio())
		}
		c.lastRound = c.Now
	}
	c.Table = current
	for _, w := range c.workers {
		w.lag = cmp.Or(w.lag, 1+c.IntN(2))
	}
}

// renew does a tick's work and reports it. A gained partition is left out of the first two reports.
func (c *cluster) renew(w *worker) {
	w.lag--
	if w.lag <= 0 {
		w.lag, w.Answer = 0, v1alpha1.Answer{RingUID: c.RingUID, Epoch: c.Table.Epoch, Held: c.share(w)}
	}
	report, kept := &load.Report{Partitions: make(map[int]load.Amount, len(w.meters))}, make(map[int]*meter, len(w.meters))
	for p := range w.Answer.Held.All() {
		m := w.meters[p]
		if m == nil {
			m = &meter{}
		}
		m.Add(c.busyTime(c.actual[p] * tick.Seconds()))
		busy := m.Read(c.Now, interval)
		kept[p], m.ticks = m, m.ticks+1
		if m.ticks > 2 {
			report.Partitions[p] = load.Amount{Objects: 10, Busy: int64(busy * load.Worker)}
		}
		report.Demand += busy
	}
	w.meters, w.UnchangedSince, w.Load = kept, c.Now, nil
	if w.distort != nil {
		report = w.distort(report)
	}
	if report != nil {
		var err error
		w.Load, err = load.Parse(report.Encode(c.Layout.BalanceBy))
		c.require(err == nil || w.distort != nil, "an honest report %w", err)
	}
}

// busyTime draws the time of a Poisson number of passes.
func (c *cluster) busyTime(expected float64) (seconds float64) {
	if c.pass == 0 {
		return expected
	}
	for at := c.ExpFloat64() * c.pass; at < expected; at += c.ExpFloat64() * c.pass {
		seconds += c.pass
	}
	return seconds
}

func (c *cluster) share(w *worker) set { return c.Table.RowOf(w.UID).Partitions }

// work returns the true work of some partitions, without noise.
func (c *cluster) work(partitions set) (sum float64) {
	for _, t := range c.tenants {
		if partitions.Has(t.partition) {
			sum += t.work
		}
	}
	return sum
}

// level returns a member's work over its fair share.
func (c *cluster) level(w *worker) float64 {
	weights := 0
	for _, other := range c.workers {
		weights += other.Weight
	}
	return c.work(c.share(w)) / c.work(c.All()) * float64(weights) / float64(w.Weight)
}

func (c *cluster) ratio() (most float64) {
	for _, w := range c.workers {
		most = max(most, c.level(w))
	}
	return most
}

// biggest returns the partition with the most work, and the ratio of a member of weight 1 with nothing else.
func (c *cluster) biggest() (partition int, ratio float64) {
	works := make([]float64, c.Partitions)
	for _, t := range c.tenants {
		works[t.partition] += t.work
	}
	return slices.Index(works, slices.Max(works)), slices.Max(works) / c.work(c.All()) * float64(len(c.workers))
}

// goal is the ratio to reach with equal weights: 1.10, or 1.05 times what the biggest partition allows.
func (c *cluster) goal() float64 {
	_, best := c.biggest()
	return math.Max(1.10, 1.05*best)
}

// couldBeRelieved reports whether a member is above the tolerance, and not only because of the biggest partition.
func (c *cluster) couldBeRelieved() bool {
	biggest, best := c.biggest()
	return slices.ContainsFunc(c.workers, func(w *worker) bool {
		return c.level(w) > 1.10 && (!c.share(w).Has(biggest) || c.level(w) > 1.02*best)
	})
}

// converge runs ten rounds and the last one's handover.
func (c *cluster) converge() {
	c.run(10)
	for range ticksPerRound - 1 {
		c.tick()
	}
}

// settle requires that the busiest member converges to within that ratio of the mean.
func (c *cluster) settle(goal float64) {
	c.converge()
	c.requireBalance(goal)
}

func (c *cluster) requireBalance(goal float64) {
	c.require(c.Table.Granted() == c.All(), "only %s have a holder", c.Table.Granted())
	c.require(c.ratio() <= goal+0.002, "%w: %.3f, want %.3f", errUnbalanced, c.ratio(), goal) // Reports are rounded.
}

// rest requires that nothing moves for that many rounds.
func (c *cluster) rest(rounds int) {
	before, ratio := c.moves, c.ratio()
	c.run(rounds)
	c.require(c.moves == before, "%w: %d, from a ratio of %.3f to %.3f", errRestless, c.moves-before, ratio, c.ratio())
}

// change lets members come or go, and returns how many partitions that took from their holders.
func (c *cluster) change(do func()) (moves int) {
	before := c.moves
	c.changing = true
	do()
	for range 3 {
		c.tick()
	}
	c.changing, c.shifted = false, c.Now
	return c.moves - before
}

// roll replaces each member by one of another revision, and requires that each partition moves once.
func (c *cluster) roll() {
	moves := 0
	for _, old := range slices.Clone(c.workers) {
		moves += c.change(func() {
			c.join("b")
			c.tick()
			old.Ended = true
		})
	}
	c.require(moves == c.Partitions, "%d moves of %d partitions", moves, c.Partitions)
}
