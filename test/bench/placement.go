//go:build bench

package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/table"
	"github.com/signet-k8s/signet/test/testbed"
)

const (
	roundInterval = 3 * time.Second
	// Balance is watched for this many rounds, and rest for as many again.
	watchedRounds = 15
)

// tenantRing is a Ring of tenants with one object each, and its members.
type tenantRing struct {
	*bench
	workers []*testbed.Process
	shifted bool
}

// placement measures how well the members share uneven work. Loads come from the table and the tenants' known
// costs, not from what the members report.
func (b *bench) placement() {
	t := &tenantRing{bench: b}
	b.createNamespace(objectMeta(0).Namespace, "ring")
	b.startServer()
	b.applyRing(leaseMembers)
	inParallel(tenants, func(i int) error { return b.Client.Create(b.ctx, configMap(objectMeta(i), 512)) })
	versions := t.objectVersions()
	t.scaleTo(4)
	byPartitions, _ := t.busiest()

	t.setBalance(v1alpha1.BalanceByWork)
	t.addBalanceRows("4 members: the busiest over the mean", byPartitions, 1.10)
	t.addRestRows("steady")
	t.signal(noiseSignal)
	t.addRestRows("noisy")
	t.signal(shiftSignal)
	t.shifted = true
	beforeShift, _ := t.busiest()
	t.addBalanceRows("4 members, after the load has shifted", beforeShift, 1.10)

	t.setBalance(v1alpha1.BalanceByPartitions)
	t.scaleTo(10)
	_, byPartitions = t.busiest()
	t.setBalance(v1alpha1.BalanceByWork)
	t.addBalanceRows("10 members: the busiest over the biggest tenant", byPartitions, 1.05)

	written := 0
	for i, version := range t.objectVersions() {
		if version != versions[i] {
			written++
		}
	}
	b.add(row{name: "Objects written by all of that", measured: strconv.Itoa(written), target: "none", met: written == 0})
}

func (t *tenantRing) objectVersions() (versions []string) {
	var list corev1.ConfigMapList
	check(t.Client.List(t.ctx, &list, client.InNamespace(objectMeta(0).Namespace)))
	for _, obj := range list.Items {
		versions = append(versions, obj.ResourceVersion)
	}
	return versions
}

func (t *tenantRing) setBalance(by v1alpha1.BalanceMeasure) {
	must(t.Kubectl(t.ctx, "", "patch", "ring", ringName, "--type=merge", "-p",
		fmt.Sprintf(`{"spec":{"placement":{"balanceBy":%q,"interval":%q}}}`, by, roundInterval)))
}

func (t *tenantRing) scaleTo(members int) {
	for len(t.workers) < members {
		t.workers = append(t.workers,
			must(t.Run(must(os.Executable()), "tenants", t.Kubeconfig, strconv.FormatBool(t.shifted))))
	}
	check(testbed.Wait(t.ctx, func() error { return testbed.SharedEvenly(t.ring(), members) }))
}

func (t *tenantRing) signal(s syscall.Signal) {
	for _, p := range t.workers {
		p.Signal(s)
	}
}

// settledTable returns the table once no partition is between two members.
func (t *tenantRing) settledTable() (current table.Table) {
	t.await(20*time.Millisecond, func() bool {
		current = table.Read(&t.ring().Status)
		return current.Granted().Len() == v1alpha1.DefaultPartitions
	})
	return current
}

// busiest returns the busiest member's load over the mean, and over the least that the tenants allow.
func (t *tenantRing) busiest() (overMean, overBest float64) {
	current := t.settledTable()
	loads, total := make([]time.Duration, len(current.Rows)), time.Duration(0)
	for tenant := range tenants {
		m, cost := objectMeta(tenant), tenantCost(tenant, t.shifted)
		partition := v1alpha1.PartitionOf("/ConfigMap/"+m.Namespace+"/"+m.Name, v1alpha1.DefaultPartitions)
		loads[slices.IndexFunc(current.Rows, func(row table.Row) bool { return row.Partitions.Has(partition) })] += cost
		total += cost
	}
	most, mean := slices.Max(loads).Seconds(), total.Seconds()/float64(len(loads))
	return most / mean, most / max(mean, topCost.Seconds())
}

// addBalanceRows watches the rounds, and reports where they end, and from which one on the target holds.
func (t *tenantRing) addBalanceRows(name string, before, target float64) {
	ratio, reached := before, 0
	ticker := time.NewTicker(roundInterval)
	defer ticker.Stop()
	for round := 1; round <= watchedRounds; round++ {
		<-ticker.C
		_, ratio = t.busiest()
		if ratio > target {
			reached = round
		}
		progress(fmt.Sprintf("Round %d: %.3f\n", round, ratio))
	}
	t.add(row{
		name, fmt.Sprintf("%.3f", ratio), fmt.Sprintf("%.3f, before", before), times(ratio / before),
		fmt.Sprintf("at most %.2f", target), ratio <= target,
	})
	rounds := strconv.Itoa(reached + 1)
	if ratio > target {
		rounds = fmt.Sprint("over ", watchedRounds)
	}
	t.add(row{name: "Rounds that it took", measured: rounds, target: "at most 10", met: reached < 10})
}

// addRestRows watches the table and the Leases while the load stays the same.
func (t *tenantRing) addRestRows(load string) {
	ctx, cancel := context.WithTimeout(t.ctx, watchedRounds*roundInterval)
	defer cancel()
	epoch, writes, largest := t.settledTable().Epoch, 0, 0
	leases := must(t.Client.Watch(ctx, &coordinationv1.LeaseList{}, client.InNamespace(leaseNamespace),
		client.MatchingLabels{v1alpha1.LabelRing: ringName}))
	defer leases.Stop()
	for event := range leases.ResultChan() {
		if lease, ok := event.Object.(*coordinationv1.Lease); ok && event.Type == watch.Modified {
			writes, largest = writes+1, max(largest, len(lease.Annotations[v1alpha1.AnnotationLoad]))
		}
	}
	check(unless(ctx.Err() != nil && largest > 0, "the watch of the Leases ended early, or saw no report of load"))
	tables := t.settledTable().Epoch - epoch
	t.add(row{
		name: fmt.Sprintf("Changes of the table in %d rounds of %s load", watchedRounds, load), measured: fmt.Sprint(tables),
		target: "none", met: tables == 0,
	})
	if load == "steady" {
		renewals := len(t.workers) * int(watchedRounds*roundInterval/(tenantLease/4))
		t.add(row{
			"Writes of Leases in that time", strconv.Itoa(writes), fmt.Sprintf("%d, the renewals", renewals),
			times(float64(writes) / float64(renewals)), "no more", writes <= renewals,
		})
		t.add(row{
			name: "The largest report of load", measured: fmt.Sprint(largest, " bytes"), target: "at most 2 KB",
			met: largest <= 2048,
		})
	}
}
