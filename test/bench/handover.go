//go:build bench

package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// handover is one change of members, or the sum of several.
type handover struct {
	took, unserved time.Duration
	writes         float64
}

func (h *handover) add(step handover) {
	h.took, h.unserved, h.writes = h.took+step.took, max(h.unserved, step.unserved), h.writes+step.writes
}

// join is timed from the new member's Lease, not from its process's start.
func (b *bench) join(f *fleet) handover {
	writes, start := b.objectWrites(), time.Now()
	m := b.startMember()
	*f = append(*f, m)
	end := b.awaitShares(*f)
	b.awaitIdle(*f)
	return handover{end.Sub(m.report("/").Joined), f.longestUnserved(start), b.objectWrites() - writes}
}

// leave ends the oldest member.
func (b *bench) leave(f *fleet, end func(member)) handover {
	writes, start := b.objectWrites(), time.Now()
	end((*f)[0])
	*f = (*f)[1:]
	took := b.awaitShares(*f).Sub(start)
	b.awaitIdle(*f)
	return handover{took, f.longestUnserved(start), b.objectWrites() - writes}
}

func stop(m member) { check(m.Stop()) }

// handovers are a fourth member joining, one of four leaving, and three being replaced in turn.
type handovers [3]handover

var handoverNames = [...]string{"Join", "Clean leave", "Rolling update"}

func (b *bench) handoversAndMembers(size string) (h handovers) {
	var f fleet
	for range 3 {
		b.join(&f)
	}
	h[0] = b.join(&f)
	wholeBytes := b.memberHeap(f, size)

	before := f[1:].total(bytesRead)
	h[1] = b.leave(&f, stop)
	moved := wholeBytes / 4
	b.add(row{"Bytes read for a clean leave" + size, mebibytes(f.total(bytesRead) - before), mebibytes(moved) + ", the objects that move",
		times((f.total(bytesRead) - before) / moved), "near 1, not 4", f.total(bytesRead)-before < 1.25*moved})

	for range 3 {
		h[2].add(b.join(&f))
		h[2].add(b.leave(&f, stop))
	}
	b.idle(size)

	killed := b.leave(&f, member.Kill)
	b.add(row{"kill -9" + size, fmt.Sprintf("%s, %.0f object writes", seconds(killed.took), killed.writes), seconds(leaseDuration) + ", the lease",
		times(killed.took.Seconds() / leaseDuration.Seconds()), "at most 1 s more", killed.took <= leaseDuration+time.Second})
	for _, m := range f {
		stop(m)
	}
	return h
}

// memberHeap also returns how many bytes the unsharded controller read.
func (b *bench) memberHeap(four fleet, size string) float64 {
	whole, empty := b.startMember("-mode=unsharded"), b.startMember("-mode=empty")
	b.await(time.Second, func() bool { return whole.report("/").Reconciles > 0 })
	b.awaitIdle(fleet{whole})
	floor, unsharded := float64(empty.report("/heap").LiveHeap), whole.report("/heap")
	stop(whole)
	stop(empty)

	var heaps []float64
	for _, m := range four {
		heaps = append(heaps, float64(m.report("/heap").LiveHeap)-floor)
	}
	// The others have held more before, and Go's maps and slices keep their largest size.
	newest, baseline := heaps[3], float64(unsharded.LiveHeap)-floor
	b.add(row{"Cache heap of the newest of 4 members" + size, mebibytes(newest), mebibytes(baseline) + ", unsharded", times(newest / baseline), "at most 0.28", newest <= 0.28*baseline})
	b.add(row{"The same, of the one that once held everything" + size, mebibytes(slices.Max(heaps)), "the same", times(slices.Max(heaps) / baseline), "at most 0.28", slices.Max(heaps) <= 0.28*baseline})
	return float64(unsharded.BytesRead)
}

func (b *bench) idle(size string) {
	const period = 20 * time.Second
	others := func(labels string) bool { return !strings.Contains(labels, `resource="leases"`) }
	before := b.writes(others)
	time.Sleep(period)
	writes := b.writes(others) - before
	b.add(row{"Idle for " + seconds(period) + size, fmt.Sprintf("%.0f writes besides Leases", writes), "", "", "none", writes == 0})
}

func (b *bench) throughput() {
	const period = 5 * time.Second
	var f fleet
	rate := func(members int) float64 {
		for len(f) < members {
			f = append(f, b.startMember("-work=20ms"))
		}
		b.awaitShares(f)
		time.Sleep(time.Second) // The queues fill.
		before, start := f.total(reconciles), time.Now()
		time.Sleep(period)
		return (f.total(reconciles) - before) / time.Since(start).Seconds()
	}
	one, four := rate(1), rate(4)
	for _, m := range f {
		stop(m)
	}
	b.add(row{"Reconciles a second, 20 ms each, 4 members", fmt.Sprintf("%.0f", four), fmt.Sprintf("%.0f, one member", one), times(four / one), "at least 3.6", four >= 3.6*one})
}

// relabellings makes the same changes of members on a Named ring, which rewrites what moves.
func (b *bench) relabellings() (h handovers) {
	names := []string{"s0", "s1", "s2"}
	apply := func(next []string) handover {
		names = next
		writes := b.objectWrites()
		b.applyRing("type: Named, label: example.com/shard, names: [" + strings.Join(names, ",") + "]")
		took := timed(func() { b.awaitCondition(v1alpha1.ConditionBackfilled) })
		return handover{took: took, writes: b.objectWrites() - writes}
	}
	apply(names)
	h[0], h[1] = apply(append(names, "s3")), apply(names[1:])
	for i := range 3 {
		h[2].add(apply(append(names, fmt.Sprint("s", 4+i))))
		h[2].add(apply(names[1:]))
	}
	return h
}

func (b *bench) reportHandovers(ours handovers, relabelled *handovers, size string) {
	for i, h := range ours {
		limit := 3 * time.Second
		r := row{name: handoverNames[i] + size, measured: fmt.Sprintf("%s, %.0f object writes", seconds(h.took), h.writes), target: "no object writes", met: h.writes == 0}
		if relabelled != nil {
			baseline := relabelled[i]
			faster := baseline.took.Seconds() / h.took.Seconds()
			r.baseline, r.ratio = fmt.Sprintf("%s, %.0f writes, relabelling", seconds(baseline.took), baseline.writes), fmt.Sprintf("%.0f× faster", faster)
			r.target, r.met, limit = "no object writes; 20× faster", r.met && faster >= 20, time.Second/2
			b.bars = append(b.bars, bar{handoverNames[i], h.took, baseline.took})
		}
		b.add(r)
		b.add(row{name: "Longest that a partition was unserved in it", measured: seconds(h.unserved), target: "at most " + seconds(limit), met: h.unserved <= limit})
	}
}
