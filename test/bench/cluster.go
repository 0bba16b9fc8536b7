//go:build bench

package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

const (
	ringName       = "bench"
	leaseNamespace = "default"
	// objectsPerNamespace counts roots.
	objectsPerNamespace = 1000
)

const roleManifest = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: bench, labels: {signet.dev/aggregate-to-server: "true"}}
rules: [{apiGroups: [""], resources: [configmaps, secrets], verbs: [get, list, watch, patch, delete]}]`

// ringManifest takes the Ring's members.
const ringManifest = `
apiVersion: signet.dev/v1alpha1
kind: Ring
metadata: {name: bench}
spec:
  namespaceSelector: {matchLabels: {bench: ring}}
  resources:
  - resource: configmaps
  - {resource: secrets, owners: [{resource: configmaps}]}
  members: {%s}`

const leaseMembers = "type: Leases, namespace: " + leaseNamespace

// server is a Signet server that can be profiled.
type server struct {
	*testbed.Server
	pprofAddress string
}

// startServer starts a server with the default flags, but for these.
func (b *bench) startServer(flags ...string) server {
	must(b.Kubectl(b.ctx, roleManifest, "apply", "-f-"))
	address := must(testbed.FreeAddresses(1))[0]
	flags = append(flags, "--relist-interval=1h", "--pprof-bind-address="+address)
	return server{must(b.StartServer(b.ctx, flags...)), address}
}

// await polls until done, for as long as the largest case could take.
func (b *bench) await(interval time.Duration, done func() bool) {
	check(wait.PollUntilContextTimeout(b.ctx, interval, 30*time.Minute, true,
		func(context.Context) (bool, error) { return done(), nil }))
}

func (b *bench) ring() *v1alpha1.Ring {
	ring := &v1alpha1.Ring{}
	check(b.Client.Get(b.ctx, client.ObjectKey{Name: ringName}, ring))
	return ring
}

func (b *bench) awaitCondition(conditionType string) {
	b.await(50*time.Millisecond, func() bool {
		ring := b.ring()
		condition := meta.FindStatusCondition(ring.Status.Conditions, conditionType)
		return condition != nil && condition.Status == metav1.ConditionTrue && condition.ObservedGeneration == ring.Generation
	})
}

func (b *bench) applyRing(members string) {
	must(b.Kubectl(b.ctx, fmt.Sprintf(ringManifest, members), "apply", "-f-"))
	b.awaitCondition(v1alpha1.ConditionReady)
}

func (b *bench) removeRing() {
	check(b.Client.Delete(b.ctx, b.ring()))
	b.await(50*time.Millisecond, func() bool {
		err := b.Client.Get(b.ctx, client.ObjectKey{Name: ringName}, &v1alpha1.Ring{})
		check(client.IgnoreNotFound(err))
		return err != nil
	})
}

// replaceServerAndRing removes the Ring while no server runs, so that its successor finds the
// objects already stamped. The new server is unpaced, which favours relabelling.
func (b *bench) replaceServerAndRing(old server) server {
	check(old.Stop())
	must(b.Kubectl(b.ctx, "", "patch", "ring", ringName, "--type=merge", "-p", `{"metadata":{"finalizers":null}}`))
	must(b.Kubectl(b.ctx, "", "delete", "ring", ringName))
	must(b.Kubectl(b.ctx, "", "delete", "leases", "--all-namespaces", "-l", v1alpha1.LabelRing))
	return b.startServer("--backfill-rate=0")
}

func (b *bench) createNamespace(name, role string) {
	check(b.Client.Create(b.ctx, &corev1.Namespace{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"bench": role}},
	}))
}

func objectMeta(i int) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: fmt.Sprint("tenant-", i/objectsPerNamespace), Name: fmt.Sprint("object-", i),
		Labels: map[string]string{"app.kubernetes.io/name": "bench", "app.kubernetes.io/instance": fmt.Sprint(i)},
	}
}

// configMap is about that many bytes as JSON, in entries of 64.
func configMap(m metav1.ObjectMeta, bytes int) *corev1.ConfigMap {
	obj := &corev1.ConfigMap{ObjectMeta: m, Data: map[string]string{}}
	for i := range (bytes - 256) / 64 {
		obj.Data[fmt.Sprintf("setting-%05d", i)] = strings.Repeat("v", 45)
	}
	return obj
}

// stampedMeta is objectMeta with the partition that the Ring would give the root.
func stampedMeta(i int) metav1.ObjectMeta {
	m := objectMeta(i)
	m.Labels[v1alpha1.PartitionLabel(ringName)] = fmt.Sprint(partitionOf(i))
	return m
}

func partitionOf(root int) int {
	m := objectMeta(root)
	return v1alpha1.PartitionOf("/ConfigMap/"+m.Namespace+"/"+m.Name, v1alpha1.DefaultPartitions)
}

// startFilledRing creates the objects with their stamps, which is quicker than the webhook or the backfill.
func (b *bench) startFilledRing(roots int) server {
	b.createFamiliesWith(roots, stampedMeta)
	s := b.startServer()
	b.applyRing(leaseMembers)
	b.awaitCondition(v1alpha1.ConditionBackfilled)
	return s
}

func (b *bench) createFamilies(roots int) { b.createFamiliesWith(roots, objectMeta) }

func (b *bench) createFamiliesWith(roots int, metaOf func(int) metav1.ObjectMeta) {
	for i := 0; i < roots; i += objectsPerNamespace {
		b.createNamespace(objectMeta(i).Namespace, "ring")
	}
	inParallel(roots, func(i int) error {
		root := configMap(metaOf(i), 1024)
		if err := b.Client.Create(b.ctx, root); err != nil {
			return err
		}
		dependent := &corev1.Secret{
			ObjectMeta: metaOf(i), StringData: map[string]string{"token": strings.Repeat("t", 512)},
		}
		dependent.OwnerReferences = []metav1.OwnerReference{
			{APIVersion: "v1", Kind: "ConfigMap", Name: root.Name, UID: root.UID, Controller: new(true)},
		}
		return b.Client.Create(b.ctx, dependent)
	})
}

func inParallel(n int, do func(int) error) { check(testbed.InParallel(n, do)) }
