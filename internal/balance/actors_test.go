package balance_test

import (
	"slices"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance"
	"github.com/signet-k8s/signet/internal/balance/load"
	leases "github.com/signet-k8s/signet/internal/lease"
	"github.com/signet-k8s/signet/internal/member/leasestate"
	"github.com/signet-k8s/signet/internal/ring/membership"
	"github.com/signet-k8s/signet/internal/ring/placement"
	"github.com/signet-k8s/signet/internal/table"
)

// store is the API server. It keeps every version, so that watches can lag.
type store struct {
	version int64
	rings   []storedRing
	leases  [][]*storedLease // Revisions share the Leases that did not change.
}

type storedRing struct {
	uid     types.UID
	version int64
	table   table.Table
	layout  placement.Layout
}

type storedLease struct {
	balance.Lease
	version int64
}

func (s *store) next() int64 {
	s.version++
	return s.version
}

func (s *store) newUID() types.UID { return types.UID(strconv.FormatInt(s.next(), 10)) }
func (s *store) ring() storedRing  { return s.rings[len(s.rings)-1] }

func (s *store) createRing() {
	s.rings = append(s.rings, storedRing{uid: s.newUID(), version: s.version})
}

func (s *store) writeTable(current table.Table) {
	s.rings = append(s.rings, storedRing{uid: s.ring().uid, version: s.next(), table: current, layout: s.ring().layout})
}

func (s *store) writeLayout(layout placement.Layout) {
	s.rings = append(s.rings, storedRing{uid: s.ring().uid, version: s.next(), table: s.ring().table, layout: layout})
}

func (s *store) leasesAt(revision int) []*storedLease {
	if revision == 0 {
		return nil
	}
	return s.leases[revision-1]
}

func (s *store) lease(uid types.UID) *storedLease {
	current := s.leasesAt(len(s.leases))
	for i := range current {
		if current[i].UID == uid {
			return current[i]
		}
	}
	return nil
}

func (s *store) deleteLease(uid types.UID) {
	s.leases = append(s.leases, slices.DeleteFunc(slices.Clone(s.leasesAt(len(s.leases))),
		func(l *storedLease) bool { return l.UID == uid }))
}

func (s *store) putLease(lease balance.Lease) int64 {
	before := s.leasesAt(len(s.leases))
	after := make([]*storedLease, 0, len(before)+1)
	for _, other := range before {
		if other.UID != lease.UID {
			after = append(after, other)
		}
	}
	s.leases = append(s.leases, append(after, &storedLease{lease, s.next()}))
	return s.version
}

// updateLease is conditional. It returns the new version, or 0.
func (s *store) updateLease(lease balance.Lease, version int64) int64 {
	if current := s.lease(lease.UID); current == nil || current.version != version {
		return 0
	}
	return s.putLease(lease)
}

// clock has an origin of its own, and runs up to 5% fast or slow.
type clock struct {
	offset time.Duration
	rate   float64
}

func newClock(w *world) clock {
	return clock{offset: time.Duration(w.Int64N(int64(time.Hour))), rate: 0.95 + w.Float64()/10}
}

func (c clock) now(w *world) time.Time {
	return time.Unix(0, int64(float64(w.now.UnixNano())*c.rate)).Add(c.offset)
}

// coordinator reads from watches that lag, and writes some time after it has decided.
type coordinator struct {
	clock
	ringAt, leasesAt int
	seen             leases.Clock
	missing          map[types.UID]time.Time
	history          balance.History
	writes           []func()
}

func newCoordinator(w *world) *coordinator {
	return &coordinator{clock: newClock(w), missing: map[types.UID]time.Time{}}
}

func advance(w *world, at *int, latest int, lag bool) {
	if lag && w.IntN(3) == 0 {
		latest = *at + w.IntN(latest-*at+1)
	}
	*at = latest
}

func (c *coordinator) step(w *world, lag bool) {
	for len(c.writes) > 0 {
		c.writes[0]()
		c.writes = c.writes[1:]
		if lag || len(c.writes) == 0 {
			return
		}
	}
	advance(w, &c.ringAt, len(w.rings)-1, lag)
	ring := w.rings[c.ringAt]
	advance(w, &c.leasesAt, len(w.leases), lag && ring.table.Epoch > 0)
	leases := slices.Clone(w.leasesAt(c.leasesAt))

	now := c.now(w)
	for _, row := range ring.table.Rows {
		if slices.ContainsFunc(leases, func(l *storedLease) bool { return l.UID == row.LeaseUID }) {
			continue
		}
		if live := w.lease(row.LeaseUID); live != nil {
			leases = append(leases, live)
		} else if _, known := c.missing[row.LeaseUID]; !known {
			c.missing[row.LeaseUID] = now
		}
	}
	state := balance.State{
		Now: now, RingUID: ring.uid, Partitions: w.partitions, Table: ring.table, Layout: ring.layout,
		FirstEpoch: ring.version + 1, MissingSince: c.missing, History: c.history,
	}
	versions := map[types.UID]int64{}
	state.Leases = make([]balance.Lease, len(leases))
	for i, lease := range leases {
		state.Leases[i], versions[lease.UID] = lease.Lease, lease.version
		seen := c.seen.See(&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{
			UID: lease.UID, ResourceVersion: strconv.FormatInt(lease.version, 10),
			Annotations: map[string]string{v1alpha1.AnnotationProblem: lease.NotServing},
		}}, now)
		state.Leases[i].UnchangedSince, state.Leases[i].ServingChanged = seen.Changed, seen.ServingChanged
		state.Leases[i].Dead = slices.ContainsFunc(w.reports, func(t membership.Termination) bool {
			return t.Proves(lease.Lease)
		})
	}

	w.sabotage(w, &state)
	plan := balance.Next(state)
	c.history, w.balanceMoves = plan.History, w.balanceMoves+plan.Balance.Moves
	if plan.Table.Epoch != ring.table.Epoch || !slices.Equal(plan.Table.Rows, ring.table.Rows) {
		c.writes = append(c.writes, func() {
			if w.ring().version == ring.version {
				w.writeTable(plan.Table)
			}
		})
	}
	for _, lease := range plan.Fence {
		lease.Ended = true
		c.writes = append(c.writes, func() { w.updateLease(lease, versions[lease.UID]) })
	}
	for _, lease := range plan.Delete {
		c.writes = append(c.writes, func() { w.deleteLease(lease.UID) })
	}
}

