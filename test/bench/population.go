//go:build bench

package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/table"
	"github.com/signet-k8s/signet/internal/text"
	"github.com/signet-k8s/signet/test/testbed"
)

// population is a Ring's objects and members. A family is a chain of ConfigMaps and Secrets in turn.
type population struct {
	roots, depth      int
	rootsPerNamespace int
	bytes             int
	members           int
}

var (
	fewObjects   = population{roots: 50, depth: 2, rootsPerNamespace: 50, bytes: 1 << 10, members: 3}
	heavyObjects = population{roots: 150, depth: 2, rootsPerNamespace: 150, bytes: 500 << 10, members: 3}
)

func flatFamilies(objects int) population {
	return population{roots: objects / 2, depth: 2, rootsPerNamespace: 20, bytes: 1 << 10, members: 100}
}

func deepFamilies(objects int) population {
	const depth = 10
	families := max(objects/depth, 1)
	return population{roots: families, depth: depth, rootsPerNamespace: families, bytes: 1 << 10, members: 3}
}

func (s population) String() string {
	namespaces := (s.roots + s.rootsPerNamespace - 1) / s.rootsPerNamespace
	return fmt.Sprintf("%d objects of %d KB, %d deep, %s, %d members", s.objects(), s.bytes>>10, s.depth,
		text.Count(namespaces, "namespace"), s.members)
}

// chainManifest is a Ring whose two resources own one another.
const chainManifest = `
apiVersion: signet.dev/v1alpha1
kind: Ring
metadata: {name: bench}
spec:
  namespaceSelector: {matchLabels: {bench: ring}}
  resources:
  - {resource: configmaps, owners: [{resource: secrets}], whenUnowned: Root}
  - {resource: secrets, owners: [{resource: configmaps}]}
  members: {%s}`

func (s population) objects() int { return s.roots * s.depth }

// isDeep reports whether Secrets own ConfigMaps too.
func (s population) isDeep() bool { return s.depth > 2 }

func (s population) manifest() string {
	if s.isDeep() {
		return fmt.Sprintf(chainManifest, leaseMembers)
	}
	return fmt.Sprintf(ringManifest, leaseMembers)
}

func (s population) namespace(family int) string {
	return fmt.Sprint("tenant-", family/s.rootsPerNamespace)
}

func (s population) objectName(family, level int) string {
	return fmt.Sprint("object-", family, "-", level)
}

// object returns an object with its stamp. Its owner is nil at level 0.
func (s population) object(family, level int, owner client.Object) client.Object {
	m := objectMeta(family)
	m.Namespace, m.Name = s.namespace(family), s.objectName(family, level)
	key := "/ConfigMap/" + m.Namespace + "/" + s.objectName(family, 0)
	m.Labels[v1alpha1.PartitionLabel(ringName)] = strconv.Itoa(v1alpha1.PartitionOf(key, v1alpha1.DefaultPartitions))
	if owner != nil {
		m.OwnerReferences = []metav1.OwnerReference{
			{APIVersion: "v1", Kind: kindAt(level - 1), Name: owner.GetName(), UID: owner.GetUID(), Controller: new(true)},
		}
	}
	kind, filled := metav1.TypeMeta{APIVersion: "v1", Kind: kindAt(level)}, configMap(m, s.bytes)
	if kind.Kind == "Secret" {
		return &corev1.Secret{TypeMeta: kind, ObjectMeta: m, StringData: filled.Data}
	}
	filled.TypeMeta = kind
	return filled
}

func kindAt(level int) string { return [...]string{"ConfigMap", "Secret"}[level%2] }

// fill creates the objects already stamped, which takes half as many writes as a backfill would.
func (b *bench) fill(s population) {
	for family := 0; family < s.roots; family += s.rootsPerNamespace {
		b.createNamespace(s.namespace(family), "ring")
	}
	inParallel(s.roots, func(family int) error {
		var owner client.Object
		for level := range s.depth {
			owner = s.object(family, level, owner)
			if err := b.Client.Create(b.ctx, owner); err != nil {
				return err
			}
		}
		return nil
	})
}

func memberName(i int) string { return fmt.Sprint("member-", i) }

// keepMembers plays members that are only Leases, until ctx ends. It returns once they have even shares.
func (b *bench) keepMembers(ctx context.Context, members int) {
	leases := make([]*coordinationv1.Lease, members)
	for i := range leases {
		leases[i] = &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: leaseNamespace, Name: memberName(i), Labels: map[string]string{v1alpha1.LabelRing: ringName},
			},
			Spec: coordinationv1.LeaseSpec{
				HolderIdentity: new(memberName(i)), RenewTime: new(metav1.NowMicro()),
				LeaseDurationSeconds: new(int32(v1alpha1.MaxLeaseDurationSeconds)),
			},
		}
		check(b.Client.Create(ctx, leases[i]))
	}
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		ring := &v1alpha1.Ring{}
		if b.Client.Get(ctx, client.ObjectKey{Name: ringName}, ring) == nil {
			b.answerTable(ctx, ring, leases)
		}
	}, time.Second/2)
	b.await(time.Second/2, func() bool { return testbed.SharedEvenly(b.ring(), members) == nil })
}

// answerTable writes each Lease that has not answered the Ring's table, or is due for renewal.
func (b *bench) answerTable(ctx context.Context, ring *v1alpha1.Ring, leases []*coordinationv1.Lease) {
	const renewAfter = v1alpha1.MaxLeaseDurationSeconds * time.Second / 3
	current := table.Read(&ring.Status)
	for _, lease := range leases {
		row, _ := rowOf(current, lease.Name) // A member that is not in the table holds nothing.
		answer := v1alpha1.Answer{RingUID: ring.UID, Epoch: ring.Status.Epoch, Held: row.Partitions}
		if last, _ := v1alpha1.ParseAnswer(lease.Annotations); last == answer &&
			time.Since(lease.Spec.RenewTime.Time) < renewAfter {
			continue
		}
		next := lease.DeepCopy()
		next.Annotations, next.Spec.RenewTime = answer.Annotations(), new(metav1.NowMicro())
		// After an error the Lease stays as it was, so the next round tries again.
		if b.Client.Patch(ctx, next, client.MergeFrom(lease)) == nil {
			*lease = *next
		}
	}
}
