//go:build bench

package main

import (
	"fmt"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// longestUnserved is the longest that a partition may have no worker in a planned handover.
const longestUnserved = 300 * time.Millisecond

// usual runs the cases that need many objects, and sets the handovers beside relabelling.
func (b *bench) usual(roots int) {
	s := b.startFilledRing(roots)
	ours := b.handoversAndMembers()
	b.reportPeak(s)
	b.throughput()
	s = b.replaceServerAndRing(s)
	b.builtinHeap(s, roots)
	b.replaceServerAndRing(s)
	b.compareWithRelabelling(ours)
}

// largeHandovers leaves out relabelling, which would take longer than all the rest.
func (b *bench) largeHandovers(roots int) {
	b.startFilledRing(roots)
	b.handoversAndMembers()
	resident := b.apiServerMetric("process_resident_memory_bytes")
	b.add(row{name: "The API server's resident memory", measured: mebibytes(resident)})
}

func (b *bench) largeBackfill(roots int) {
	b.createFamilies(roots)
	s := b.startServer()
	b.newRing(2*roots, b.patchLoop(roots))
	b.reportPeak(s)
}

func (b *bench) reportPeak(s server) {
	peak := peakResident(s.PID())
	b.add(row{
		name: "Server's peak resident memory, Leases ring", measured: mebibytes(peak),
		target: "under 80 MiB", met: peak < 80*mebibyte,
	})
}

func (b *bench) builtinHeap(s server, roots int) {
	floor := s.liveHeap()
	b.applyRing("type: Builtin")
	b.awaitCondition(v1alpha1.ConditionBackfilled)
	last := 0.0
	b.await(2*time.Second, func() bool {
		before := last
		last = s.count(b, "controller_runtime_reconcile_total", `controller="builtin"`)
		return last >= float64(2*roots) && last == before
	})
	each := (s.liveHeap() - floor) / float64(2*roots)
	b.add(row{
		name: "Server's heap for each object, Builtin ring", measured: fmt.Sprintf("%.0f bytes", each),
		target: "under 2 KB", met: each < 2000,
	})
}