// member drives a real leasestate.State the way internal/member does.
type member struct {
	clock
	pod, revision string
	pool          string
	weight        int
	// busy is what it reports for each partition that it holds, times the partition's number. With 0 it reports nothing.
	busy int64
	// logged is what its container's termination log would prove.
	logged  []membership.Termination
	created time.Time

	pausedUntil, cutOffUntil time.Time
	// problem keeps it from taking up partitions, but not from working on those that it has.
	problem string

	state       *leasestate.State
	ring, lease types.UID
	version     int64
	ringAt      int
	reading     *leasestate.Gain
	running     []int
	// request is on its way to the store, and reply on its way back. stray is one given up on.
	request, reply, stray func()
}

func newMember(w *world, pod, revision string) *member {
	return &member{clock: newClock(w), ringAt: len(w.rings) - 1, pod: pod, revision: revision}
}

// record returns the member's Lease, without an answer.
func (m *member) record() balance.Lease {
	lease := balance.Lease{
		Name: string(m.lease), UID: m.lease, Duration: leaseDuration, NotServing: m.problem, Created: m.created, Pod: m.pod,
		Revision: m.revision,
		Pool:     m.pool, Weight: m.weight,
	}
	if m.busy > 0 {
		lease.Load = &load.Report{Partitions: map[int]load.Amount{}}
		for p := range m.state.Granted().All() {
			lease.Load.Partitions[p] = load.Amount{Objects: int64(p), Busy: m.busy * int64(p)}
		}
	}
	return lease
}

func (m *member) valid(w *world) bool { return m.state != nil && m.state.Valid(m.now(w)) }

func (m *member) step(w *world) {
	if w.IntN(2) == 0 {
		run(&m.request) // The network does not pause with the process.
	}
	if w.IntN(10) == 0 {
		run(&m.stray)
	}
	if w.now.Before(m.pausedUntil) {
		return
	}
	connected := !w.now.Before(m.cutOffUntil)
	switch n := w.IntN(12); {
	case !m.valid(w):
		if connected {
			m.join(w)
		}
	case n < 2:
		if p := w.IntN(w.partitions + maxPins); m.state.Begin(p, m.now(w)) {
			m.running = append(m.running, p)
		}
	case n < 4:
		m.finishOne()
	case !connected:
	case n < 6:
		m.watch(w, true)
	case n < 7:
		m.fillCache()
	case n < 11 || m.request == nil && m.reply == nil:
		run(&m.reply)
		m.renew(w)
	default: // A timeout, with the request or its reply lost or late.
		m.stray, m.request, m.reply = m.request, nil, nil
	}
}

func (m *member) catchUp(w *world) {
	run(&m.stray)
	run(&m.request)
	run(&m.reply)
	if !m.valid(w) {
		m.join(w)
	}
	for len(m.running) > 0 {
		m.finishOne()
	}
	m.watch(w, false)
	m.fillCache()
	m.fillCache()
	m.renew(w)
	run(&m.request)
	run(&m.reply)
}

func run(pending *func()) {
	if do := *pending; do != nil {
		*pending = nil
		do()
	}
}

func (m *member) join(w *world) {
	m.ring, m.lease = w.rings[m.ringAt].uid, w.newUID()
	m.state = leasestate.New(m.ring, leaseDuration, m.now(w))
	m.stray, m.request, m.reply, m.reading, m.running = m.request, nil, nil, nil, nil
	m.created = w.now.Truncate(time.Second)
	m.version = w.putLease(m.record())
	m.logged = append(m.logged, membership.Termination{Pod: m.pod, Lease: string(m.lease)})
}

func (m *member) watch(w *world, lag bool) {
	advance(w, &m.ringAt, len(w.rings)-1, lag)
	if ring := w.rings[m.ringAt]; ring.uid != m.ring {
		m.state.Close()
	} else {
		m.state.Apply(ring.table.Epoch, ring.table.RowOf(m.lease).Partitions)
	}
}

func (m *member) fillCache() {
	if m.problem != "" {
		return
	}
	if m.reading == nil {
		m.reading = new(m.state.Pending())
		return
	}
	m.state.Activate(*m.reading)
	m.reading = nil
}

func (m *member) finishOne() {
	if len(m.running) > 0 {
		m.state.End(m.running[0])
		m.running = m.running[1:]
	}
}

func (m *member) renew(w *world) {
	if m.request != nil || m.reply != nil || !m.valid(w) {
		return
	}
	own, version, sent := m.state, m.version, m.now(w)
	lease := m.record()
	lease.Answer, lease.Leaving = own.Answer(), own.Closed()
	lease.Ended = own.Closed() && own.Held().IsEmpty()
	if lease.Ended {
		own.Expire()
	}
	m.request = func() {
		written := w.updateLease(lease, version)
		if m.state != own {
			return
		}
		m.reply = func() {
			switch current := w.lease(lease.UID); {
			case written > 0:
				m.version = written
				own.Renewed(sent, m.now(w))
			case current == nil || current.Ended:
				own.Expire()
			default:
				m.version = current.version
			}
		}
	}
}
