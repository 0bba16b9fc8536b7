//go:build bench

package main

import (
	"fmt"
	"slices"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/table"
	"github.com/signet-k8s/signet/test/testbed"
)

const (
	replicas = 3
	// One root in rootsPerDependent has a Secret. One each would take too long to create at the large size.
	rootsPerDependent = 4
)

const podRoleManifest = `
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: bench, namespace: ` + leaseNamespace + `}
rules: [{apiGroups: [""], resources: [pods], verbs: [list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: bench, namespace: ` + leaseNamespace + `}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: bench}
subjects: [{kind: ServiceAccount, name: signet-server, namespace: ` + testbed.Namespace + `}]`

// deployment is the Pods of a sharded controller, and its objects.
type deployment struct {
	*bench
	// partitionOf has each root's partition.
	partitionOf []int
	// pods are those that should be members now, the oldest first. containers are all that have ever run.
	pods       []*pod
	containers []*container
	// moves counts the times that a worker has gained a partition.
	moves int
	edits editLog
}

// newDeployment makes the objects, the server and the Ring. The objects are created with their stamps,
// which is quicker than the webhook or the backfill.
func (b *bench) newDeployment(roots int) *deployment {
	d := &deployment{bench: b, partitionOf: make([]int, roots), edits: editLog{byRoot: map[int][]*edit{}}}
	for i := 0; i < roots; i += objectsPerNamespace {
		b.createNamespace(objectMeta(i).Namespace, "ring")
	}
	inParallel(roots, func(i int) error {
		m := stampedMeta(i)
		d.partitionOf[i] = partitionOf(i)
		root := configMap(*m.DeepCopy(), 1024)
		if err := b.Client.Create(b.ctx, root); err != nil || i%rootsPerDependent != 0 {
			return err
		}
		m.OwnerReferences = []metav1.OwnerReference{
			{APIVersion: "v1", Kind: "ConfigMap", Name: root.Name, UID: root.UID, Controller: new(true)},
		}
		return b.Client.Create(b.ctx, &corev1.Secret{ObjectMeta: m})
	})
	must(b.Kubectl(b.ctx, podRoleManifest, "apply", "-f-"))
	b.startServer()
	b.applyRing(leaseMembers)
	b.awaitCondition(v1alpha1.ConditionBackfilled)
	progress(fmt.Sprintf("Created %d roots\n", roots))
	return d
}

func unless(holds bool, format string, args ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// eventually fails the run if the journals do not satisfy condition within a minute.
func (d *deployment) eventually(condition func() error) {
	check(testbed.Wait(d.ctx, func() error {
		d.readJournals()
		return condition()
	}))
}

func (d *deployment) partitionTable() table.Table { return table.Read(&d.ring().Status) }

func rowOf(current table.Table, lease string) (row table.Row, listed bool) {
	at := slices.IndexFunc(current.Rows, func(row table.Row) bool { return row.Name == lease })
	if at < 0 {
		return table.Row{}, false
	}
	return current.Rows[at], true
}

// settled returns an error unless the table has just these Pods, and they work on every partition as it says.
func (d *deployment) settled() error {
	table := d.partitionTable()
	return unless(len(table.Rows) == len(d.pods) && table.Granted().Len() == v1alpha1.DefaultPartitions &&
		!slices.ContainsFunc(d.pods, func(p *pod) bool {
			row, listed := rowOf(table, p.lease)
			return !listed || row.Partitions != p.holding
		}), "%d Pods have not settled on the table %+v", len(d.pods), table)
}

func (d *deployment) awaitEvenShares() {
	d.eventually(func() error {
		if err := d.settled(); err != nil {
			return err
		}
		return unless(!slices.ContainsFunc(d.pods, func(p *pod) bool {
			return p.holding.Len() != v1alpha1.DefaultPartitions/len(d.pods)
		}), "the shares are uneven")
	})
}

func (d *deployment) addPod(t template) *pod {
	p := d.createPod(t)
	d.pods = append(d.pods, p)
	return p
}

func (d *deployment) removeOldest() {
	p := d.pods[0]
	d.pods = d.pods[1:]
	check(p.Stop())
	check(d.Client.Delete(d.ctx, p.object, client.GracePeriodSeconds(0)))
}

// recreate replaces all the Pods at once, and waits until the new ones are at rest.
func (d *deployment) recreate(t template) {
	for _, p := range d.pods {
		p.Signal(syscall.SIGTERM)
	}
	for _, p := range d.pods {
		check(p.Wait())
	}
	d.pods = nil
	for range replicas {
		d.addPod(t)
	}
	d.awaitEvenShares()
	d.drainQueues()
}

func (d *deployment) signal(s syscall.Signal) {
	for _, p := range d.pods {
		p.Signal(s)
	}
}

// drainQueues makes reconciles take no time. It then fails the run unless every edit has been reconciled,
// and every root since its holder gained it.
func (d *deployment) drainQueues() {
	d.signal(fastSignal)
	d.eventually(func() error {
		for root, partition := range d.partitionOf {
			if !slices.ContainsFunc(d.pods, func(p *pod) bool { return p.holding.Has(partition) && p.reconciled[root] }) {
				return fmt.Errorf("root %d, in partition %d, has not been reconciled by the member that gained it", root, partition)
			}
		}
		return d.edits.allSeen()
	})
}

// roll replaces each Pod in turn, and returns how often that moved each partition. With a surge, the new Pod
// comes before the old one goes. The pauses follow the first and the second half of each step.
func (d *deployment) roll(to template, surge bool, pauses [2]time.Duration) (movesEach float64) {
	before, halves := d.moves, []func(){func() { d.addPod(to) }, d.removeOldest}
	if !surge {
		slices.Reverse(halves)
	}
	for range replicas {
		for i, half := range halves {
			half()
			d.eventually(d.settled)
			time.Sleep(pauses[i])
		}
	}
	d.awaitEvenShares()
	return float64(d.moves-before) / v1alpha1.DefaultPartitions
}
