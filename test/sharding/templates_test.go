package sharding

import (
	"encoding/json"
	"fmt"
	"maps"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/test/testbed"
)

// copying returns a Deployment whose selector and template have the labels of a parent in a partition.
func (s scope) copying(name, partition string) *appsv1.Deployment {
	d := testbed.Deployment(s.Meta(name))
	d.TypeMeta = metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}
	d.Spec.Template.Labels = map[string]string{"app": "a"}
	if partition != "" {
		d.Spec.Template.Labels[s.partition] = partition
	}
	d.Spec.Selector.MatchLabels = maps.Clone(d.Spec.Template.Labels)
	return d
}

func TestCopiedStampsAreLeftOut(t *testing.T) {
	s, ctx := startRing(t), t.Context()
	a := s.start("a", shard.Options{Cache: s.ownNamespace()}, (&journal{}).record)
	s.settle(a)
	c := a.GetClient()
	generic := func(d *appsv1.Deployment) *unstructured.Unstructured {
		u := &unstructured.Unstructured{}
		testbed.Must(t, a.GetScheme().Convert(d, u, nil))
		return u
	}
	for way, write := range map[string]func(stored, want *appsv1.Deployment) error{
		"update": func(_, want *appsv1.Deployment) error { return c.Update(ctx, want) },
		"json":   func(_, want *appsv1.Deployment) error { return c.Update(ctx, generic(want)) },
		"clientset": func(_, want *appsv1.Deployment) error {
			_, err := kubernetes.NewForConfigOrDie(a.GetConfig()).AppsV1().Deployments(s.Name).
				Update(ctx, want, metav1.UpdateOptions{})
			return err
		},
		"merge": func(stored, want *appsv1.Deployment) error {
			next := stored.DeepCopy()
			next.Spec.Selector, next.Spec.Template.Labels = want.Spec.Selector, want.Spec.Template.Labels
			return c.Patch(ctx, next, client.StrategicMergeFrom(stored))
		},
		"apply": func(_, want *appsv1.Deployment) error {
			return c.Apply(ctx, client.ApplyConfigurationFromUnstructured(generic(want)), client.FieldOwner("operator"),
				client.ForceOwnership)
		},
		"replacement": func(stored, want *appsv1.Deployment) error {
			if stored.Spec.Template.Labels[s.partition] != "" && want.Spec.Template.Labels[s.partition] == "" {
				return nil // A JSON patch that drops a label of the selector is refused unsharded too.
			}
			labels, _ := json.Marshal(want.Spec.Template.Labels)
			patch := fmt.Appendf(nil, `[{"op":"replace","path":"/spec/template/metadata/labels","value":%s}]`, labels)
			return c.Patch(ctx, stored, client.RawPatch(types.JSONPatchType, patch))
		},
		"operations": func(stored, _ *appsv1.Deployment) error {
			patch := fmt.Sprintf(`[{"op":"add","path":"/spec/template/metadata/labels/%s.signet.dev~1partition","value":"2"}]`,
				s.Name)
			return c.Patch(ctx, stored, client.RawPatch(types.JSONPatchType, []byte(patch)))
		},
	} {
		fresh, earlier := s.copying("fresh-"+way, "1"), s.copying("earlier-"+way, "1")
		testbed.Must(t, c.Create(ctx, fresh))
		s.Create(earlier)
		for stored, labels := range map[*appsv1.Deployment]string{
			fresh: "map[app:a]", earlier: "map[app:a " + s.partition + ":1]",
		} {
			// The parent moves, and then leaves the Ring.
			for _, partition := range []string{"2", ""} {
				s.Await(stored, func() error { return nil })
				testbed.Eventually(t, func() error { return c.Get(ctx, client.ObjectKeyFromObject(stored), &appsv1.Deployment{}) })
				testbed.Must(t, write(stored.DeepCopy(), s.copying(stored.Name, partition)))
				s.Await(stored, func() error { return nil })
				testbed.Equal(t, stored.Name,
					fmt.Sprint(stored.Generation, " ", stored.Spec.Selector.MatchLabels, " ", stored.Spec.Template.Labels), "1 "+
						labels+" "+labels)
			}
		}
	}

	copied := map[string]string{"app": "a", s.partition: "1"}
	service := &corev1.Service{
		ObjectMeta: s.Meta("a", "app", "a"), Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: copied},
	}
	owner := &corev1.ConfigMap{ObjectMeta: s.Meta("owner")}
	s.Create(owner)
	users := service.DeepCopy()
	users.Name, users.Labels = "users", nil
	s.Create(users)
	testbed.Must(t, c.Update(ctx, users))
	testbed.Equal(t, "a user's selector", len(users.Spec.Selector), 2)

	service.OwnerReferences = []metav1.OwnerReference{
		{APIVersion: "v1", Kind: "ConfigMap", Name: owner.Name, UID: owner.UID},
	}
	narrow := &networkingv1.NetworkPolicy{ObjectMeta: s.Meta("narrow")}
	narrow.OwnerReferences = service.OwnerReferences
	narrow.Spec.PodSelector.MatchLabels = map[string]string{"other.signet.dev/owner": "a"}
	testbed.Must(t, c.Create(ctx, narrow))
	testbed.Must(t, c.Update(ctx, narrow))
	testbed.Equal(t, "a selector that has only a stamp", len(narrow.Spec.PodSelector.MatchLabels), 1)

	s.Create(service)
	testbed.Must(t, c.Update(ctx, service))
	testbed.Equal(t, "a selector that can change", fmt.Sprint(service.Spec.Selector), "map[app:a]")
	testbed.Eventually(t, func() error {
		n, err := count(ctx, c, &corev1.ServiceList{}, client.MatchingLabels{"app": "a", s.partition: "1"})
		return testbed.Contains(fmt.Sprint(n, " found ", err), "1 found")
	})
	listed, err := kubernetes.NewForConfigOrDie(a.GetConfig()).CoreV1().Services(s.Name).
		List(ctx, metav1.ListOptions{LabelSelector: "app=a," + s.partition + "=1"})
	testbed.Must(t, err)
	testbed.Equal(t, "what a live list by copied labels finds", len(listed.Items), 1)
}
