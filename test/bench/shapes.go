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

const smallestShape = 100

// shapeRing takes the Ring's members, and what else its resource has.
const shapeRing = `
apiVersion: signet.dev/v1alpha1
kind: Ring
metadata: {name: bench}
spec:
  namespaceSelector: {matchLabels: {bench: ring}}
  members: {%s}
  resources:
  - {resource: configmaps, owners: [{resource: configmaps}], whenUnowned: Root, %s}`

// shape is a set of ConfigMaps, in families of equal size.
type shape struct {
	name                               string
	roots, familySize, bytes, perSpace int
	// isChain makes each dependent own the next. Otherwise the root owns them all.
	isChain bool
}

func shapeParts(objects int) (parts []func(*bench)) {
	for _, s := range []shape{
		{"100 objects", smallestShape / 2, 2, 1024, objects, false},
		{"Objects of 500 KB", objects / 40, 2, largeBytes, objects, false},
		{"One namespace", objects / 2, 2, 1024, objects, false},
		{"A namespace for each family", objects * 5 / 4, 2, 1024, 1, false},
		{"Families of 100, flat", objects / 100, 100, 1024, objects, false},
		{"Families 8 deep", objects / 8, 8, 1024, objects, true},
	} {
		parts = append(parts, func(b *bench) { shaped{b, s}.measure() })
	}
	return parts
}

type shaped struct {
	*bench
	shape
}

func (s shaped) objects() int { return s.roots * s.familySize }

// object returns the ith object of all. The first of each family is its root.
func (s shaped) object(i int) *metav1.PartialObjectMetadata {
	obj := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		Namespace: fmt.Sprint("tenant-", i/s.familySize/s.perSpace), Name: fmt.Sprint("object-", i),
	}}
	obj.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("ConfigMap"))
	return obj
}

func (s shaped) report(what string, ours, baseline time.Duration, baselineIs string) {
	s.compare(s.name+": "+what, ours, baseline, baselineIs, 0)
}

// measure times each feature beside the least that the API server needs for the same job.
func (s shaped) measure() {
	inParallel((s.roots+s.perSpace-1)/s.perSpace, func(i int) error {
		m := metav1.ObjectMeta{Name: fmt.Sprint("tenant-", i), Labels: map[string]string{"bench": "ring"}}
		return s.Client.Create(s.ctx, &corev1.Namespace{ObjectMeta: m})
	})
	s.startServer()
	creates := testbed.Timed(s.create)
	patch := newLabel()
	patches := s.loop(func(obj client.Object) error { return s.Client.Patch(s.ctx, obj, patch) })

	s.report("a new Ring", testbed.Timed(func() { s.apply(leaseMembers, "") }), patches, "a loop of patches")
	var members fleet
	joined := s.join(&members)
	tookUp := s.awaitShares(members).Sub(joined)
	s.report("a member takes up everything", tookUp, s.listGains(members, joined), "only listing")
	s.awaitIdle(members)
	s.report("pinning one key", testbed.Timed(s.pin), s.listAll()+3*patches/time.Duration(s.roots),
		"one list and three patches of its objects")
	s.report("changing every key", testbed.Timed(func() { s.apply(leaseMembers, `keyExpression: object.metadata.name`) }),
		3*patches, "three loops of patches")
	stop(members[0])
	s.report("deleting the Ring", testbed.Timed(s.removeRing), patches, "a loop of patches")
	deletes := s.loop(func(obj client.Object) error { return client.IgnoreNotFound(s.Client.Delete(s.ctx, obj)) })

	s.apply("type: Builtin", "finalizer: {timeout: 30m}")
	s.report("creating on a Builtin ring", testbed.Timed(s.create), 2*creates, "two loops of creates")
	s.report("deleting each root with its family", testbed.Timed(s.deleteFamilies), deletes+patches,
		"a loop of deletions and one of patches")
}

// loop takes dependents before their owners, so that a loop of deletions leaves the garbage collector little to do.
func (s shaped) loop(do func(client.Object) error) time.Duration {
	last := s.objects() - 1
	return testbed.Timed(func() { inParallel(last+1, func(i int) error { return do(s.object(last - i)) }) })
}

func (s shaped) apply(members, resource string) {
	must(s.Kubectl(s.ctx, fmt.Sprintf(shapeRing, members, resource), "apply", "-f-"))
	s.awaitCondition(v1alpha1.ConditionReady)
	s.awaitCondition(v1alpha1.ConditionBackfilled)
}

func (s shaped) create() {
	inParallel(s.roots, func(family int) error {
		var owners []metav1.OwnerReference
		for i := range s.familySize {
			obj := configMap(s.object(family*s.familySize+i).ObjectMeta, s.bytes)
			obj.OwnerReferences = owners
			if err := s.Client.Create(s.ctx, obj); err != nil {
				return err
			}
			if i == 0 || s.isChain {
				owners = []metav1.OwnerReference{*metav1.NewControllerRef(obj, corev1.SchemeGroupVersion.WithKind("ConfigMap"))}
			}
		}
		return nil
	})
}

func (s shaped) list(opts ...client.ListOption) []metav1.PartialObjectMetadata {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("ConfigMapList"))
	check(s.Client.List(s.ctx, list, opts...))
	return list.Items
}

func (s shaped) listAll() time.Duration { return testbed.Timed(func() { s.list() }) }

// pin gives the first family a partition of its own.
func (s shaped) pin() {
	root := s.object(0)
	patch := fmt.Appendf(nil, `{"spec":{"placement":{"pools":[{"name":"own","keys":["/ConfigMap/%s/%s"]}]}}}`,
		root.Namespace, root.Name)
	check(s.Client.Patch(s.ctx, s.ring(), client.RawPatch(types.MergePatchType, patch)))
	s.await(10*time.Millisecond, func() bool {
		check(s.Client.Get(s.ctx, client.ObjectKeyFromObject(root), root))
		return root.Labels[v1alpha1.PartitionLabel(ringName)] == fmt.Sprint(v1alpha1.DefaultPartitions)
	})
	s.awaitCondition(v1alpha1.ConditionBackfilled)
}

func (s shaped) deleteFamilies() {
	inParallel(s.roots, func(family int) error { return s.Client.Delete(s.ctx, s.object(family*s.familySize)) })
	// A list that stops at the first object is cheap enough to repeat.
	s.await(100*time.Millisecond, func() bool {
		return len(s.list(client.HasLabels{v1alpha1.PartitionLabel(ringName)}, client.Limit(1))) == 0
	})
}
