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

const lateRing = `
apiVersion: signet.dev/v1alpha1
kind: Ring
metadata: {name: late}
spec:
  namespaceSelector: {matchLabels: {bench: late}}
  members: {type: Leases, namespace: default}
  resources:
  - resource: configmaps
  - {resource: secrets, owners: [{resource: configmaps, nameExpression: "object.metadata.name"}]}`

// lateStamps times the backfill on an idle cluster, in the three cases that admission cannot finish.
func (b *bench) lateStamps() {
	b.createNamespace("late", "late")
	must(b.Kubectl(b.ctx, lateRing, "apply", "-f-"))
	must(b.Kubectl(b.ctx, "", "wait", "--for=condition=Backfilled", "ring/late"))
	asServer := must(client.New(must(b.ServiceAccount(b.ctx, testbed.Namespace, "signet-server")), client.Options{}))
	partition := v1alpha1.PartitionLabel("late")
	awaitLabel := func(obj client.Object, label string) time.Duration {
		return testbed.Timed(func() {
			b.await(2*time.Millisecond, func() bool {
				check(b.Client.Get(b.ctx, client.ObjectKeyFromObject(obj), obj))
				return obj.GetLabels()[label] != ""
			})
		})
	}

	var generated, ownerLater, missed time.Duration
	for i := range 30 {
		root := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "late", GenerateName: "generated-"}}
		check(b.Client.Create(b.ctx, root))
		generated = max(generated, awaitLabel(root, partition))

		m := metav1.ObjectMeta{Namespace: "late", Name: fmt.Sprint("named-", i)}
		dependent, root := &corev1.Secret{ObjectMeta: m}, &corev1.ConfigMap{ObjectMeta: m}
		check(b.Client.Create(b.ctx, dependent))
		check(b.Client.Create(b.ctx, root))
		ownerLater = max(ownerLater, awaitLabel(dependent, v1alpha1.OwnerLabel("late")))

		// The server's own user gets past the webhook.
		check(asServer.Patch(b.ctx, root, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":null}}`))))
		missed = max(missed, awaitLabel(root, partition))
	}
	for i, took := range []time.Duration{generated, ownerLater, missed} {
		name := []string{"a generated name", "an owner that came later", "a write that missed the webhook"}[i]
		b.add(row{
			name: "Stamp after " + name + ", slowest of 30", measured: seconds(took), target: "within 1 s",
			met: took <= time.Second,
		})
	}
}
