package coordinator

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance"
	"github.com/signet-k8s/signet/internal/lease"
	"github.com/signet-k8s/signet/internal/ring/ringstatus"
)

// These tests put the cache behind the API server, and make requests fail, at chosen moments. What the
// coordinator does with a real API server is tested under test/.

const leaseDuration = 15 * time.Second

// fixture is a coordinator whose cache of Leases changes only when it is synced.
type fixture struct {
	t *testing.T
	*reconciler
	api client.Client
	// listErr and patchErr, while set, fail uncached lists and writes of the status.
	listErr, patchErr error
}

func run(t *testing.T, members v1alpha1.Members, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		scheme := runtime.NewScheme()
		f := &fixture{t: t}
		f.must(errors.Join(v1alpha1.AddToScheme(scheme), coordinationv1.AddToScheme(scheme)))
		ring := &v1alpha1.Ring{
			ObjectMeta: metav1.ObjectMeta{Name: "r", UID: "ring"}, Spec: v1alpha1.RingSpec{Partitions: 4, Members: members},
		}
		f.api = fake.NewClientBuilder().WithScheme(scheme).WithObjects(ring).WithStatusSubresource(ring).
			WithInterceptorFuncs(interceptor.Funcs{
				List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
					return cmp.Or(f.listErr, c.List(ctx, list, opts...))
				},
				SubResourcePatch: func(
					ctx context.Context, c client.Client, _ string, obj client.Object, patch client.Patch,
					opts ...client.SubResourcePatchOption,
				) error {
					if f.patchErr != nil {
						return f.patchErr
					}
					return c.Status().Patch(ctx, obj, patch, opts...)
				},
			}).Build()
		f.reconciler = &reconciler{
			client: f.api, pods: newPodWatcher(nil), counter: newCounter(nil, nil), events: newAnnouncer(nil),
			leases: &leaseReader{live: f.api, serverNamespace: "ns", clock: &lease.Clock{}},
		}
		f.sync()
		test(f)
	})
}

var (
	leaseMembers = v1alpha1.Members{Type: v1alpha1.MembersLeases, Namespace: "ns"}
	namedMembers = v1alpha1.Members{Type: v1alpha1.MembersNamed, Namespace: "ns", Label: "shard",
		LeaseSelector: &metav1.LabelSelector{MatchLabels: map[string]string{v1alpha1.LabelRing: "r"}}}
)

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) sync() {
	var list coordinationv1.LeaseList
	f.must(f.api.List(f.t.Context(), &list))
	f.leases.cache = fake.NewClientBuilder().WithScheme(f.api.Scheme()).WithLists(&list).Build()
}

// join makes a member's Lease, and gives it its share.
func (f *fixture) join(name string) {
	f.must(f.api.Create(f.t.Context(), &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "ns", Name: name, UID: types.UID(name), Labels: map[string]string{v1alpha1.LabelRing: "r"},
		},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: &name, LeaseDurationSeconds: new(int32(leaseDuration / time.Second)),
		},
	}))
	f.sync()
	f.pass()
}

// lease returns nil if there is none.
func (f *fixture) lease(name string) *coordinationv1.Lease {
	lease := &coordinationv1.Lease{}
	if f.api.Get(f.t.Context(), client.ObjectKey{Namespace: "ns", Name: name}, lease) != nil {
		return nil
	}
	return lease
}

func (f *fixture) update(name string, change func(*coordinationv1.Lease)) {
	lease := f.lease(name)
	lease.Spec.RenewTime = new(metav1.NowMicro())
	change(lease)
	f.must(f.api.Update(f.t.Context(), lease))
}

func (f *fixture) pass() ctrl.Result {
	f.t.Helper()
	result, err := f.Reconcile(f.t.Context(), ctrl.Request{NamespacedName: client.ObjectKey{Name: "r"}})
	f.must(err)
	return result
}

// want compares the table, as name=partitions/releasing, and the reason of the Assigned condition.
func (f *fixture) want(table, reason string) {
	f.t.Helper()
	ring := &v1alpha1.Ring{}
	f.must(f.api.Get(f.t.Context(), client.ObjectKey{Name: "r"}, ring))
	var rows []string
	for _, m := range ring.Status.Members {
		rows = append(rows, m.Name+"="+m.Partitions+"/"+m.Releasing)
	}
	if got, gotReason := strings.Join(rows, " "), ringstatus.Reason(ring, v1alpha1.ConditionAssigned); got != table ||
		gotReason != reason {
		f.t.Fatalf("got %q, %s; want %q, %s", got, gotReason, table, reason)
	}
}

// start gives a new Ring its first table, which is empty, and then one member.
func (f *fixture) start() {
	f.t.Helper()
	f.pass()
	f.want("", v1alpha1.ReasonNoMembers)
	f.join("a")
	f.want("a=0-3/", v1alpha1.ReasonAllAssigned)
}

