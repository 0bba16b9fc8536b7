package sharding

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/test/testbed"
)

// read is made in a reconcile of the ConfigMap, and returns how many objects it has found.
type read func(ctx context.Context, r *replica, inHand *corev1.ConfigMap) (int, error)

func count(ctx context.Context, reader client.Reader, list client.ObjectList, opts ...client.ListOption) (int, error) {
	err := reader.List(ctx, list, opts...)
	return meta.LenList(list), err
}

func listOf(kind string, list client.ObjectList) client.ObjectList {
	list.GetObjectKind().SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind + "List"))
	return list
}

// startReader runs two members, of which the first makes the read whenever the ConfigMap named reader is edited.
func (s scope) startReader(reader string, do read) (first *replica, readAgain func() int) {
	results := make(chan int, 100)
	reconcile := func(ctx context.Context, r *replica, req ctrl.Request) (ctrl.Result, error) {
		inHand := &corev1.ConfigMap{}
		if err := r.GetClient().Get(ctx, req.NamespacedName, inHand); err != nil || inHand.Data["read"] == "" {
			return ctrl.Result{}, client.IgnoreNotFound(err)
		}
		n, err := do(ctx, r, inHand)
		if err == nil {
			results <- n
		}
		return ctrl.Result{}, err
	}
	var both []*replica
	for _, name := range []string{"a", "b"} {
		r := s.newReplica(name, cluster.Config, ctrl.Options{})
		s.join(r, shard.Options{Cache: s.ownNamespace()})
		testbed.Must(s.t, r.GetFieldIndexer().
			IndexField(s.t.Context(), &corev1.Secret{}, "owner", func(obj client.Object) []string {
				return []string{"any", fmt.Sprint(metav1.GetControllerOf(obj).UID)}
			}))
		s.addController(r, reconcile)
		both = append(both, s.run(r))
		s.settle(both...)
	}
	reads := 0
	return both[0], func() int {
		reads++
		s.Patch(&corev1.ConfigMap{ObjectMeta: s.Meta(reader)}, fmt.Sprintf(`{"data":{"read":"%d"}}`, reads))
		return <-results
	}
}

func TestAReadInAReconcileGivesTheUnshardedAnswer(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		read        read
		want, whole int
	}{
		"the client": {func(ctx context.Context, r *replica, _ *corev1.ConfigMap) (int, error) {
			return count(ctx, r.GetClient(), &corev1.ConfigMapList{})
		}, partitions, 1},
		"the cache": {func(ctx context.Context, r *replica, _ *corev1.ConfigMap) (int, error) {
			return count(ctx, r.GetCache(), listOf("Secret", &unstructured.UnstructuredList{}))
		}, partitions, 1},
		"metadata without the context": {func(_ context.Context, r *replica, _ *corev1.ConfigMap) (int, error) {
			return count(context.Background(), r.GetClient(), listOf("ConfigMap", &metav1.PartialObjectMetadataList{}))
		}, partitions, 1},
		"another goroutine": {func(ctx context.Context, r *replica, _ *corev1.ConfigMap) (n int, err error) {
			var listing sync.WaitGroup
			listing.Go(func() { n, err = count(ctx, r.GetClient(), &corev1.SecretList{}) })
			listing.Wait()
			return n, err
		}, partitions, 1},
		"an index": {func(ctx context.Context, r *replica, _ *corev1.ConfigMap) (int, error) {
			return count(ctx, r.GetClient(), &corev1.SecretList{}, client.MatchingFields{"owner": "any"})
		}, partitions, 1},
		"roots by a UID": {func(ctx context.Context, r *replica, inHand *corev1.ConfigMap) (int, error) {
			return count(ctx, r.GetClient(), &corev1.ConfigMapList{}, client.MatchingLabels{"of": string(inHand.UID)})
		}, partitions, 1},
		"another's child by name": {func(ctx context.Context, r *replica, inHand *corev1.ConfigMap) (int, error) {
			return 1, r.GetClient().Get(ctx, client.ObjectKey{Namespace: inHand.Namespace, Name: "11"}, &corev1.Secret{})
		}, 1, 1},
		"its child by name": {func(ctx context.Context, r *replica, inHand *corev1.ConfigMap) (int, error) {
			missing := r.GetClient().Get(ctx, client.ObjectKey{Namespace: inHand.Namespace, Name: "missing"}, &corev1.Secret{})
			return 1, errors.Join(client.IgnoreNotFound(missing),
				r.GetClient().Get(ctx, client.ObjectKeyFromObject(inHand), &corev1.Secret{}))
		}, 1, 0},
		"children by index": {func(ctx context.Context, r *replica, inHand *corev1.ConfigMap) (int, error) {
			return count(ctx, r.GetClient(), &corev1.SecretList{}, client.MatchingFields{"owner": string(inHand.UID)})
		}, 1, 0},
		"children by label": {func(_ context.Context, r *replica, inHand *corev1.ConfigMap) (int, error) {
			return count(context.Background(), r.GetClient(), &corev1.SecretList{},
				client.MatchingLabels{"of": string(inHand.UID)})
		}, 1, 0},
		"the share": {func(ctx context.Context, r *replica, _ *corev1.ConfigMap) (int, error) {
			return count(ctx, r.GetClient(), &corev1.SecretList{}, shard.OwnShare)
		}, partitions / 2, 0},
		"the share of a whole cache": {func(ctx context.Context, r *replica, _ *corev1.ConfigMap) (int, error) {
			if _, err := count(ctx, r.GetClient(), &corev1.SecretList{}); err != nil {
				return 0, err
			}
			return count(ctx, r.GetClient(), &corev1.SecretList{}, shard.OwnShare)
		}, partitions / 2, 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := startRing(t)
			roots := s.fill()
			for _, root := range roots {
				s.Patch(root, `{"metadata":{"labels":{"of":"`+string(roots[0].UID)+`"}}}`)
				s.Patch(s.dependentOf(root), `{"metadata":{"labels":{"of":"`+string(root.UID)+`"}}}`)
			}
			a, readAgain := s.startReader("0", test.read)
			for range 2 {
				testbed.Equal(t, "the objects found", readAgain(), test.want)
			}
			s.awaitMetric("whole_caches_total", float64(test.whole))
			// Outside a reconcile, as in a map function, a list still gives the share.
			s.awaitCached(a, &corev1.ConfigMapList{}, namesIn(a.Partitions()))
			s.awaitCached(a, &corev1.SecretList{}, namesIn(a.Partitions()))
		})
	}
}

