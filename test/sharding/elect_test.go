package sharding

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/test/testbed"
)

// ownNamespace keeps the other tests' objects out of a cache that selects more than partitions.
func (s scope) ownNamespace() cache.Options {
	return cache.Options{DefaultNamespaces: map[string]cache.Config{s.Name: {}}}
}

func (s scope) electIn(namespace string) shard.Options {
	return shard.Options{WithoutRing: shard.Elect, ElectionNamespace: namespace, Cache: s.ownNamespace()}
}

// workers records which replica has background work on each object, and fails the test if two have.
type workers struct {
	t      *testing.T
	mu     sync.Mutex
	active map[string]map[string]int
}

func (w *workers) reconcile(ctx context.Context, r *replica, req ctrl.Request) (ctrl.Result, error) {
	w.count(req.Name, r.name, 1)
	shard.Go(ctx, func(ctx context.Context) {
		<-ctx.Done()
		time.Sleep(300 * time.Millisecond) // A successor that did not wait would begin in this time.
		w.count(req.Name, r.name, -1)
	})
	return ctrl.Result{}, nil
}

func (w *workers) count(object, replica string, change int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.active[object] == nil {
		w.active[object] = map[string]int{}
	}
	w.active[object][replica] += change
	if w.active[object][replica] == 0 {
		delete(w.active[object], replica)
	}
	if len(w.active[object]) > 1 {
		w.t.Errorf("%s has two workers: %v", object, w.active[object])
	}
}

// await waits until every object has a worker, and that many replicas have work. It returns one of them.
func (w *workers) await(replicas int) (one string) {
	w.t.Helper()
	testbed.Eventually(w.t, func() error {
		w.mu.Lock()
		defer w.mu.Unlock()
		served, byReplica := 0, map[string]int{}
		for _, on := range w.active {
			for one = range on {
				served++
				byReplica[one]++
			}
		}
		if served != partitions || len(byReplica) != replicas {
			return fmt.Errorf("the objects are with %v, want all %d with %d replicas", byReplica, partitions, replicas)
		}
		return nil
	})
	return one
}

func newWorkers(t *testing.T) *workers { return &workers{t: t, active: map[string]map[string]int{}} }

func awaitReady(t *testing.T, replicas ...*replica) {
	t.Helper()
	for _, r := range replicas {
		testbed.Eventually(t, func() error { return r.ReadyzCheck(nil) })
	}
}

func TestARingComesAndGoesWithOneWorkerForEachObject(t *testing.T) {
	t.Parallel()
	for _, elsewhere := range []bool{false, true} {
		t.Run(fmt.Sprint("election in another namespace ", elsewhere), func(t *testing.T) {
			t.Parallel()
			s, w := newScope(t), newWorkers(t)
			s.fill()
			opts := s.electIn(s.Name)
			if elsewhere {
				opts.ElectionNamespace = newScope(t).Name
			}
			a, b, c := s.start("a", opts, w.reconcile), s.start("b", opts, w.reconcile), s.start("c", opts, w.reconcile)
			for range 2 {
				w.await(1)
				awaitReady(t, a, b, c)
				ring := s.StartRing(ringSpec)
				s.settle(a, b, c)
				w.await(3)
				awaitReady(t, a, b, c)
				testbed.Must(t, s.Client.Delete(t.Context(), ring))
				s.AwaitGone(ring)
			}
			testbed.Must(t, map[string]*replica{"a": a, "b": b, "c": c}[w.await(1)].stop())
			w.await(1)
		})
	}
}

func TestTheElectedReplicaWorksUntilTheRingCanTakeOver(t *testing.T) {
	t.Parallel()
	s, log := newScope(t), &journal{}
	objects := s.fill()
	elected := s.start("elected", s.electIn(s.Name), log.record)
	log.await(t, "elected saw 0", 1)

	s.Grant(s.ParseRing(ringSpec).Spec.Resources...)
	s.CreateRing(ringSpec + "- {resource: missings}")
	// This member knows nothing of elections, so only the coordinator keeps it waiting.
	waiting := s.start("waiting", shard.Options{}, log.record)
	awaitReady(t, waiting)
	ring := s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonHandingOver)
	testbed.Must(t, testbed.Contains(message(ring, v1alpha1.ConditionAssigned), elected.LeaseName()))
	s.Patch(objects[0], `{"data":{"ring":"broken"}}`)
	log.await(t, "elected saw 0", 2)
	testbed.Equal(t, "the partitions of the other member", waiting.Partitions().String(), "")

	s.EditRing(ringSpec)
	s.settle(elected, waiting)
}

