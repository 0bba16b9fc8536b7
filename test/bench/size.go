//go:build bench

package main

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

type serverMemory struct{ peak, heap float64 }

// size is how many objects a run has, and what is asked of it.
type size struct {
	name, suffix string
	roots        int
	// unserved is the longest that a moved partition may have no worker.
	unserved time.Duration
	// usual is the server's memory at the usual size, for a larger one to be held against.
	usual *serverMemory
}

// atSize runs the cases that need many objects.
func (b *bench) atSize(size size) serverMemory {
	b.createFamilies(size.roots)
	s := b.startServer()
	b.backfill(size)
	ours := b.handoversAndMembers(size)

	memory := serverMemory{peak: peakResident(s.PID()), heap: s.liveHeap()}
	peak := row{
		name: "Server's peak resident memory, Leases ring" + size.suffix, measured: mebibytes(memory.peak),
		target: "under 80 MiB", met: memory.peak < 80*mebibyte,
	}
	if usual := size.usual; usual != nil {
		peak.baseline = mebibytes(usual.peak) + ", the usual size"
		peak.ratio = times(memory.peak / usual.peak)
		peak.target = "under 80 MiB; at most 1.1"
		peak.met = peak.met && memory.peak <= 1.1*usual.peak
		b.add(peak)
		b.add(row{
			"Its live heap afterwards", mebibytes(memory.heap), mebibytes(usual.heap) + ", the usual size",
			times(memory.heap / usual.heap), "at most 1.1", memory.heap <= 1.1*usual.heap,
		})
	} else {
		b.add(peak)
		b.throughput()
	}

	s = b.replaceServerAndRing(s)
	b.builtinHeap(s, size)
	b.replaceServerAndRing(s)
	b.reportHandovers(ours, b.relabellings(), size)
	return memory
}

func (b *bench) backfill(size size) {
	// The baseline sends what the backfill would, without having to find out what that is.
	sample := min(size.roots, 5000)
	patch := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"example.com/baseline":"123"}}}`))
	baseline := 2 * float64(sample) / testbed.Timed(func() {
		inParallel(2*sample, func(i int) error {
			obj := &metav1.PartialObjectMetadata{ObjectMeta: objectMeta(i / 2)}
			obj.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind([]string{"Secret", "ConfigMap"}[i%2]))
			return b.Client.Patch(b.ctx, obj, patch)
		})
	}).Seconds()

	before := b.objectWrites()
	b.applyRing(leaseMembers)
	rate := 2 * float64(size.roots) / testbed.Timed(func() { b.awaitCondition(v1alpha1.ConditionBackfilled) }).Seconds()
	each := (b.objectWrites() - before) / float64(2*size.roots)
	b.add(row{"Backfill, unpaced" + size.suffix, fmt.Sprintf("%.0f objects/s, %.3f writes each", rate, each),
		fmt.Sprintf("%.0f/s, a loop of patches", baseline),
		times(rate / baseline), "at least 0.8; one write each", rate >= 0.8*baseline && each == 1})
}

func (b *bench) builtinHeap(s server, size size) {
	floor := s.liveHeap()
	b.applyRing("type: Builtin")
	b.awaitCondition(v1alpha1.ConditionBackfilled)
	last := 0.0
	b.await(2*time.Second, func() bool {
		before := last
		last = s.count(b, "controller_runtime_reconcile_total", `controller="builtin"`)
		return last >= float64(2*size.roots) && last == before
	})
	each := (s.liveHeap() - floor) / float64(2*size.roots)
	b.add(row{
		name: "Server's heap for each object, Builtin ring" + size.suffix, measured: fmt.Sprintf("%.0f bytes", each),
		target: "under 2 KB", met: each < 2000,
	})
}
