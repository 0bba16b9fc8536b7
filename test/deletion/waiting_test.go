package deletion_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

// The timeout is ten minutes, so an owner that goes within the test's patience has not waited for it.
func TestAnOwnerDoesNotWaitForAClaimThatItsPodsHold(t *testing.T) {
	s := begin(t, shop+`- resource: persistentvolumeclaims
  owners:
  - {group: apps, resource: deployments, nameExpression: "object.metadata.labels['app']"}
  - {resource: configmaps}`)
	a := s.deployment("a", func(obj client.Object) {
		pod := &obj.(*appsv1.Deployment).Spec.Template.Spec
		pod.NodeName = "node" // With no kubelet there, it outlasts its deletion.
		for _, name := range []string{"direct", "deep", "controlled"} {
			pod.Volumes = append(pod.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
				PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name},
			}})
		}
	})
	middle, controller := s.configMap("middle", label("app", "a")), s.configMap("controller", label("app", "a"))
	claims := []client.Object{
		create(s, claim(s.Meta("direct", "app", "a"))),
		create(s, claim(s.Meta("deep")), ownedBy(middle)),
		create(s, claim(s.Meta("controlled")), controlledBy(controller)),
	}
	unused := create(s, claim(s.Meta("unused", "app", "a")), finalizer(foreign))
	testbed.Eventually(t, func() error {
		return testbed.Contains(s.MustKubectl("", "get", "pods", "-o", "name"), "pod/a-")
	})
	s.awaitCollector()

	s.delete(a)
	s.awaitEvent(a, "Waiting for 1 dependent: PersistentVolumeClaim/unused")
	s.letGo(unused)
	s.AwaitGone(a)
	for _, claim := range claims {
		s.awaitDeleting(claim) // The Pod still holds it.
	}
	s.MustKubectl("", "delete", "replicasets,pods", "--all", "--force", "--ignore-not-found")
	s.AwaitGone(append(claims, middle, controller)...)
}

func TestEachDeletedDependentLeavesAnEvent(t *testing.T) {
	t.Parallel()
	for name, finalized := range map[string]bool{"by Signet": true, "by the collector": false} {
		t.Run(name, func(t *testing.T) {
			s := begin(t, shop)
			var owner client.Object = s.deployment("a")
			config := s.configMap("config", label("app", "a"))
			dependents := []client.Object{config, s.configMap("other", label("app", "a"))}
			if !finalized {
				// A ConfigMap has no finalizer.
				owner = config
				dependents = []client.Object{s.secret("one", label("config", "config")), s.secret("two", label("config", "config"))}
			}
			s.awaitOwners(dependents[1], owner)
			s.awaitCollector()

			fresh := owner.DeepCopyObject().(client.Object)
			fresh.SetResourceVersion("")
			fresh.SetUID("")
			s.MustKubectl(s.manifest(fresh), "replace", "--force", "-f-")
			s.AwaitGone(dependents...)
			for _, dependent := range dependents {
				s.awaitEvent(owner, "Normal DependentDeleted", reference(dependent).Kind+"/"+dependent.GetName())
			}
		})
	}
}

func TestAnOwnerWithNothingToWaitForReportsNoWait(t *testing.T) {
	s := begin(t, shop)
	a := s.deployment("a")
	config := s.configMap("config", label("app", "a"))
	s.awaitOwners(s.secret("secret", label("config", "config")), config)
	s.awaitReconciled(a, "1 dependent")
	s.delete(a)
	s.AwaitGone(a)
	got := s.events(a)
	got = slices.DeleteFunc(got, func(event string) bool { return strings.Contains(event, "ScalingReplicaSet") })
	slices.Sort(got)
	testbed.Equal(t, "the Events", strings.Join(got, "\n"),
		"Normal DependentDeleted: Deleted ConfigMap/config, which depends on it\nNormal DependentDeleted: Deleted "+
			"Secret/secret, which depends on it")
}

// remake stands for an operator that ignores deletionTimestamp: it replaces each child that is deleted.
func (s scope) remake(child *corev1.ConfigMap) (made *atomic.Int32, stop func()) {
	ctx, cancel := context.WithCancel(s.t.Context())
	// A watch from the latest version is refused if the API server's cache is slow to catch up.
	fromCache := &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}}
	children, err := s.Client.Watch(ctx, &corev1.ConfigMapList{}, client.InNamespace(s.Name),
		client.MatchingLabels(child.Labels), fromCache)
	testbed.Must(s.t, err)
	made = &atomic.Int32{}
	makeOne := func() {
		if s.Client.Create(ctx, child.DeepCopy(), client.FieldOwner("careless-operator")) == nil {
			made.Add(1)
		}
	}
	makeOne()
	var running sync.WaitGroup
	running.Go(func() {
		for event := range children.ResultChan() {
			if event.Type == watch.Deleted {
				makeOne()
			}
		}
	})
	return made, func() {
		cancel()
		running.Wait()
	}
}

func TestAChildThatIsMadeAgainIsLeftToTheCollector(t *testing.T) {
	t.Parallel()
	for name, m := range map[string]metav1.ObjectMeta{
		"same name": {Name: "child"}, "generated name": {GenerateName: "child-"},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t, shop)
			a := s.deployment("a")
			// It keeps the owner there, however slowly the child is made again.
			held := s.configMap("held", label("app", "a"), finalizer(foreign))
			child := &corev1.ConfigMap{ObjectMeta: m}
			child.Namespace, child.Labels = s.Name, map[string]string{"child": "yes"}
			controlledBy(a)(child)
			made, stop := s.remake(child)
			defer stop()

			s.delete(a)
			s.awaitEvent(a, "Warning Contested", "ConfigMap/child", "careless-operator")
			ring := s.AwaitCondition(v1alpha1.ConditionBackfilled, v1alpha1.ReasonContested)
			testbed.Must(t,
				testbed.Contains(meta.FindStatusCondition(ring.Status.Conditions, v1alpha1.ConditionBackfilled).Message,
					fmt.Sprintf("Deployment %s/a, the deletion of its dependent ConfigMap/child", s.Name), "by careless-operator"))
			testbed.Equal(t, "the children that were made", made.Load(), 5)

			stop()
			s.letGo(held)
			s.AwaitGone(a)
			testbed.Eventually(t, func() error {
				return testbed.Contains(s.MustKubectl("", "get", "configmaps", "-l", "child"), "No resources found")
			})
		})
	}
}

func TestChildrenThatOnlyComeLateAreNoFight(t *testing.T) {
	s := begin(t, shop)
	a := s.deployment("a")
	held := s.configMap("held", label("app", "a"), finalizer(foreign))
	s.delete(a)
	s.awaitDeleting(held)
	for i := range 3 {
		s.AwaitGone(s.configMap(fmt.Sprint("late", i), controlledBy(a)))
	}
	last := s.configMap("last", controlledBy(a))
	s.letGo(held)
	s.AwaitGone(a, last)
	if events := fmt.Sprint(s.events(a)); strings.Contains(events, "Contested") ||
		strings.Contains(events, "ConfigMap/last") {
		t.Errorf("the owner has the Events %s, want the last child left to the collector without a word", events)
	}
}
