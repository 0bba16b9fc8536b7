//go:build bench

package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// manyMembers measures what members cost the API server, which tests each write against every member's watches.
func (b *bench) manyMembers(roots int) {
	const restPeriod = 10 * time.Second
	b.startFilledRing(roots)
	cpu := func(do func()) (used, took time.Duration) {
		before, began := b.apiServerMetric("process_cpu_seconds_total"), time.Now()
		do()
		took = time.Since(began)
		return time.Duration((b.apiServerMetric("process_cpu_seconds_total") - before) * float64(time.Second)), took
	}
	var f fleet
	var baseline struct{ rest, write time.Duration }
	for _, members := range []int{0, 3, 30, 100} {
		var joined time.Time
		for len(f) < members {
			b.awaitAnyShares(f)
			joined = b.join(&f)
		}
		if members > 0 {
			b.compare(fmt.Sprintf("Member %d joins", members), b.awaitAnyShares(f).Sub(joined), b.listGains(f, joined),
				"only listing the gain", 0)
			b.awaitIdle(f)
		}
		rest, _ := cpu(func() { time.Sleep(restPeriod) })
		rest /= restPeriod / time.Second
		busy, took := cpu(func() { b.patchLoop(roots) })
		write := (busy - time.Duration(took.Seconds()*float64(rest))) / time.Duration(2*min(roots, loopRoots))
		if members == 0 {
			baseline.rest, baseline.write = rest, write
			continue
		}
		b.add(row{
			name: fmt.Sprintf("The API server's CPU for each write, %d members", members), measured: microseconds(write),
			baseline: microseconds(baseline.write) + ", no members", ratio: times(write.Seconds() / baseline.write.Seconds()),
		})
		b.add(row{
			name: "Its CPU in a second at rest", measured: milliseconds(rest),
			baseline: milliseconds(baseline.rest) + ", no members", ratio: times(rest.Seconds() / baseline.rest.Seconds()),
		})
	}
}

// awaitAnyShares is awaitShares for a number of members that need not divide the partitions. It reads only the table
// and the newest member, since asking a hundred would disturb them.
func (b *bench) awaitAnyShares(f fleet) (last time.Time) {
	if len(f) == 0 {
		return last
	}
	b.await(20*time.Millisecond, func() bool {
		newest := f[len(f)-1].report("/")
		if len(newest.Timeline) > 0 {
			last = newest.Timeline[len(newest.Timeline)-1].Since
		}
		isReleasing := func(m v1alpha1.MemberStatus) bool { return m.Releasing != "" }
		return newest.holding().Len() >= v1alpha1.DefaultPartitions/len(f) &&
			!slices.ContainsFunc(b.ring().Status.Members, isReleasing)
	})
	return last
}
