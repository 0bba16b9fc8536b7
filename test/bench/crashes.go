//go:build bench

package main

import (
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/table"
)

const (
	// A crash-looping container lives for crashLife after it has joined, and is restarted after crashPause.
	crashLife, crashPause = 2 * time.Second, time.Second / 2
	crashRounds           = 5
	tablePoll             = 50 * time.Millisecond
)

// crashes kills one of three members three times, each time set up in another way. It leaves three Pods.
func (d *deployment) crashes(t template) {
	_, lost, reported := d.crashNewest()
	d.pods = d.pods[:replicas-1]
	ours := d.unservedSince(reported, lost)

	// Without the line, the dead Lease stands for its whole duration. That is both a baseline and the case of a restart.
	silent := t
	silent.noTerminationLine = true
	restarted := d.addPod(silent)
	dead, lost, reported := d.crashNewest()
	d.startContainer(restarted)
	taken := d.takenBeside(dead, restarted, func(table.Table) bool { return false })
	baseline := d.unservedSince(reported, lost)

	d.removeOldest()
	unnamed := t
	unnamed.noPodName = true
	restarted = d.addPod(unnamed)
	dead, _, _ = d.crashNewest()
	d.startContainer(restarted)
	// Once only the dead member is still releasing, nothing more can move while its Lease stands.
	takenUnnamed := d.takenBeside(dead, restarted, func(current table.Table) bool {
		return !slices.ContainsFunc(current.Rows, func(row table.Row) bool { return row.IsReleasing() && row.Name != dead })
	})
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: leaseNamespace, Name: dead}}
	check(
		client.IgnoreNotFound(d.Client.Patch(d.ctx, lease,
			client.RawPatch(types.MergePatchType, []byte(`{"spec":{"holderIdentity":null}}`)))),
	)

	d.add(row{"Unserved after kill -9, from the kubelet's report", seconds(ours),
		seconds(baseline) + ", no termination line",
		times(ours.Seconds() / baseline.Seconds()), "at most 3 s", ours <= 3*time.Second})
	d.add(row{
		"Partitions that a restarted container takes while its dead Lease stands", fmt.Sprint(taken),
		fmt.Sprint(takenUnnamed, ", no Pod name"), "", "none", taken == 0,
	})
}

// crashNewest kills a member at the worst moment, just after a renewal, and returns its Lease and its partitions.
func (d *deployment) crashNewest() (lease string, lost v1alpha1.PartitionSet, reported time.Time) {
	d.awaitEvenShares()
	d.drainQueues()
	p := d.pods[len(d.pods)-1]
	d.awaitRenewal(p.lease)
	return p.lease, p.holding, d.crash(p)
}

// unservedSince returns how long after start the last of those partitions got a worker.
func (d *deployment) unservedSince(start time.Time, lost v1alpha1.PartitionSet) (longest time.Duration) {
	d.eventually(d.settled)
	for partition := range lost.All() {
		first := time.Now()
		for _, c := range d.containers {
			if at := c.gainedAt[partition]; at.After(start) && at.Before(first) {
				first = at
			}
		}
		longest = max(longest, first.Sub(start))
	}
	d.drainQueues()
	return longest
}

// takenBeside returns the most partitions that a Pod's new container is granted while the table also has a dead member.
func (d *deployment) takenBeside(dead string, restarted *pod, final func(table.Table) bool) (most int) {
	together := false
	d.await(tablePoll, func() bool {
		table := d.partitionTable()
		_, stands := rowOf(table, dead)
		row, listed := rowOf(table, restarted.lease)
		if stands && listed {
			together, most = true, max(most, row.Partitions.Len())
		}
		return !stands || (listed && final(table))
	})
	check(unless(together, "the dead Lease %s did not stand until its container had restarted", dead))
	return most
}

// crashLoops runs a Pod that keeps crashing beside one healthy Pod. The baseline is last, because it leaves dead Leases
// behind.
func (d *deployment) crashLoops(t template) {
	for len(d.pods) > 1 {
		d.removeOldest()
	}
	ours := d.crashLoop(t)
	t.noPodName = true
	baseline := d.crashLoop(t)

	const share, last = v1alpha1.DefaultPartitions / 2, crashRounds - 1
	compare := func(name string, ours, baseline int, target string, met bool) {
		d.add(row{
			name, fmt.Sprint(ours, " of ", v1alpha1.DefaultPartitions), fmt.Sprint(baseline, ", no Pod name"),
			times(float64(ours) / float64(baseline)), target, met,
		})
	}
	compare("Most partitions that a crash-looping Pod keeps from a healthy one", slices.Max(ours), slices.Max(baseline),
		fmt.Sprint("at most one share, ", share), slices.Max(ours) <= share)
	compare(fmt.Sprintf("The same, in the last of its %d lives", crashRounds), ours[last], baseline[last],
		"fewer than in the first", ours[last] < ours[0])
}

// crashLoop returns, for each life of the container, the most partitions that the table denied the healthy member.
func (d *deployment) crashLoop(t template) (kept []int) {
	d.awaitEvenShares()
	d.drainQueues()
	healthy, looping := d.pods[0], d.addPod(t)
	d.awaitEvenShares()
	kept = make([]int, crashRounds)
	for round := range kept {
		if round > 0 {
			time.Sleep(crashPause)
			d.startContainer(looping)
		}
		end := time.Now().Add(crashLife)
		d.await(tablePoll, func() bool {
			row, _ := rowOf(d.partitionTable(), healthy.lease)
			kept[round] = max(kept[round], v1alpha1.DefaultPartitions-row.Partitions.Len())
			return time.Now().After(end)
		})
		d.crash(looping)
	}
	d.pods = d.pods[:1]
	progress(fmt.Sprintf("Kept from the healthy Pod in each life: %v\n", kept))
	return kept
}
