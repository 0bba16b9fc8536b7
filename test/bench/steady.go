//go:build bench

package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// memberHeap also returns how many bytes the unsharded controller read.
func (b *bench) memberHeap(four fleet) float64 {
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
	// The others have held more before, and their work queues keep the room.
	newest, baseline := heaps[3], float64(unsharded.LiveHeap)-floor
	b.add(row{
		"Cache heap of the newest of 4 members", mebibytes(newest), mebibytes(baseline) + ", unsharded",
		times(newest / baseline), "at most 0.3", newest <= 0.3*baseline,
	})
	b.add(row{
		"The same, of the one that once held everything", mebibytes(slices.Max(heaps)),
		mebibytes(baseline) + ", unsharded",
		times(slices.Max(heaps) / baseline), "at most 0.3", slices.Max(heaps) <= 0.3*baseline,
	})
	return float64(unsharded.BytesRead)
}

func (b *bench) idle() {
	const period = 20 * time.Second
	others := func(labels string) bool { return !strings.Contains(labels, `resource="leases"`) }
	before := b.writes(others)
	time.Sleep(period)
	b.none("Writes besides Leases in "+seconds(period)+" at rest", b.writes(others)-before)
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
	b.add(row{
		"Reconciles a second, 20 ms each, 4 members", fmt.Sprintf("%.0f", four), fmt.Sprintf("%.0f, one member", one),
		times(four / one), "at least 3.6", four >= 3.6*one,
	})
}
