//go:build bench

package main

import (
	"fmt"
	"time"
)

const (
	// The pauses of a rolling update under edits make it long enough for 500 of each kind.
	pauseAfterJoin, pauseAfterLeave = 2 * time.Second, 5 * time.Second
	restPeriod                      = replicas * (pauseAfterJoin + pauseAfterLeave)
	// editPatience ends a measurement. At the large size, a queue without priorities takes minutes to empty.
	editPatience    = 30 * time.Second
	longestEditWait = 150 * time.Millisecond
)

// rollouts is what two rolling updates cost: one with a surge and under edits, and one with neither.
type rollouts struct {
	waits                [2]waits
	surged, withoutSurge float64
}

// editsAndCrashes measures what a user feels of rolling updates and crashes.
func (b *bench) editsAndCrashes(roots int) {
	d := b.newDeployment(roots)

	plain := template{noPriorityQueue: true}
	d.recreate(plain)
	baseline := d.measureRollouts(plain, plain)

	d.recreate(template{revision: "1"})
	atRest := d.measureEdits("At rest", func() { time.Sleep(restPeriod) })
	current := template{revision: "3"}
	ours := d.measureRollouts(template{revision: "2"}, current)

	b.reportEdits(ours.waits)
	for kind, w := range ours.waits {
		name := fmt.Sprintf("The same for a %s", editKind(kind))
		fifo, rest := baseline.waits[kind], atRest[kind]
		b.add(row{name: name, baseline: fifo.String() + ", no priority queue and no revision", ratio: w.ratioTo(fifo)})
		b.add(row{name: name, baseline: rest.String() + ", at rest", ratio: w.ratioTo(rest)})
	}
	moves := func(name string, ours, baseline float64, target string, met bool) {
		b.add(row{
			name, fmt.Sprintf("%.2f", ours), fmt.Sprintf("%.2f, no revision", baseline), times(ours / baseline), target, met,
		})
	}
	moves("Moves of each partition in a rolling update with a surge", ours.surged, baseline.surged, "at most 1.05",
		ours.surged <= 1.05)
	moves("The same without a surge", ours.withoutSurge, baseline.withoutSurge, "no more than the baseline",
		ours.withoutSurge <= baseline.withoutSurge)

	d.crashes(current)
	d.crashLoops(current)
}

// rolloutEdits measures only the edits in a rolling update with a surge.
func (b *bench) rolloutEdits(roots int) {
	d := b.newDeployment(roots)
	d.recreate(template{revision: "1"})
	var moves float64
	b.reportEdits(d.measureEdits("Rolling update", func() {
		moves = d.roll(template{revision: "2", slow: true}, true, [2]time.Duration{pauseAfterJoin, pauseAfterLeave})
	}))
	b.add(row{
		name: "Moves of each partition", measured: fmt.Sprintf("%.2f", moves), target: "at most 1.05", met: moves <= 1.05,
	})
}

func (b *bench) reportEdits(all [2]waits) {
	for kind, w := range all {
		b.add(row{
			name:     fmt.Sprintf("Edit of a %s to its reconcile in a rolling update, p99 of %d", editKind(kind), w.edits),
			measured: w.String(), target: "at most " + seconds(longestEditWait), met: w.p99 <= longestEditWait && !w.cutShort,
		})
	}
}

func (d *deployment) measureRollouts(first, second template) (r rollouts) {
	first.slow = true
	r.waits = d.measureEdits("Rolling update", func() {
		r.surged = d.roll(first, true, [2]time.Duration{pauseAfterJoin, pauseAfterLeave})
	})
	r.withoutSurge = d.roll(second, false, [2]time.Duration{})
	d.drainQueues()
	progress(fmt.Sprintf("Moves of each partition: %.2f with a surge, %.2f without\n", r.surged, r.withoutSurge))
	return r
}

// measureEdits starts and ends with empty queues.
func (d *deployment) measureEdits(name string, during func()) (w [2]waits) {
	d.signal(slowSignal)
	edits := d.editDuring(during)
	end := time.Now().Add(editPatience)
	d.await(250*time.Millisecond, func() bool {
		d.readJournals()
		return d.edits.allSeen() == nil || time.Now().After(end)
	})
	d.drainQueues()
	for kind := range w {
		w[kind] = waitsOf(edits[kind], end)
		progress(fmt.Sprintf("%s, %d edits of a %s: p50 %s, p99 %s\n", name, w[kind].edits, editKind(kind),
			w[kind].p50.Round(time.Millisecond), w[kind]))
	}
	return w
}

// ratioTo is a bound if one side was cut short, and unknown if both were.
func (w waits) ratioTo(baseline waits) string {
	ratio := fmt.Sprintf("%.3g×", w.p99.Seconds()/baseline.p99.Seconds())
	switch {
	case w.cutShort && baseline.cutShort:
		return ""
	case w.cutShort:
		return "at least " + ratio
	case baseline.cutShort:
		return "at most " + ratio
	default:
		return ratio
	}
}