func TestAnElectedReplicaThatStallsIsFencedAndReplaced(t *testing.T) {
	t.Parallel()
	s, w := newScope(t), newWorkers(t)
	s.fill()
	opts := s.electIn(s.Name)
	opts.LeaseDuration = 4 * time.Second
	a := s.start("a", opts, w.reconcile)
	w.await(1)
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: s.Name, Name: a.LeaseName()}}
	b := s.start("b", opts, w.reconcile)
	awaitReady(t, b)
	write := func(r *replica) error {
		return r.GetClient().Create(t.Context(), &corev1.Secret{ObjectMeta: s.Meta("by-" + r.name)})
	}
	if err := write(b); !errors.Is(err, shard.ErrFenced) {
		t.Errorf("a write of the replica that stands by returned %v, want ErrFenced", err)
	}

	a.frozen.Store(true)
	testbed.Eventually(t, func() error { return testbed.Contains(w.await(1), "b") })
	s.Await(lease, func() error { return nil })
	testbed.Equal(t, "the holder of the stalled Lease", lease.Spec.HolderIdentity, nil)
	if err := write(a); !errors.Is(err, shard.ErrFenced) {
		t.Errorf("a write of the stalled replica returned %v, want ErrFenced", err)
	}
	testbed.Must(t, write(b))
	a.frozen.Store(false)
}

func TestOnlyTheManagersLeaderIsElected(t *testing.T) {
	t.Parallel()
	s, log := newScope(t), &journal{}
	s.fill()
	// An unsharded version of the controller still leads.
	old := &coordinationv1.Lease{
		ObjectMeta: s.Meta("leader"),
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: new("old"), LeaseDurationSeconds: new(int32(600)), RenewTime: new(metav1.NowMicro()),
		},
	}
	s.Create(old)
	r := s.newReplica("new", cluster.Config, ctrl.Options{
		LeaderElection: true, LeaderElectionID: old.Name, LeaderElectionNamespace: s.Name,
		RetryPeriod: new(100 * time.Millisecond),
	})
	r.network = func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if request.Method == http.MethodGet && strings.HasSuffix(request.URL.Path, "/leases") {
			log.add("looked for rivals")
		}
		return next.RoundTrip(request)
	}
	s.join(r, s.electIn(s.Name))
	s.addController(r, log.record)
	awaitReady(t, s.run(r))
	log.await(t, "looked for rivals", 3) // A candidate has won by its third look.
	testbed.Equal(t, "the Lease of a replica that does not lead", r.LeaseName(), "")

	s.Patch(old, `{"spec":{"holderIdentity":""}}`)
	for p := range partitions {
		log.await(t, "new saw "+strconv.Itoa(p), 1)
	}
}

func TestAnElectedReplicaSeesDeletionsOfObjectsWithNoPartition(t *testing.T) {
	t.Parallel()
	s, log := newScope(t), &journal{}
	objects := s.fill()
	s.start("a", s.electIn(s.Name), log.record)
	log.await(t, "a saw 0", 1)
	testbed.Must(t, s.Client.Delete(t.Context(), objects[0]))
	log.await(t, "a missed 0", 1)
}

