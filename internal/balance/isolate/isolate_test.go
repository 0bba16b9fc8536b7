package isolate

import (
	"testing"
	"time"

	"github.com/signet-k8s/signet/internal/lease/activity"
)

func (p *process) block(by ...object) {
	p.lease.NotServing = "blocked"
	for _, o := range by {
		p.lease.Blockers = append(p.lease.Blockers, o.work())
	}
}

func TestWhichBlockersArePutInQuarantine(t *testing.T) {
	hung, other := object{name: "hung"}, object{name: "other"}
	for name, c := range map[string]struct {
		blockers []object
		leaves   bool
		want     []string
	}{
		"one that has to be killed":      {[]object{hung}, false, []string{"Task hung"}},
		"one that ends when it is asked": {[]object{hung}, true, nil},
		"two together":                   {[]object{hung, other}, false, nil},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(1, 3, 12)
			for _, p := range w.alive()[:2] {
				p.block(c.blockers...)
				p.dead, p.lease.Ended, w.wake = true, c.leaves, w.now
				w.run(time.Minute, nil)
			}
			w.want(t, 1, c.want...)
		})
	}
}

func TestABlockedMemberKeepsItsShareWhileAllOthersAreStalled(t *testing.T) {
	w := newWorld(1, 3, 12)
	blocked := w.processes[0]
	blocked.block(object{name: "hung", partition: blocked.lowest()})
	w.wake = w.now
	w.run(time.Minute, func() {
		for _, p := range w.processes {
			p.lease.Activity = &activity.Report{Queued: 5, Oldest: activity.Running{Since: w.now.Add(-time.Minute)}}
		}
	})
	if blocked.share.Len() != 4 {
		t.Errorf("it has %s beside stalled members", blocked.share)
	}
	w.run(time.Minute, nil)
	if blocked.share.Len() != 1 {
		t.Errorf("it has %s beside working ones", blocked.share)
	}
}

func (p *process) lowest() int {
	for partition := range p.share.All() {
		return partition
	}
	return -1
}