func TestAWebhookListsEverything(t *testing.T) {
	s := startRing(t)
	s.fill()
	a, _ := s.startReader("0", nil)
	n, err := count(admission.NewContextWithRequest(t.Context(), admission.Request{}), a.GetClient(),
		&corev1.ConfigMapList{})
	testbed.Must(t, err)
	testbed.Equal(t, "the objects found", n, partitions)
}

func TestTheShareHasANamespaceThatIsTheKey(t *testing.T) {
	t.Parallel()
	s := newScope(t)
	s.StartRing(strings.Replace(ringSpec, "object.metadata.labels['key']", "object.metadata.namespace", 1))
	s.fill()
	s.AwaitCondition(v1alpha1.ConditionBackfilled, v1alpha1.ReasonUpToDate)
	_, readAgain := s.startReader("0", func(ctx context.Context, r *replica, inHand *corev1.ConfigMap) (int, error) {
		return count(ctx, r.GetClient(), &corev1.ConfigMapList{}, client.InNamespace(inHand.Namespace))
	})
	testbed.Equal(t, "the objects found", readAgain(), partitions)
	s.awaitMetric("whole_caches_total", 0)
}

func TestAWholeCacheStillHandsOver(t *testing.T) {
	s, log := startRing(t), &journal{}
	objects := s.fill()
	listAndRecord := func(ctx context.Context, r *replica, req ctrl.Request) (ctrl.Result, error) {
		if _, err := count(ctx, r.GetClient(), &corev1.ConfigMapList{}); err != nil {
			return ctrl.Result{}, err
		}
		return log.record(ctx, r, req)
	}
	a := s.start("a", shard.Options{Cache: s.ownNamespace()}, listAndRecord)
	s.settle(a)
	log.await(t, "a saw 11", 1)
	b := s.start("b", shard.Options{Cache: s.ownNamespace()}, listAndRecord)
	s.settle(a, b)
	s.awaitMetric("whole_caches_total", 2)
	log.await(t, "b saw 11", 1)

	s.Patch(objects[11], `{"data":{"edit":"1"}}`)
	log.await(t, "b saw 11", 2)
	s.rekey(objects[10], 0)
	log.await(t, "a saw 10", 2)
	testbed.Equal(t, "a's reconciles of b's object", log.count("a saw 11"), 1)
	testbed.Equal(t, "b's reconciles of a's object", log.count("b saw 0"), 0)

	testbed.Must(t, b.stop())
	log.await(t, "a saw 11", 2)
	testbed.Must(t, s.Client.Delete(t.Context(), objects[11]))
	log.await(t, "a missed 11", 1)
}
