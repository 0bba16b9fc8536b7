package sharding

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/test/testbed"
)

var rootsOnlySpec = strings.Replace(ringSpec, "- {resource: secrets, owners: [{resource: configmaps}]}\n", "", 1)

// startFollower starts a member on which the ConfigMap 0 reads and watches the object 11 of some kind.
func (s scope) startFollower(name string, input client.Object, log *journal) *replica {
	return s.startFollowerBehind(name, input, log, nil)
}

func (s scope) startFollowerBehind(name string, input client.Object, log *journal, between network) *replica {
	r := s.newReplica(name, cluster.Config, ctrl.Options{})
	r.network = between
	s.join(r, shard.Options{Cache: s.ownNamespace()})
	toReader := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []reconcile.Request {
		if obj.GetName() != "11" {
			return nil
		}
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: s.Name, Name: "0"}}}
	})
	read := reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
		if req.Name != "0" {
			return ctrl.Result{}, nil
		}
		found := input.DeepCopyObject().(client.Object)
		err := r.GetClient().Get(ctx, client.ObjectKey{Namespace: s.Name, Name: "11"}, found)
		if err == nil {
			log.add("read " + found.GetAnnotations()["edit"])
		} else {
			log.add("missed")
		}
		return ctrl.Result{}, client.IgnoreNotFound(err)
	})
	guarded := shard.Guard(r.Member, &corev1.ConfigMap{}, read)
	testbed.Must(s.t, ctrl.NewControllerManagedBy(r.Member).For(&corev1.ConfigMap{}).Watches(input, toReader).
		Complete(guarded))
	return s.run(r)
}

const firstEdit = `{"metadata":{"annotations":{"edit":"1"}}}`

func TestAnInputIsFollowedToAnotherMember(t *testing.T) {
	s, log := startRing(t), &journal{}
	roots := s.fill()
	a := s.startFollower("a", &corev1.ConfigMap{}, log)
	log.await(t, "read ", 1)
	s.settle(a, s.startFollower("b", &corev1.ConfigMap{}, log))
	testbed.Equal(t, "whether a holds the input", a.Partitions().Has(11), false)
	s.Patch(roots[11], firstEdit)
	log.await(t, "read 1", 1)
}

func TestAnOwnerThatIsAnotherRootIsFollowed(t *testing.T) {
	s, log := startRing(t), &journal{}
	a := s.startFollower("a", &corev1.ConfigMap{}, log)
	s.settle(a)
	s.settle(a, s.startFollower("b", &corev1.ConfigMap{}, log))
	owner := &corev1.ConfigMap{ObjectMeta: s.Meta("11", "key", keyIn(11))}
	s.Create(owner)
	owned := &corev1.ConfigMap{ObjectMeta: s.Meta("0", "key", keyIn(0))}
	owned.OwnerReferences = []metav1.OwnerReference{
		{APIVersion: "v1", Kind: "ConfigMap", Name: owner.Name, UID: owner.UID},
	}
	s.Create(owned)
	log.await(t, "read ", 1)
	s.Patch(owner, firstEdit)
	log.await(t, "read 1", 1)
}

func TestAnInputIsFollowedWhenItsKindJoinsTheRing(t *testing.T) {
	t.Parallel()
	s, log := newScope(t), &journal{}
	s.StartRing(rootsOnlySpec)
	input := s.dependentOf(s.fill()[11])
	a := s.startFollower("a", &corev1.Secret{}, log)
	s.settle(a)
	s.settle(a, s.startFollower("b", &corev1.Secret{}, log))
	log.await(t, "read ", 1)
	s.EditRing(ringSpec)
	s.AwaitLabel(input, s.partition, "11")
	s.awaitMetric("whole_caches_total", 1)
	s.Patch(input, firstEdit)
	log.await(t, "read 1", 1)
}

// awaitUncached waits until an object has left a replica's cache.
func (s scope) awaitUncached(r *replica, obj client.Object) {
	s.t.Helper()
	testbed.Eventually(s.t, func() error {
		err := r.GetCache().Get(s.t.Context(), client.ObjectKeyFromObject(obj), obj.DeepCopyObject().(client.Object))
		return testbed.Contains(fmt.Sprint(err), "not found")
	})
}

