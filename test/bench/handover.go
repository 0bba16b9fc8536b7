//go:build bench

package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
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

// change alters the fleet, and returns the moment from which it is timed.
type change func(*fleet) time.Time

// join is timed from the new member's Lease, not from its process's start.
func (b *bench) join(f *fleet) (joined time.Time) {
	m := b.startMember()
	*f = append(*f, m)
	b.await(100*time.Millisecond, func() bool {
		joined = m.report("/").Joined
		return !joined.IsZero()
	})
	return joined
}

// leave stops the oldest member.
func (*bench) leave(f *fleet) time.Time {
	signalled := time.Now()
	stop((*f)[0])
	*f = (*f)[1:]
	return signalled
}

// leaveWhileCollecting is a leave that meets a garbage collection in the API server, as any may.
func (b *bench) leaveWhileCollecting(f *fleet) time.Time {
	api := b.apiServer()
	var collecting errgroup.Group
	collecting.Go(func() error {
		_, err := get(api.client, api.url+"/debug/pprof/heap?gc=1")
		return err
	})
	signalled := b.leave(f)
	check(collecting.Wait())
	return signalled
}

// kill ends the oldest member at the worst moment, just after a renewal.
func (b *bench) kill(f *fleet) time.Time {
	b.awaitRenewal((*f)[0].report("/").Lease)
	signalled := time.Now()
	(*f)[0].Kill()
	*f = (*f)[1:]
	return signalled
}

// measure makes a change. Its profiles cover the window, and end before the baseline begins.
func (b *bench) measure(name string, window time.Duration, f *fleet, change change) handover {
	writes := b.objectWrites()
	saved := b.profile(name, cpuFor(window), b.apiServer(), onLoopback("member", (*f)[1].address))
	before := *f
	start := change(f)
	took := b.awaitShares(*f).Sub(start)
	b.awaitIdle(*f)
	saved()
	everyone := *f
	if len(before) > len(everyone) {
		everyone = before
	}
	h := handover{took, everyone.longestUnserved(start), b.listGains(*f, start), b.objectWrites() - writes}
	progress(fmt.Sprintf("%s: unserved for %s; only listing takes %s\n", name, seconds(h.unserved), seconds(h.listing)))
	return h
}

func (b *bench) awaitRenewal(name string) {
	key, lease := client.ObjectKey{Namespace: leaseNamespace, Name: name}, &coordinationv1.Lease{}
	check(b.Client.Get(b.ctx, key, lease))
	before := lease.ResourceVersion
	b.await(5*time.Millisecond, func() bool {
		check(b.Client.Get(b.ctx, key, lease))
		return lease.ResourceVersion != before
	})
}

// listGains times the work that no handover can avoid: what each member has gained since start is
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
			selectors = append(selectors,
				labels.NewSelector().Add(*must(labels.NewRequirement(v1alpha1.PartitionLabel(ringName), selection.In, values))))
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

func (b *bench) handoversAndMembers() (h handovers) {
	var f fleet
	grow := func() {
		b.join(&f)
		b.awaitShares(f)
		b.awaitIdle(f)
	}
	for range 3 {
		grow()
	}
	const window = 6 * time.Second
	h[0] = b.measure("join", window, &f, b.join)
	b.profile("heap", "heap?gc=1", onLoopback("oldest", f[0].address), onLoopback("newest", f[3].address))()
	wholeBytes := b.memberHeap(f)

	before := f[1:].total(bytesRead)
	h[1] = b.measure("leave", window, &f, b.leave)
	moved := wholeBytes / 4
	b.add(row{"Bytes read for a clean leave", mebibytes(f.total(bytesRead) - before),
		mebibytes(moved) + ", the objects that move",
		times((f.total(bytesRead) - before) / moved), "under 1.25", f.total(bytesRead)-before < 1.25*moved})

	for i := range 3 {
		h[2].add(b.measure(fmt.Sprint("rolling-join", i), window, &f, b.join))
		h[2].add(b.measure(fmt.Sprint("rolling-leave", i), window, &f, b.leave))
	}
	b.reportHandovers(h)
	grow()
	slowed := b.measure("leave-collecting", window, &f, b.leaveWhileCollecting)
	b.compare("Longest unserved in a leave while the API server collects garbage", slowed.unserved, slowed.listing,
		"only listing the gain", 0)
	b.idle()

	killed := b.measure("kill", leaseDuration*5/4+window, &f, b.kill)
	b.compare("kill -9, with no kubelet to report it", killed.took, leaseDuration+killed.listing,
		"the Lease's duration and listing the gain", 1.1)
	for _, m := range f {
		stop(m)
	}
	return h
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

func (b *bench) reportHandovers(all handovers) {
	var writes float64
	for i, h := range all {
		writes += h.writes
		b.add(row{name: handoverNames[i] + ", until the last partition has moved", measured: seconds(h.took)})
		b.add(row{
			"Longest that a partition was unserved in it", seconds(h.unserved),
			seconds(h.listing) + ", only listing the gain", times(h.unserved.Seconds() / h.listing.Seconds()),
			"at most " + seconds(longestUnserved), h.unserved <= longestUnserved,
		})
	}
	b.none("Objects written by those handovers", writes)
}

func (b *bench) compareWithRelabelling(ours handovers) {
	for i, baseline := range b.relabellings() {
		b.compare(handoverNames[i]+", beside a Named ring", ours[i].took, baseline.took, "relabelling", 0.1)
		b.add(row{name: "Objects written", measured: fmt.Sprintf("%.0f", ours[i].writes),
			baseline: fmt.Sprintf("%.0f, relabelling", baseline.writes)})
	}
}
