package isolate

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance"
	"github.com/signet-k8s/signet/internal/lease/activity"
	"github.com/signet-k8s/signet/internal/table"
)

const (
	tick          = 250 * time.Millisecond
	leaseDuration = 15 * time.Second
	restartDelay  = 10 * time.Second
	// busyFor is the length of a reconcile of an object that is always in hand.
	busyFor = time.Second
)

// world is a coordinator and its members, in simulated time.
type world struct {
	dice       *rand.Rand
	now        time.Time
	partitions int
	// reported is whether a kubelet tells of each death, and of the member's last reconciles.
	reported bool
	// memoryIsElsewhere is whether an object fills the memory of a program that its reconcile starts.
	memoryIsElsewhere bool
	// objects are always in hand, unless they take no time.
	objects []object
	// fails says whether a reconcile fails on a member. One ends on each member at every tick.
	fails func(*process) bool

	processes []*process
	restarts  []time.Time
	revision  string
	table     table.Table
	history   balance.History
	verdict   Verdict
	// wake is when the coordinator next makes a pass: at once after news, and otherwise when it has asked to.
	wake time.Time
	// deaths counts those that an object has caused, and alarms what the server has done about anything.
	deaths int
	alarms []string
}

type object struct {
	name      string
	partition int
	takes     time.Duration
	// kills is how the reconcile ends its process, after it has taken its time. It is nil for most.
	kills *activity.Ending
}

func (o object) work() activity.Work {
	return activity.Work{ObjectName: v1alpha1.ObjectName{Kind: "Task", Name: o.name}, Partition: o.partition}
}

type process struct {
	lease    balance.Lease
	number   int
	dead     bool
	share    set
	recorder activity.Recorder
	running  map[string]*reconcile
	// tried has the IDs of the suspects that it has begun to reconcile.
	tried, cleared []string
}

type reconcile struct {
	object
	began time.Time
	// suspect is set for a suspect's first reconcile.
	suspect *v1alpha1.Suspect
	alone   bool
}

func newWorld(seed uint64, members, partitions int) *world {
	w := &world{dice: rand.New(rand.NewPCG(seed, 1)), now: time.Unix(1e9, 0), partitions: partitions, revision: "1"}
	for range members {
		w.start()
	}
	w.run(time.Minute, nil)
	return w
}

func (w *world) start() {
	w.wake = w.now
	name := "member-" + strconv.Itoa(int(w.dice.Uint32()))
	w.processes = append(w.processes, &process{
		number: len(w.processes), running: map[string]*reconcile{},
		lease: balance.Lease{
			Name: name, UID: types.UID(name), Duration: leaseDuration, Revision: w.revision,
			Created: w.now, UnchangedSince: w.now, Renewed: w.now, ServingChanged: w.now,
		},
	})
}

func (w *world) alive() []*process {
	return slices.DeleteFunc(slices.Clone(w.processes), func(p *process) bool { return p.dead })
}

// run calls each at every tick.
func (w *world) run(span time.Duration, each func()) {
	for until := w.now.Add(span); w.now.Before(until); w.now = w.now.Add(tick) {
		for len(w.restarts) > 0 && w.now.After(w.restarts[0]) {
			w.restarts = w.restarts[1:]
			w.start()
		}
		if each != nil {
			each()
		}
		if !w.now.Before(w.wake) {
			w.coordinate()
		}
		for _, p := range w.alive() {
			w.step(p)
		}
	}
}

func (w *world) coordinate() {
	state := balance.State{
		Now: w.now, RingUID: "ring", Partitions: w.partitions, Table: w.table, FirstEpoch: 1, History: w.history,
	}
	for _, p := range w.processes {
		state.Leases = append(state.Leases, p.lease)
	}
	w.verdict = Judge(State{
		Now: w.now, Table: w.table, Leases: state.Leases, Suspects: w.verdict.Suspects, Memory: w.verdict.Memory,
	})
	w.verdict.Apply(&state)
	plan := balance.Next(state)
	w.verdict.Memory.Fencing(plan.Fence)
	w.wake = w.now.Add(time.Hour)
	for _, at := range []time.Time{plan.Wake, w.verdict.Wake} {
		if !at.IsZero() && at.Before(w.wake) {
			w.wake = at
		}
	}
	if len(plan.Fence) > 0 || plan.Table.Epoch != w.table.Epoch {
		w.wake = w.now
	}
	w.table, w.history = plan.Table, plan.History
	w.processes = slices.DeleteFunc(w.processes, func(p *process) bool { return p.lease.Ended })
	for _, p := range w.processes {
		p.lease.Ended = slices.ContainsFunc(plan.Fence, func(l balance.Lease) bool { return l.UID == p.lease.UID })
	}
	for _, suspect := range w.verdict.Suspects {
		if suspect.IsHeld() {
			w.alarm(suspect.String())
		}
	}
	for _, p := range w.processes {
		if w.verdict.Benched[p.lease.UID] != "" {
			w.alarm(fmt.Sprint("member ", p.number))
		}
	}
}

