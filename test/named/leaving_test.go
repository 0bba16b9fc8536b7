package named_test

import (
	"fmt"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

// A GitOps tool skips an apply whose dry run shows no change. So after the label has left its manifests, it
// still owns the label, and its first apply without the webhook would remove it.
func TestALabelThatAnApplierOnceSetOutlastsTheRing(t *testing.T) {
	s := cluster.NewScope(t)
	label := shardLabel(s)
	apply := func(name, shard string, opts ...client.ApplyOption) object {
		labels := map[string]string{"app": "example"}
		if shard != "" {
			labels[label] = shard
		}
		obj := labelled(newObject(t, "v1", "Secret", s.Name, name, ""), labels)
		testbed.Must(t, cluster.Client.Apply(t.Context(), client.ApplyConfigurationFromUnstructured(obj),
			append(opts, client.FieldOwner("gitops"))...))
		return obj
	}
	objects := family{apply("older", ""), apply("labelled", "a"), apply("relabelled", "other")}
	r := startRing(
		t, s, "resources: [{resource: secrets}]\nmembers: {type: Named, label: shard.example/$SCOPE, names: [a]}",
	)
	newer := apply("newer", "")
	objects = append(objects, newer, apply("newer-labelled", "other"), apply("early", "a"))
	r.awaitPlaces(t, objects)
	for _, obj := range objects {
		testbed.Equal(t, "shard in a dry run of "+id(obj), apply(obj.GetName(), "", client.DryRunAll).GetLabels()[label], "a")
	}

	ring := r.get(t)
	server.Kill()
	testbed.Must(t, cluster.Client.Delete(t.Context(), ring))
	testbed.Equal(t, "shard after an apply that comes before the server", apply("early", "").GetLabels()[label], "")
	restartServer(t)
	s.AwaitGone(ring)
	for _, obj := range objects {
		testbed.Equal(t, "shard of "+id(obj), apply(obj.GetName(), "").GetLabels()[label], "a")
	}
	labelOf(t, newer, label)
	if slices.ContainsFunc(newer.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == "signet"
	}) {
		t.Error("Signet took a share in a label that no applier owns")
	}
}

// Signet shares a label by an apply of its own, and a second apply would give up what the first had taken.
func TestTheLabelsOfTwoRingsOutlastBoth(t *testing.T) {
	first, second := cluster.NewScope(t), cluster.NewScope(t)
	apply := func(labels map[string]string) map[string]string {
		obj := labelled(newObject(t, "v1", "Secret", first.Name, "shared", ""), labels)
		testbed.Must(t, cluster.Client.Apply(t.Context(), client.ApplyConfigurationFromUnstructured(obj),
			client.FieldOwner("gitops")))
		return obj.GetLabels()
	}
	shards := map[string]string{shardLabel(first): "a", shardLabel(second): "a"}
	apply(shards)
	const spec = "resources: [{resource: secrets}]\nmembers: {type: Named, label: shard.example/$SCOPE, names: [a]}"
	first.StartRing(spec)
	other := second.ParseRing(spec)
	other.Spec.NamespaceSelector = first.Ring().Spec.NamespaceSelector
	second.Create(other)
	for _, s := range []*testbed.Scope{first, second} {
		testbed.Eventually(t, func() error {
			return testbed.Contains(fmt.Sprint(apply(shards)), v1alpha1.PartitionLabel(s.Name))
		})
	}

	for _, s := range []*testbed.Scope{first, second} {
		ring := s.Ring()
		testbed.Must(t, cluster.Client.Delete(t.Context(), ring))
		s.AwaitGone(ring)
	}
	testbed.Equal(t, "labels after an apply with none", fmt.Sprint(apply(nil)), fmt.Sprint(shards))
}
