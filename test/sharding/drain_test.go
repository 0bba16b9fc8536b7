package sharding

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/test/testbed"
)

func (s scope) dependentOf(owner *corev1.ConfigMap) *corev1.Secret {
	secret := &corev1.Secret{ObjectMeta: s.Meta(owner.Name)}
	secret.OwnerReferences = []metav1.OwnerReference{
		{APIVersion: "v1", Kind: "ConfigMap", Name: owner.Name, UID: owner.UID, Controller: new(true)},
	}
	s.Create(secret)
	return secret
}

func (s scope) rekey(obj client.Object, partition int) {
	s.Patch(obj, fmt.Sprintf(`{"metadata":{"labels":{"key":%q}}}`, keyIn(partition)))
}

// history returns "<kind> <partition> <drain>" for each write to a family, from a version on and
// until both are in a partition. The two kinds share one etcd, so their versions give the order.
func (s scope) history(name, since string, until int) []string {
	s.t.Helper()
	writes := map[int]string{}
	for kind, list := range map[string]client.ObjectList{
		"root": &corev1.ConfigMapList{}, "dependent": &corev1.SecretList{},
	} {
		ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
		defer cancel()
		watcher, err := s.Client.Watch(ctx, list, client.InNamespace(s.Name), client.MatchingFields{"metadata.name": name},
			&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: since}})
		testbed.Must(s.t, err)
		for event := range watcher.ResultChan() {
			if event.Type != watch.Modified {
				s.t.Fatalf("unexpected event %v", event)
			}
			obj := event.Object.(client.Object)
			version, _ := strconv.Atoi(obj.GetResourceVersion())
			writes[version] = fmt.Sprint(kind, " ", obj.GetLabels()[s.partition], " ", obj.GetLabels()[s.drain])
			if obj.GetLabels()[s.partition] == strconv.Itoa(until) {
				break
			}
		}
		watcher.Stop()
	}
	var ordered []string
	for _, version := range slices.Sorted(maps.Keys(writes)) {
		ordered = append(ordered, writes[version])
	}
	return ordered
}

func TestADrainWaitsForTheHolderAndMovesTheRootLast(t *testing.T) {
	s := startRing(t)
	root := s.fill()[0]
	dependent := s.dependentOf(root)
	a, h, _, letGo := s.startHung("0", shard.Options{})
	b := s.start("b", shard.Options{}, h.reconcile)
	s.settle(a, b)

	s.rekey(root, 11)
	since := root.ResourceVersion
	testbed.Must(
		t,
		testbed.Contains(message(s.AwaitCondition(v1alpha1.ConditionBackfilled, v1alpha1.ReasonWaitingForDrain),
			v1alpha1.ConditionBackfilled), "ConfigMap "+s.Name+"/0 in partition 0"),
	)
	s.AwaitLabel(root, s.drain, v1alpha1.DrainRequested)
	testbed.Equal(t, "b's reconciles before a lets go", h.count("b saw 0"), 0)

	letGo()
	testbed.Equal(t, "the writes", fmt.Sprintf("%q", s.history("0", since, 11)), fmt.Sprintf("%q", []string{
		"root 0 requested", "root 0 released", "dependent 0 requested", "dependent 0 released", "dependent 11 ", "root 11 ",
	}))
	h.await(t, "b saw 0", 1)
	s.AwaitLabel(dependent, s.drain, "")
	s.AwaitCondition(v1alpha1.ConditionBackfilled, v1alpha1.ReasonUpToDate)
	s.Create(&corev1.ConfigMap{ObjectMeta: s.Meta("last", "key", keyIn(1))})
	h.await(t, "a saw last", 1)
	testbed.Equal(t, "a's reconciles that looked like a deletion", h.count("a missed 0"), 0)
}

// The controller ignores updates of labels, and the edit's own request is dropped during the drain.
func TestAnEditDuringADrainIsNotLost(t *testing.T) {
	for name, target := range map[string]int{"on the same member": 5, "called off": 0} {
		t.Run(name, func(t *testing.T) {
			s := startRing(t)
			root := s.fill()[0]
			_, h, _, letGo := s.startHung("0", shard.Options{})
			s.rekey(root, 5)
			s.AwaitLabel(root, s.drain, v1alpha1.DrainRequested)
			s.Patch(root, `{"data":{"edited":"yes"}}`)
			s.rekey(root, target)
			letGo()
			s.AwaitLabel(root, s.partition, strconv.Itoa(target))
			h.await(t, "a saw 0", 2)
			s.AwaitLabel(root, s.drain, "")
		})
	}
}

func TestADependentFollowsItsNewOwner(t *testing.T) {
	s := startRing(t)
	roots, log := s.fill(), &journal{}
	dependent := s.dependentOf(roots[0])
	s.settle(s.start("a", shard.Options{}, log.record))
	s.Patch(
		dependent,
		fmt.Sprintf(
			`{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"ConfigMap","name":"7","uid":%q,"controller":true}]}}`,
			roots[7].UID,
		),
	)
	s.AwaitLabel(dependent, s.partition, "7")
}

func TestADrainNeedsNoAnswerWithoutMembers(t *testing.T) {
	s := startRing(t)
	root := s.fill()[0]
	dependent := s.dependentOf(root)
	s.rekey(root, 3)
	s.AwaitLabel(root, s.partition, "3")
	s.AwaitLabel(dependent, s.partition, "3")
}

func TestLeavingTheScopeIsNotADeletion(t *testing.T) {
	t.Parallel()
	s, log := newScope(t), &journal{}
	s.StartRing(ringSpec + "objectSelector: {matchExpressions: [{key: key, operator: Exists}]}")
	root := s.fill()[0]
	dependent := s.dependentOf(root)
	s.start("a", shard.Options{}, log.record)
	log.await(t, "a saw 0", 1)

	s.Patch(root, `{"metadata":{"labels":{"key":null}}}`)
	s.AwaitLabel(root, s.partition, "")
	s.AwaitLabel(dependent, s.partition, "")
	s.Create(&corev1.ConfigMap{ObjectMeta: s.Meta("last", "key", "k")})
	log.await(t, "a saw last", 1)
	testbed.Equal(t, "the reconciles that looked like a deletion", log.count("a missed 0"), 0)
}