func TestOnlyMembersThatAnswerAreWaitedFor(t *testing.T) {
	run(t, leaseMembers, func(f *fixture) {
		f.start()
		f.join("b")
		f.want("a=0-1/2-3 b=/", v1alpha1.ReasonHandingOver)
	})
	run(t, namedMembers, func(f *fixture) {
		f.start()
		f.join("b")
		f.want("a=0-1/ b=2-3/", v1alpha1.ReasonAllAssigned)
	})
}

func TestASilentMemberIsFencedAfterItsDurationAndNotBefore(t *testing.T) {
	run(t, leaseMembers, func(f *fixture) {
		f.start()
		time.Sleep(leaseDuration - time.Second)
		if wait := f.pass().RequeueAfter; wait != time.Second || f.lease("a").Spec.HolderIdentity == nil {
			f.t.Fatalf("a second early, the next pass is in %s, and the Lease is %+v", wait, f.lease("a").Spec)
		}
		time.Sleep(time.Second)
		f.pass()
		if f.lease("a").Spec.HolderIdentity != nil {
			f.t.Fatal("it was not fenced")
		}
		f.want("a=0-3/", v1alpha1.ReasonNotServed) // Until the fence is seen to have been stored.
		f.sync()
		f.pass()
		f.want("", v1alpha1.ReasonNoMembers)
	})
}

func TestARenewalThatTheCacheLacksDefeatsTheFence(t *testing.T) {
	run(t, leaseMembers, func(f *fixture) {
		f.start()
		time.Sleep(leaseDuration)
		f.update("a", func(*coordinationv1.Lease) {})
		if wait := f.pass().RequeueAfter; wait != retryInterval || f.lease("a").Spec.HolderIdentity == nil {
			f.t.Fatalf("the next pass is in %s, and the Lease is %+v", wait, f.lease("a").Spec)
		}
	})
}

func TestALeaseHasVanishedOnlyIfTheAPIServerSaysSo(t *testing.T) {
	run(t, leaseMembers, func(f *fixture) {
		empty := f.leases.cache
		f.start()
		f.leases.cache = empty
		f.pass()
		f.want("a=0-3/", v1alpha1.ReasonAllAssigned)

		f.must(f.api.Delete(f.t.Context(), f.lease("a")))
		f.pass()
		time.Sleep(leaseDuration - time.Second)
		f.join("b")
		f.want("a=/0-3 b=/", v1alpha1.ReasonLeaseVanished)
		time.Sleep(time.Second)
		f.pass()
		f.want("b=0-3/", v1alpha1.ReasonAllAssigned)
	})
}

func TestAMemberWhoseLeaseLosesItsLabelIsStillWaitedFor(t *testing.T) {
	run(t, leaseMembers, func(f *fixture) {
		f.start()
		for range 3 {
			f.update("a", func(lease *coordinationv1.Lease) { lease.Labels = nil })
			f.sync()
			f.pass()
			f.want("a=/0-3", v1alpha1.ReasonHandingOver)
			time.Sleep(leaseDuration - time.Second)
		}
	})
}

func TestAnEndedLeaseIsDeletedOnlyOnceTheTableIsKnownToBeCurrent(t *testing.T) {
	run(t, leaseMembers, func(f *fixture) {
		f.start()
		f.update("a", func(lease *coordinationv1.Lease) { lease.Spec.HolderIdentity = nil })
		f.sync()
		f.pass()
		time.Sleep(time.Minute)
		f.patchErr = apierrors.NewConflict(schema.GroupResource{}, "r", errors.New("changed"))
		f.join("b")
		f.want("", v1alpha1.ReasonNoMembers)
		if f.lease("a") == nil {
			f.t.Fatal("it was deleted after the table's write had conflicted")
		}
		f.patchErr = nil
		f.pass()
		if f.lease("a") != nil {
			f.t.Fatal("it was not deleted")
		}
	})
}

func TestLeasesThatCannotBeReadShowOnTheRing(t *testing.T) {
	run(t, leaseMembers, func(f *fixture) {
		f.listErr = errors.New("forbidden")
		if _, err := f.Reconcile(f.t.Context(), ctrl.Request{NamespacedName: client.ObjectKey{Name: "r"}}); !errors.Is(err,
			f.listErr) {
			f.t.Fatalf("got %v", err)
		}
		f.want("", v1alpha1.ReasonNoMembers)
	})
}

func TestALostTableDoesNotReuseAnEpoch(t *testing.T) {
	fresh := metav1.ObjectMeta{UID: "ring", ResourceVersion: "70"}
	registered := metav1.ObjectMeta{UID: "ring", ResourceVersion: "70", Finalizers: []string{v1alpha1.RingFinalizer}}
	for name, c := range map[string]struct {
		ring     metav1.ObjectMeta
		answered types.UID
		want     int64
	}{
		"new":                          {fresh, "", 1},
		"an earlier Ring was answered": {fresh, "earlier", 1},
		"it was answered":              {fresh, "ring", 71},
		"it was registered":            {registered, "", 71},
	} {
		if got := firstEpoch(&v1alpha1.Ring{ObjectMeta: c.ring},
			newestEpoch("ring", written{}, []balance.Lease{
				{Answer: v1alpha1.Answer{RingUID: c.answered, Epoch: 3}},
			})); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
