package sharding

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/test/testbed"
)

func (s scope) awaitCached(r *replica, list client.ObjectList, want []string, opts ...client.ListOption) {
	s.t.Helper()
	slices.Sort(want)
	testbed.Eventually(s.t, func() error {
		var got []string
		err := r.GetCache().List(s.t.Context(), list, opts...)
		_ = meta.EachListItem(list, func(obj runtime.Object) error {
			got = append(got, obj.(client.Object).GetName())
			return nil
		})
		slices.Sort(got)
		if err != nil || !slices.Equal(got, want) {
			return fmt.Errorf("%s's %T has %v, want %v: %w", r.name, list, got, want, err)
		}
		return nil
	})
}

func namesIn(held v1alpha1.PartitionSet) (names []string) {
	for p := range held.All() {
		names = append(names, strconv.Itoa(p))
	}
	return names
}

func TestEveryKindOfInformerWithTheUsersOptions(t *testing.T) {
	s := startRing(t)
	s.fill()
	other := &corev1.Namespace{
		ObjectMeta: metav1.ObjectMeta{Name: s.Name + "-other", Labels: map[string]string{testbed.ScopeLabel: s.Name}},
	}
	outside := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: other.Name, Name: "outside"}}
	hidden := &corev1.ConfigMap{ObjectMeta: s.Meta("hidden", "hidden", "yes")}
	s.Create(other, outside, hidden, &corev1.ServiceAccount{ObjectMeta: s.Meta("unsharded")})

	visible, err := labels.Parse("!hidden")
	testbed.Must(t, err)
	log := &journal{}
	a := s.newReplica("a", cluster.Config, ctrl.Options{})
	s.join(a, shard.Options{Cache: cache.Options{
		DefaultNamespaces: map[string]cache.Config{s.Name: {}, "default": {}},
		ByObject: map[client.Object]cache.ByObject{&corev1.ConfigMap{}: {Label: visible,
			Transform: func(obj any) (any, error) {
				obj.(client.Object).SetLabels(nil)
				return obj, nil
			}}},
	}})
	testbed.Must(t, a.GetFieldIndexer().
		IndexField(t.Context(), &corev1.ConfigMap{}, "digits", func(obj client.Object) []string {
			return []string{strconv.Itoa(len(obj.GetName()))}
		}))
	s.addController(a, log.record)
	s.run(a)

	kind := corev1.SchemeGroupVersion.WithKind("ConfigMapList")
	raw, partial := &unstructured.UnstructuredList{}, &metav1.PartialObjectMetadataList{}
	raw.SetGroupVersionKind(kind)
	partial.SetGroupVersionKind(kind)
	check := func(twoDigits ...string) {
		t.Helper()
		for _, list := range []client.ObjectList{&corev1.ConfigMapList{}, raw, partial} {
			s.awaitCached(a, list, namesIn(a.Partitions()))
		}
		s.awaitCached(a, &corev1.ConfigMapList{}, twoDigits, client.MatchingFields{"digits": "2"})
		s.awaitCached(a, &corev1.ServiceAccountList{}, []string{"unsharded"})
	}
	s.settle(a)
	check("10", "11")
	b := s.start("b", shard.Options{DisableLiveReads: true}, log.record)
	s.settle(a, b)
	check()

	get := func(r *replica, namespace, name string) error {
		return r.GetClient().Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: name}, &corev1.ConfigMap{})
	}
	testbed.Equal(t, "the error for another member's object", get(a, s.Name, "11"), nil)
	testbed.Equal(t, "not found, outside the user's selector", apierrors.IsNotFound(get(a, s.Name, "hidden")), true)
	testbed.Equal(t, "not found, without live reads", apierrors.IsNotFound(get(b, s.Name, "0")), true)

	testbed.Must(t, b.stop())
	s.settle(a)
	check("10", "11")
	testbed.Equal(t, "a's reconciles outside its options", log.count("a saw hidden")+log.count("a saw outside"), 0)
	testbed.Must(t, s.Client.Delete(t.Context(), &corev1.ConfigMap{ObjectMeta: s.Meta("3")}))
	log.await(t, "a missed 3", 1)
}

func TestAKindAddedToTheRingBecomesSharded(t *testing.T) {
	s := startRing(t)
	log := &journal{}
	a, b := s.start("a", shard.Options{}, log.record), s.start("b", shard.Options{}, log.record)
	s.settle(a, b)
	for p := range partitions {
		s.Create(&corev1.ServiceAccount{ObjectMeta: s.Meta(strconv.Itoa(p), "key", keyIn(p))})
	}
	s.awaitCached(a, &corev1.ServiceAccountList{}, namesIn(v1alpha1.FirstPartitions(partitions)),
		client.InNamespace(s.Name))

	s.Grant(v1alpha1.Resource{Resource: "serviceaccounts"})
	s.EditRing(ringSpec + `- {resource: serviceaccounts, keyExpression: "object.metadata.labels['key']"}`)
	s.awaitCached(a, &corev1.ServiceAccountList{}, namesIn(a.Partitions()))
}

func TestShardedAndLeaderElectedControllersInOneManager(t *testing.T) {
	s := startRing(t)
	s.fill()
	sharded, elected := &journal{}, &journal{}
	var replicas []*replica
	for _, name := range []string{"a", "b", "c"} {
		r := s.newReplica(name, cluster.Config, ctrl.Options{
			LeaderElection: true, LeaderElectionID: "leader", LeaderElectionNamespace: s.Name,
			LeaseDuration: new(2 * time.Minute), RenewDeadline: new(time.Minute),
			Cache: cache.Options{DefaultNamespaces: map[string]cache.Config{s.Name: {}}},
		})
		s.join(r, shard.Options{Cache: s.ownNamespace()})
		s.addController(r, sharded.record)
		testbed.Must(t, ctrl.NewControllerManagedBy(r.mgr).For(&corev1.ConfigMap{}).
			Complete(reconcile.Func(func(_ context.Context, req ctrl.Request) (ctrl.Result, error) {
				elected.add(name)
				elected.add(req.Name)
				return ctrl.Result{}, nil
			})))
		replicas = append(replicas, s.run(r))
	}
	s.settle(replicas...)
	var leaders []int
	for _, r := range replicas {
		for p := range r.Partitions().All() {
			sharded.await(t, fmt.Sprint(r.name, " saw ", p), 1)
			elected.await(t, strconv.Itoa(p), 1)
		}
	}
	for _, r := range replicas {
		leaders = append(leaders, elected.count(r.name))
	}
	slices.Sort(leaders)
	testbed.Equal(t, "the leader-elected reconciles by replica", fmt.Sprint(leaders), "[0 0 12]")
}

func TestMembersComeAndGoInARunningManager(t *testing.T) {
	s := startRing(t)
	s.fill()
	host, log := s.run(s.newReplica("host", cluster.Config, ctrl.Options{})), &journal{}
	for _, name := range []string{"first", "second"} {
		member, err := shard.New(host.mgr, shard.Options{Ring: s.Name, LeaseDuration: 2 * time.Minute})
		testbed.Must(t, err)
		s.addController(&replica{Member: member, name: name}, log.record)
		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan error)
		go func() { done <- member.Start(ctx) }()
		log.await(t, name+" saw 11", 1)
		cancel()
		testbed.Must(t, <-done)
		s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonNoMembers)
	}
}