func (w *world) alarm(about string) {
	if !slices.Contains(w.alarms, about) {
		w.alarms = append(w.alarms, about)
	}
}

func (w *world) step(p *process) {
	row := w.table.RowOf(p.lease.UID)
	p.share = row.Partitions
	w.work(p)
	if p.dead {
		return
	}
	if held := slices.Collect(p.share.All()); len(held) > 0 {
		failed := w.fails != nil && w.fails(p)
		p.recorder.AddIn(w.now, held[w.dice.IntN(len(held))], failed)
		if doubts, _ := p.recorder.Doubts(w.now); doubts && w.onceIn(2*time.Second) {
			p.recorder.AddCanary(failed)
		}
	} else {
		p.recorder.EndRun()
	}
	hasNews := p.lease.Answer.Held != p.share || !slices.Equal(p.lease.Cleared, p.cleared)
	if since := w.now.Sub(p.lease.Renewed); row.IsReleasing() || since >= leaseDuration/4 ||
		(hasNews && since >= time.Second) {
		p.lease.Renewed, p.lease.UnchangedSince, p.lease.Cleared = w.now, w.now, p.cleared
		p.lease.Answer = v1alpha1.Answer{RingUID: "ring", Epoch: w.table.Epoch, Held: p.share}
		wasFailing := p.lease.IsFailing()
		p.lease.Activity = activity.Parse(p.recorder.Encode(w.now, 0, activity.Running{}))
		if hasNews || row.IsReleasing() || wasFailing != p.lease.IsFailing() {
			w.wake = w.now
		}
	}
}

// work ends the reconciles that are over, and begins others as a member's gate would.
func (w *world) work(p *process) {
	for _, o := range w.objects {
		r := p.running[o.name]
		if r == nil {
			continue
		}
		isOver := w.now.Sub(r.began) >= r.takes
		if isOver && r.kills != nil {
			w.deaths++
			w.end(p, *r.kills)
			return
		}
		if r.suspect != nil && (isOver || w.now.Sub(r.began) >= r.suspect.Trial()) {
			p.cleared, r.suspect, r.alone = append(slices.Clone(p.cleared), r.suspect.ID()), nil, false
		}
		if isOver || !p.share.Has(r.partition) {
			delete(p.running, o.name)
		}
	}
	var ready, onTrial []*reconcile
	isClosed, hasLong := false, false
	for _, r := range p.running {
		isClosed, hasLong = isClosed || r.alone, hasLong || w.now.Sub(r.began) > 10*time.Second
	}
	for _, o := range w.objects {
		r := &reconcile{object: o, began: w.now}
		at := slices.IndexFunc(w.verdict.Suspects, func(s v1alpha1.Suspect) bool { return s.Is(o.work().ObjectName) })
		if !p.share.Has(o.partition) || p.running[o.name] != nil || (at >= 0 && w.verdict.Suspects[at].IsHeld()) {
			continue
		}
		if at >= 0 && !slices.Contains(p.tried, w.verdict.Suspects[at].ID()) {
			r.suspect = new(w.verdict.Suspects[at])
		}
		ready = append(ready, r)
		if r.suspect != nil && r.suspect.State == v1alpha1.OnTrial && !hasLong {
			onTrial = append(onTrial, r)
		}
	}
	switch {
	case isClosed, len(onTrial) > 0 && len(p.running) > 0:
		return
	case len(onTrial) > 0:
		ready, onTrial[0].alone = onTrial[:1], true
	}
	for _, r := range ready {
		p.running[r.name] = r
		if r.suspect != nil {
			p.tried = append(p.tried, r.suspect.ID())
		}
	}
}

func (w *world) end(p *process, ending activity.Ending) {
	p.dead, w.restarts = true, append(w.restarts, w.now.Add(restartDelay))
	if !w.reported {
		return
	}
	death := &activity.Death{Ending: ending, ExitCode: 1, At: w.now.Unix(), NamesWork: true}
	for _, o := range w.objects {
		if r := p.running[o.name]; r != nil {
			work := r.work()
			work.Since, work.Alone = r.began.Unix(), r.alone
			work.Fresh = r.suspect != nil && w.now.Sub(r.began) <= activity.FreshFor
			work.Grows = r.suspect != nil && r.kills != nil && !w.memoryIsElsewhere
			death.Work = append(death.Work, work)
		}
	}
	p.lease.Dead, p.lease.Death, w.wake = true, death, w.now
}

// addBystanders adds objects that are always in hand, in one partition or with -1 in any.
func (w *world) addBystanders(partition int) {
	for i := range 12 {
		o := object{name: fmt.Sprint("busy-", i), partition: partition, takes: busyFor}
		if partition < 0 {
			o.partition = w.dice.IntN(w.partitions)
		}
		if i < 2 && partition < 0 {
			o.takes = 20 * time.Minute
		}
		w.objects = append(w.objects, o)
	}
}

// onceIn reports true about that often.
func (w *world) onceIn(span time.Duration) bool { return w.dice.Int64N(int64(span/tick)) == 0 }