func TestTheElectedReplicaDoesNotHandOverToARingThatWouldLeaveWorkUndone(t *testing.T) {
	t.Parallel()
	const whole = ringSpec + "- {resource: serviceaccounts}"
	for why, spec := range map[string]string{
		"cannot be patched":     whole,
		"does not list them":    ringSpec,
		"cannot create a Lease": strings.Replace(whole, "$SCOPE", "mistyped", 1),
	} {
		t.Run(why, func(t *testing.T) {
			t.Parallel()
			s, log := newScope(t), &journal{}
			obj := s.fill()[0]
			r := s.newReplica("a", cluster.Config, ctrl.Options{Logger: funcr.New(func(_, line string) {
				if testbed.Contains(line, "Still working on every object", why) == nil {
					log.add("obstacle")
				}
			}, funcr.Options{})})
			s.join(r, s.electIn(s.Name))
			s.addController(r, log.record)
			idle := reconcile.Func(func(context.Context, ctrl.Request) (ctrl.Result, error) { return ctrl.Result{}, nil })
			testbed.Must(t, ctrl.NewControllerManagedBy(r.Member).For(&corev1.ServiceAccount{}).
				Complete(shard.Guard(r.Member, &corev1.ServiceAccount{}, idle)))
			s.run(r)
			log.await(t, "a saw 0", 1)
			if why == "cannot be patched" {
				s.refuseLabelChanges(obj)
			}

			s.StartRing(spec)
			log.await(t, "obstacle", 1)
			s.Patch(obj, `{"data":{"ring":"faulty"}}`)
			log.await(t, "a saw 0", 2)
			testbed.Must(t, r.ReadyzCheck(nil))
			if why == "does not list them" {
				ring := s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonMemberNotServing)
				testbed.Must(t, testbed.Contains(message(ring, v1alpha1.ConditionAssigned), "Cannot reconcile serviceaccounts"))
			}
			if why == "cannot create a Lease" {
				lease := &coordinationv1.Lease{ObjectMeta: s.Meta(r.LeaseName())}
				s.Await(lease, func() error { return testbed.Contains(lease.Annotations[v1alpha1.AnnotationProblem], why) })
			}
		})
	}
}

// refuseLabelChanges has admission refuse every change of a ConfigMap's labels in the scope.
func (s scope) refuseLabelChanges(probe *corev1.ConfigMap) {
	s.MustKubectl(strings.ReplaceAll(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: $SCOPE}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [configmaps]}]
  validations:
  - expression: "object.metadata.namespace != '$SCOPE' || object.metadata.labels == oldObject.metadata.labels"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: $SCOPE}
spec: {policyName: $SCOPE, validationActions: [Deny]}
`, "$SCOPE", s.Name), "apply", "-f", "-")
	testbed.Eventually(s.t, func() error {
		out, _ := s.Kubectl(s.t.Context(), "", "-n", s.Name, "label", "configmap", probe.Name, "new=label",
			"--dry-run=server")
		return testbed.Contains(out, "denied")
	})
}

func TestAnElectionWaitsForTheMembersOfADeletedRingInAnotherNamespace(t *testing.T) {
	s, log := startRing(t), &journal{}
	s.fill()
	opts := s.electIn(newScope(t).Name)
	opts.LeaseDuration, opts.GracePeriod = 4*time.Second, time.Hour
	a, _, _, letGo := s.startHung("0", opts)
	ring := s.Ring()
	s.Patch(ring, `{"spec":{"members":{"moveTimeout":"1s"}}}`) // The Ring must go while a is still at work.
	testbed.Must(t, s.Client.Delete(t.Context(), ring))

	// b never joins. It is also refused the Leases for a while, as when their Role is deleted with the Ring.
	b := s.newReplica("b", cluster.Config, ctrl.Options{})
	var refuse atomic.Bool
	b.network = func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if strings.HasSuffix(request.URL.Path, "/namespaces/"+s.Name+"/leases") {
			log.add("looked for members")
			if refuse.Load() {
				log.add("refused")
				return &http.Response{
					StatusCode: http.StatusForbidden, Body: io.NopCloser(strings.NewReader("")), Request: request,
				}, nil
			}
		}
		return next.RoundTrip(request)
	}
	s.join(b, opts)
	s.addController(b, log.record)
	s.run(b)
	s.AwaitGone(ring)
	log.await(t, "looked for members", log.count("looked for members")+2)
	testbed.Equal(t, "b's Lease while a is still at work", b.LeaseName(), "")

	refuse.Store(true)
	letGo()
	testbed.Must(t, a.stop())
	log.await(t, "b saw 0", 1)
	log.await(t, "refused", 1)
}
