//go:build bench

package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/testbed"
)

// handover is one change of members, or the sum of several.
type handover struct {
	took, unserved time.Duration
	// listing is the time that it takes only to list what the members gained.
	listing time.Duration
	writes  float64
}

func (h *handover) add(step handover) {
	h.took, h.writes = h.took+step.took, h.writes+step.writes
	h.unserved, h.listing = max(h.unserved, step.unserved), max(h.listing, step.listing)
}

// join is timed from the new member's Lease, not from its process's start.
func (b *bench) join(f *fleet) handover {
	writes, start := b.objectWrites(), time.Now()
	m := b.startMember()
	*f = append(*f, m)
	took := b.awaitShares(*f).Sub(m.report("/").Joined)
	b.awaitIdle(*f)
	return handover{took, f.longestUnserved(start), b.listGains(*f, start), b.objectWrites() - writes}
}

// leave ends the oldest member, and is timed from the signal.
func (b *bench) leave(f *fleet, signal syscall.Signal) handover {
	writes, oldest := b.objectWrites(), (*f)[0]
	if signal == syscall.SIGKILL {
		b.awaitRenewal(oldest) // The worst moment.
	}
	start := time.Now()
	oldest.Signal(signal)
	if err := oldest.Wait(); signal != syscall.SIGKILL {
		check(err)
	}
	*f = (*f)[1:]
	took := b.awaitShares(*f).Sub(start)
	b.awaitIdle(*f)
	return handover{took, f.longestUnserved(start), b.listGains(*f, start), b.objectWrites() - writes}
}

func (b *bench) awaitRenewal(m member) {
	key, lease := client.ObjectKey{Namespace: leaseNamespace, Name: m.report("/").Lease}, &coordinationv1.Lease{}
	check(b.Client.Get(b.ctx, key, lease))
	before := lease.ResourceVersion
	b.await(5*time.Millisecond, func() bool {
		check(b.Client.Get(b.ctx, key, lease))
		return lease.ResourceVersion != before
	})
}

// listGains times the least that a handover can take: what each member has gained since start is
// listed and decoded, all at once and unpaged, and thrown away.
func (b *bench) listGains(f fleet, start time.Time) time.Duration {
	config := rest.CopyConfig(b.Config)
	config.DisableCompression = true
	reader := must(client.New(config, client.Options{Mapper: b.Client.RESTMapper()}))
	var selectors []labels.Selector
	for _, state := range f.states() {
		var values []string
		for p := range state.holding().Difference(state.holdingAt(start)).All() {
			values = append(values, strconv.Itoa(p))
		}
		if len(values) > 0 {
			selectors = append(selectors, labels.NewSelector().Add(*must(labels.NewRequirement(v1alpha1.PartitionLabel(ringName), selection.In, values))))
		}
	}
	return testbed.Timed(func() {
		inParallel(2*len(selectors), func(i int) error {
			list := []client.ObjectList{&corev1.ConfigMapList{}, &corev1.SecretList{}}[i%2]
			return reader.List(b.ctx, list, client.MatchingLabelsSelector{Selector: selectors[i/2]})
		})
	})
}

func stop(m member) { check(m.Stop()) }

// handovers are a fourth member joining, one of four leaving, and three being replaced in turn.
type handovers [3]handover

var handoverNames = [...]string{"Join", "Clean leave", "Rolling update"}

func (b *bench) handoversAndMembers(size size) (h handovers) {
	var f fleet
	for range 3 {
		b.join(&f)
	}
	h[0] = b.join(&f)
	b.profile(size.name+"-heap", "heap?gc=1", onLoopback("oldest", f[0].address), onLoopback("newest", f[3].address))()
	wholeBytes := b.memberHeap(f, size)

	before := f[1:].total(bytesRead)
	h[1] = b.leave(&f, syscall.SIGTERM)
	moved := wholeBytes / 4
	b.add(row{"Bytes read for a clean leave" + size.suffix, mebibytes(f.total(bytesRead) - before), mebibytes(moved) + ", the objects that move",
		times((f.total(bytesRead) - before) / moved), "near 1, not 4", f.total(bytesRead)-before < 1.25*moved})

	for range 3 {
		h[2].add(b.join(&f))
		h[2].add(b.leave(&f, syscall.SIGTERM))
	}
	b.idle(size)

	saved := b.profile(size.name+"-kill", cpuFor(leaseDuration+8*time.Second), b.apiServer(), onLoopback("member", f[1].address))
	killed := b.leave(&f, syscall.SIGKILL)
	saved()
	b.add(row{"kill -9" + size.suffix, fmt.Sprintf("%s, %.0f object writes", seconds(killed.took), killed.writes),
		fmt.Sprintf("%s, the lease; %s, only listing", seconds(leaseDuration), seconds(killed.listing)),
		times(killed.took.Seconds() / leaseDuration.Seconds()), "at most 1 s more", killed.took <= leaseDuration+time.Second})
	for _, m := range f {
		stop(m)
	}
	return h
}

// memberHeap also returns how many bytes the unsharded controller read.
func (b *bench) memberHeap(four fleet, size size) float64 {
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
	b.add(row{"Cache heap of the newest of 4 members" + size.suffix, mebibytes(newest), mebibytes(baseline) + ", unsharded", times(newest / baseline), "at most 0.28", newest <= 0.28*baseline})
	b.add(row{"The same, of the one that once held everything" + size.suffix, mebibytes(slices.Max(heaps)), "the same", times(slices.Max(heaps) / baseline), "at most 0.28", slices.Max(heaps) <= 0.28*baseline})
	return float64(unsharded.BytesRead)
}

func (b *bench) idle(size size) {
	const period = 20 * time.Second
	others := func(labels string) bool { return !strings.Contains(labels, `resource="leases"`) }
	before := b.writes(others)
	time.Sleep(period)
	writes := b.writes(others) - before
	b.add(row{"Idle for " + seconds(period) + size.suffix, fmt.Sprintf("%.0f writes besides Leases", writes), "", "", "none", writes == 0})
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
		took := testbed.Timed(func() { b.awaitCondition(v1alpha1.ConditionBackfilled) })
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

func (b *bench) reportHandovers(ours, relabelled handovers, size size) {
	for i, h := range ours {
		baseline := relabelled[i]
		faster := baseline.took.Seconds() / h.took.Seconds()
		b.add(row{handoverNames[i] + size.suffix, fmt.Sprintf("%s, %.0f object writes", seconds(h.took), h.writes),
			fmt.Sprintf("%s, %.0f writes, relabelling", seconds(baseline.took), baseline.writes), fmt.Sprintf("%.0f× faster", faster),
			"no object writes; 20× faster", h.writes == 0 && faster >= 20})
		b.add(row{"Longest that a partition was unserved in it", seconds(h.unserved), seconds(h.listing) + ", only listing",
			times(h.unserved.Seconds() / h.listing.Seconds()), "at most " + seconds(size.unserved), h.unserved <= size.unserved})
		if size.usual == nil {
			b.bars = append(b.bars, bar{handoverNames[i], h.took, baseline.took})
		}
	}
}