func TestListingDependentsLaterSavesMemoryWithoutARestart(t *testing.T) {
	t.Parallel()
	s := newScope(t)
	s.StartRing(rootsOnlySpec)
	roots := s.fill()
	s.dependentOf(roots[0])
	foreign := s.dependentOf(roots[11])
	a, readAgain := s.startReader("0", func(ctx context.Context, r *replica, inHand *corev1.ConfigMap) (int, error) {
		return count(ctx, r.GetClient(), &corev1.SecretList{}, client.MatchingFields{"owner": string(inHand.UID)})
	})
	testbed.Equal(t, "the children found", readAgain(), 1)
	s.EditRing(ringSpec)
	s.awaitUncached(a, foreign)
	testbed.Equal(t, "the children found", readAgain(), 1)
	s.awaitMetric("whole_caches_total", 0)
}

func TestANamespaceNeedsAWholeCacheOnlyUntilItIsStamped(t *testing.T) {
	t.Parallel()
	const objects = 300
	s := newScope(t)
	for i := range objects {
		s.Create(&corev1.ConfigMap{ObjectMeta: s.Meta(fmt.Sprint(i))})
	}
	outside := &corev1.ConfigMap{ObjectMeta: newScope(t).Meta("outside")}
	s.Create(outside)
	var partial atomic.Int64
	a := s.start("a", shard.Options{}, func(ctx context.Context, r *replica, req ctrl.Request) (ctrl.Result, error) {
		n, err := count(ctx, r.GetClient(), &corev1.ConfigMapList{}, client.InNamespace(req.Namespace))
		if err == nil && n < objects {
			partial.Add(1)
		}
		return ctrl.Result{}, err
	})
	s.StartRing(strings.Replace(ringSpec, "object.metadata.labels['key']", "object.metadata.namespace", 1))
	s.awaitMetric("whole_caches_total", 1)
	s.AwaitCondition(v1alpha1.ConditionBackfilled, v1alpha1.ReasonUpToDate)
	s.awaitUncached(a, outside)
	testbed.Equal(t, "the lists that lacked objects", partial.Load(), 0)
}

func TestAListFailsIfTheWholeKindCannotBeRead(t *testing.T) {
	s, log := startRing(t), &journal{}
	roots := s.fill()
	var forbidden atomic.Bool
	r := s.newReplica("a", cluster.Config, ctrl.Options{})
	r.network = forbidding("secrets", &forbidden)
	s.join(r, shard.Options{Cache: s.ownNamespace()})
	s.addController(r, func(_ context.Context, r *replica, _ ctrl.Request) (ctrl.Result, error) {
		if forbidden.Load() && r.GetClient().List(context.Background(), &corev1.SecretList{}) != nil {
			log.add("failed")
		}
		return ctrl.Result{}, nil
	})
	s.settle(s.run(r))
	forbidden.Store(true)
	s.Patch(roots[0], `{"data":{"edit":"1"}}`)
	log.await(t, "failed", 1)
	testbed.Must(t, r.stop())
}

func TestAMissingDependentCostsNoRequestsAndIsSeenWhenAnotherMemberHasIt(t *testing.T) {
	s, log := startRing(t), &journal{}
	roots := s.fill()
	var reads atomic.Int64
	counting := func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if is(request, http.MethodGet, "secrets/11") {
			reads.Add(1)
		}
		return next.RoundTrip(request)
	}
	a := s.startFollowerBehind("a", &corev1.Secret{}, log, counting)
	s.settle(a)
	s.settle(a, s.startFollower("b", &corev1.Secret{}, log))
	log.await(t, "missed", 1)
	testbed.Equal(t, "whether the first miss was a request", reads.Load() > 0, true)
	edits := 0
	testbed.Eventually(t, func() error {
		readsBefore, missesBefore := reads.Load(), log.count("missed")
		edits++
		s.Patch(roots[0], fmt.Sprintf(`{"data":{"edit":"%d"}}`, edits))
		log.await(t, "missed", missesBefore+1)
		return testbed.Contains(fmt.Sprintf("[%d requests]", reads.Load()-readsBefore), "[0 requests]")
	})
	s.awaitMetric("whole_caches_total", 0)
	s.dependentOf(roots[11])
	log.await(t, "read ", 1)
}

func TestADrainIsAnsweredWhereTheCacheDoesNotReach(t *testing.T) {
	s := startRing(t)
	root := s.fill()[0]
	child := s.dependentOf(root)
	options := s.ownNamespace()
	options.ByObject = map[client.Object]cache.ByObject{
		&corev1.Secret{}: {Namespaces: map[string]cache.Config{"default": {}}},
	}
	s.settle(s.start("a", shard.Options{Cache: options}, (&journal{}).record))
	s.rekey(root, 5)
	s.AwaitLabel(child, s.partition, "5")
}
