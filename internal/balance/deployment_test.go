package balance_test

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"
)

// deployment runs a world's members as a Deployment and its kubelets would, one second at a time.
type deployment struct {
	*world
	// dice are apart from the world's, so that a seed gives the same Pods whatever the coordinator decides.
	dice                         *rand.Rand
	replicas, surge, unavailable int
	revision                     string
	// neverReady is a revision whose members join, but whose Pods do not become ready.
	neverReady string
	// changeLeaders replaces the coordinator every so often.
	changeLeaders bool
	pods          []*pod
	made          int
	// settled is the index of the Ring's version from which moves are counted.
	settled int
	err     error
}

type pod struct {
	name, revision string
	// member is nil while no container runs.
	member *member
	// stops is zero until the Pod is deleted.
	starts, ready, stops time.Time
}

// newDeployment returns one at rest, with that revision.
func newDeployment(seed uint64, s sabotage, revision string, replicas int) *deployment {
	d := &deployment{
		world: newWorld(seed, s), dice: rand.New(rand.NewPCG(seed, 1)), replicas: replicas, surge: 1, revision: revision,
		neverReady: "none",
	}
	d.partitions = 60
	d.finish()
	d.settled = len(d.rings) - 1
	return d
}

func (d *deployment) within(seconds int) time.Duration {
	return time.Duration(d.dice.IntN(seconds+1)) * time.Second
}

func (d *deployment) count(matches func(*pod) bool) (n int) {
	for _, p := range d.pods {
		if p.stops.IsZero() && matches(p) {
			n++
		}
	}
	return n
}

func (d *deployment) isReady(p *pod) bool { return p.revision != d.neverReady && d.now.After(p.ready) }
func (d *deployment) isNew(p *pod) bool   { return p.revision == d.revision }

func (d *deployment) add(revision string) {
	d.made++
	starts := d.now.Add(d.within(5))
	d.pods = append(d.pods, &pod{
		name: strconv.Itoa(d.made), revision: revision, starts: starts, ready: starts.Add(time.Second + d.within(3)),
	})
}

// scale takes the steps that the surge and the unavailability allow. Pods that are being deleted count for neither.
func (d *deployment) scale() {
	old := slices.DeleteFunc(slices.Clone(d.pods), func(p *pod) bool { return d.isNew(p) || !p.stops.IsZero() })
	slices.Reverse(old) // A ReplicaSet deletes its youngest Pods first, and the oldest ReplicaSet shrinks first.
	slices.SortStableFunc(old, func(a, b *pod) int { return cmp.Compare(a.revision, b.revision) })
	for _, p := range old {
		if !d.isReady(p) || d.count(d.isReady) > d.replicas-d.unavailable {
			p.stops = d.now.Add(d.within(4))
		}
	}
	for d.count(d.isNew) < d.replicas && d.count(func(*pod) bool { return true }) < d.replicas+d.surge {
		d.add(d.revision)
	}
}

// crash ends a Pod's process, which starts again after a while.
func (d *deployment) crash(p *pod, reported bool, restartAfter time.Duration) {
	if reported {
		d.reports = append(d.reports, p.member.logged...)
	}
	p.member, p.starts = nil, d.now.Add(restartAfter)
}

// run lets that many seconds pass.
func (d *deployment) run(seconds int) {
	for range seconds {
		d.scale()
		d.members = nil
		d.pods = slices.DeleteFunc(d.pods, func(p *pod) bool {
			if !p.stops.IsZero() && !d.now.Before(p.stops) {
				if p.member == nil || !p.member.valid(d.world) {
					return true
				}
				p.member.state.Close()
			} else if p.member == nil && !d.now.Before(p.starts) {
				p.member = newMember(d.world, p.name, p.revision)
			}
			if p.member != nil {
				d.members = append(d.members, p.member)
			}
			return false
		})
		if d.dice.IntN(8) == 0 && d.changeLeaders {
			d.coordinators[0] = newCoordinator(d.world)
		}
		d.err = cmp.Or(d.err, d.calmRound())
	}
}

func (d *deployment) runUntil(done func() bool) {
	for waited := 0; !done(); waited++ {
		d.run(1)
		if waited == 1000 {
			d.err = cmp.Or(d.err, errors.New("the Deployment makes no headway"))
			return
		}
	}
}

// finish runs until only the current revision is left. Shares must then be even within one handover.
func (d *deployment) finish() {
	d.runUntil(func() bool {
		return len(d.pods) == d.replicas && d.count(func(p *pod) bool { return d.isNew(p) && d.isReady(p) }) == d.replicas
	})
	d.run(5)
	if !d.sharesAreRight() {
		d.err = cmp.Or(d.err, errUneven)
	}
}

var errUneven = errors.New("the shares are not even")

// moves counts the times that a partition got a new holder.
func (d *deployment) moves() (n int) {
	holders := map[int]string{}
	for _, ring := range d.rings[d.settled:] {
		for _, row := range ring.table.Rows {
			for p := range row.Partitions.All() {
				if last, held := holders[p]; held && last != row.Name {
					n++
				}
				holders[p] = row.Name
			}
		}
	}
	return n
}

// heldBy counts the partitions that the table grants to the Leases of those Pods, dead or alive.
func (d *deployment) heldBy(matches func(pod, revision string) bool) (n int) {
	for _, row := range d.ring().table.Rows {
		if lease := d.lease(row.LeaseUID); matches(lease.Pod, lease.Revision) {
			n += row.Partitions.Len()
		}
	}
	return n
}

func (d *deployment) heldByRevision(revision string) int {
	return d.heldBy(func(_, r string) bool { return r == revision })
}

func (d *deployment) heldByPod(p *pod) int {
	return d.heldBy(func(name, _ string) bool { return name == p.name })
}
