package member

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/request"
	"github.com/signet-k8s/signet/internal/member/inflight"
)

const (
	leaseDuration = 20 * time.Second
	renewEvery    = leaseDuration / 4
	validFor      = leaseDuration * 4 / 5
)

var errNoResponse = errors.New("no response")

// leaseFixture is a member that holds its Lease in a fake API server, on synctest's clock.
type leaseFixture struct {
	*Member
	t      *testing.T
	server client.WithWatch
	// intercept, if it holds a function, has it make the member's writes.
	intercept chan func(ctx context.Context, write func() error) error
	stop      context.CancelFunc
	stopped   chan struct{}
}

// withLease runs a test against a member that is about to join. The test starts it with join.
func withLease(t *testing.T, test func(*testing.T, *leaseFixture)) {
	synctest.Test(t, func(t *testing.T) {
		// The default tracker manages fields, which takes long to set up.
		store := clienttesting.NewObjectTracker(scheme.Scheme, serializer.NewCodecFactory(scheme.Scheme).UniversalDecoder())
		f := &leaseFixture{
			t: t, server: fake.NewClientBuilder().WithObjectTracker(store).Build(),
			intercept: make(chan func(context.Context, func() error) error, 100), stopped: make(chan struct{}),
		}
		send := func(ctx context.Context, write func() error) error {
			select {
			case intercept := <-f.intercept:
				return intercept(ctx, write)
			default:
				return write()
			}
		}
		revision := 0
		f.Member = &Member{
			Tracker: inflight.NewTracker(time.Minute), opts: Options{Ring: "ring", Name: "pod", LeaseDuration: leaseDuration},
			client: interceptor.NewClient(f.server, interceptor.Funcs{
				Create: func(ctx context.Context, _ client.WithWatch, obj client.Object, _ ...client.CreateOption) error {
					obj.SetUID(types.UID(obj.GetName()))
					// The fake would start each Lease at version 1, which looks like a restore of etcd.
					revision += 1000
					obj.SetResourceVersion(strconv.Itoa(revision))
					leases := coordinationv1.SchemeGroupVersion.WithResource("leases")
					return send(ctx, func() error { return store.Create(leases, obj, obj.GetNamespace()) })
				},
				Update: func(ctx context.Context, c client.WithWatch, obj client.Object, _ ...client.UpdateOption) error {
					return send(ctx, func() error { return c.Update(ctx, obj) })
				},
			}),
		}
		f.setTable(0, "", "")
		f.timeline, f.endTimeline = context.WithCancelCause(context.Background())
		test(t, f)
	})
}

// join starts the member, and returns the name of its Lease.
func (f *leaseFixture) join() string {
	running, stop := context.WithCancel(f.t.Context())
	f.stop = stop
	done := make(chan error, 1)
	go func() { done <- f.HoldLease(running, f.stopped) }()
	f.t.Cleanup(func() {
		f.Tracker.ShutDown()
		close(f.stopped)
		if err := <-done; !errors.Is(err, context.Canceled) {
			f.t.Errorf("HoldLease returned %v", err)
		}
	})
	synctest.Wait()
	return f.leaseName()
}

func (f *leaseFixture) leaseName() string { return f.Tracker.Snapshot().LeaseName }

func (f *leaseFixture) setTable(epoch int64, partitions, releasing string) {
	f.Tracker.SetRing(&v1alpha1.Ring{
		ObjectMeta: metav1.ObjectMeta{Name: "ring", UID: "uid"},
		Spec:       v1alpha1.RingSpec{Members: v1alpha1.Members{Type: v1alpha1.MembersLeases, Namespace: "leases"}},
		Status: v1alpha1.RingStatus{Epoch: epoch, Members: []v1alpha1.MemberStatus{
			{LeaseUID: types.UID(f.leaseName()), Partitions: partitions, Releasing: releasing},
		}},
	})
	synctest.Wait()
}

// beginWork grants partitions 0 and 1, and starts work on the first.
func (f *leaseFixture) beginWork() (context.Context, func()) {
	f.setTable(1, "0-1", "")
	f.Tracker.Activate(f.Tracker.Snapshot())
	ctx, end, ok := f.Tracker.Begin(f.t.Context(), inflight.Key{}, 0, "1")
	if !ok {
		f.t.Fatal("work on a granted partition was refused")
	}
	return ctx, end
}

func (f *leaseFixture) get(name string) *coordinationv1.Lease {
	f.t.Helper()
	lease := &coordinationv1.Lease{}
	f.must(f.server.Get(f.t.Context(), client.ObjectKey{Namespace: "leases", Name: name}, lease))
	return lease
}

// holders returns the holder of each Lease that has one.
func (f *leaseFixture) holders() (holders []string) {
	leases := &coordinationv1.LeaseList{}
	f.must(f.server.List(f.t.Context(), leases))
	for _, lease := range leases.Items {
		if lease.Spec.HolderIdentity != nil {
			holders = append(holders, *lease.Spec.HolderIdentity)
		}
	}
	return holders
}

func (f *leaseFixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func advance(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func loseResponse(_ context.Context, write func() error) error {
	return errors.Join(write(), errNoResponse)
}

func hang(ctx context.Context, _ func() error) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestJoiningCreatesALease(t *testing.T) {
	withLease(t, func(t *testing.T, f *leaseFixture) {
		f.Tracker.SetProblem(request.Problem{Sentence: "Cannot list"})
		lease := f.get(f.join())
		if ptr.Deref(lease.Spec.HolderIdentity, "") != lease.Name || *lease.Spec.LeaseDurationSeconds != 20 ||
			lease.Labels[v1alpha1.LabelRing] != "ring" {
			t.Errorf("the Lease is %v", lease)
		}
		if len(lease.Annotations) != 1 || lease.Annotations[v1alpha1.AnnotationProblem] != "Cannot list" {
			t.Errorf("the annotations are %v, want only the problem", lease.Annotations)
		}
	})
}

func TestALeaseWhoseCreationWentUnansweredIsReleased(t *testing.T) {
	withLease(t, func(t *testing.T, f *leaseFixture) {
		f.intercept <- loseResponse
		f.join()
		advance(time.Second)
		if holders := f.holders(); len(holders) != 1 || holders[0] != f.leaseName() {
			t.Errorf("the held Leases are %v, want only %q", holders, f.leaseName())
		}
	})
}

func TestRenewalsKeepTheLeaseAndUndoEdits(t *testing.T) {
	withLease(t, func(t *testing.T, f *leaseFixture) {
		f.opts.LeaseAnnotations = func() map[string]string {
			return map[string]string{"own": "kept", v1alpha1.AnnotationLeaving: "true"}
		}
		edited := f.get(f.join())
		edited.Labels, edited.Spec.LeaseDurationSeconds = nil, new(int32(1))
		f.must(f.server.Update(t.Context(), edited))
		for range 10 {
			advance(renewEvery)
			if renewed := f.get(edited.Name).Spec.RenewTime; !renewed.Time.Equal(time.Now()) || f.leaseName() != edited.Name {
				t.Fatalf("at %s the Lease was last renewed at %s, and the member is %q", time.Now(), renewed, f.leaseName())
			}
		}
		lease := f.get(edited.Name)
		if *lease.Spec.LeaseDurationSeconds != 20 || lease.Labels[v1alpha1.LabelRing] != "ring" ||
			len(lease.Annotations) != 1 || lease.Annotations["own"] != "kept" {
			t.Errorf("the Lease is %v", lease)
		}
	})
}

func TestOneFailedRenewalDoesNotLoseTheLease(t *testing.T) {
	for name, fault := range map[string]func(context.Context, func() error) error{
		"a lost response": loseResponse, "a request that hangs": hang,
	} {
		t.Run(name, func(t *testing.T) {
			withLease(t, func(t *testing.T, f *leaseFixture) {
				first := f.join()
				f.intercept <- fault
				advance(2 * leaseDuration)
				if len(f.intercept) > 0 || f.leaseName() != first {
					t.Errorf("the member is %q, want %q; faults left: %d", f.leaseName(), first, len(f.intercept))
				}
			})
		})
	}
}

func TestATableIsAnsweredAtOnceOnlyIfItWaits(t *testing.T) {
	withLease(t, func(t *testing.T, f *leaseFixture) {
		name := f.join()
		expect := func(when, applied, held string) {
			t.Helper()
			if got := f.get(name).Annotations; got[v1alpha1.AnnotationApplied] != applied ||
				got[v1alpha1.AnnotationHeld] != held {
				t.Errorf("%s, the annotations are %v, want %q and %q", when, got, applied, held)
			}
		}
		f.setTable(1, "0-1", "")
		expect("right after a grant", "", "")
		advance(answerDelay)
		expect("a moment after a grant", "uid/1", "0-1")
		f.setTable(2, "0", "1")
		expect("right after a partition is taken away", "uid/2", "0")
	})
}

func TestWorkIsCancelledWhenTheLeaseCannotBeRenewed(t *testing.T) {
	withLease(t, func(t *testing.T, f *leaseFixture) {
		first := f.join()
		work, end := f.beginWork()
		defer end()
		// The answer to the table renews the Lease, but its response is slow. No later renewal gets one.
		f.intercept <- func(_ context.Context, write func() error) error { time.Sleep(2 * time.Second); return write() }
		f.intercept <- hang
		f.intercept <- hang
		advance(answerDelay + validFor - 1)
		if work.Err() != nil {
			t.Error("the work was cancelled before the deadline")
		}
		advance(1)
		if !errors.Is(context.Cause(work), inflight.ErrFenced) {
			t.Errorf("at the deadline, the cause is %v", context.Cause(work))
		}
		if next := f.leaseName(); next == "" || next == first {
			t.Errorf("the member is %q, want a new name", next)
		}
		if f.get(first).Spec.HolderIdentity == nil {
			t.Error("the expired Lease was released while its work was running")
		}
	})
}

func TestAMemberThatLosesItsLeaseJoinsAgain(t *testing.T) {
	for name, lose := range map[string]func(context.Context, client.Client, *coordinationv1.Lease) error{
		"fenced": func(ctx context.Context, c client.Client, lease *coordinationv1.Lease) error {
			lease.Spec.HolderIdentity = nil
			return c.Update(ctx, lease)
		},
		"deleted": func(ctx context.Context, c client.Client, lease *coordinationv1.Lease) error {
			return c.Delete(ctx, lease)
		},
		"replaced": func(ctx context.Context, c client.Client, lease *coordinationv1.Lease) error {
			other := lease.DeepCopy()
			other.UID, other.ResourceVersion = "another", ""
			// The fake counts versions for each object, so it takes an update to get past the old Lease's.
			return errors.Join(c.Delete(ctx, lease), c.Create(ctx, other), c.Update(ctx, other))
		},
	} {
		t.Run(name, func(t *testing.T) {
			withLease(t, func(t *testing.T, f *leaseFixture) {
				first := f.join()
				work, end := f.beginWork()
				defer end()
				f.must(lose(t.Context(), f.server, f.get(first)))
				advance(renewEvery)
				if next := f.leaseName(); !errors.Is(context.Cause(work), inflight.ErrFenced) || next == "" || next == first {
					t.Errorf("the work's cause is %v and the member is %q, want it fenced and a new name", context.Cause(work), next)
				}
			})
		})
	}
}

func TestTheLeaseIsReleasedOnlyOnceEverythingHasStopped(t *testing.T) {
	withLease(t, func(t *testing.T, f *leaseFixture) {
		name := f.join()
		_, end := f.beginWork()
		f.stop()
		go f.Tracker.ShutDown()
		synctest.Wait()
		if got := f.get(name).Annotations; got[v1alpha1.AnnotationLeaving] != "true" || got[v1alpha1.AnnotationHeld] != "0" {
			t.Errorf("the annotations are %v, want it leaving and holding 0", got)
		}
		end()
		advance(2 * leaseDuration)
		if len(f.holders()) != 1 || f.leaseName() != name {
			t.Fatal("the Lease was given up while the caller could still write")
		}
		f.stopped <- struct{}{}
		synctest.Wait()
		if len(f.holders()) > 0 || f.get(name).Annotations[v1alpha1.AnnotationHeld] != "" {
			t.Errorf("the Lease was not released: %v", f.get(name))
		}
	})
}

// Each new Lease would be released at once, and replaced, until the context ended.
func TestAMemberThatHasShutDownDoesNotJoinAgain(t *testing.T) {
	withLease(t, func(t *testing.T, f *leaseFixture) {
		running, stop := context.WithCancel(t.Context())
		defer stop()
		f.intercept <- func(_ context.Context, write func() error) error {
			t.Error("a Lease was created after ShutDown")
			stop()
			return write()
		}
		f.Tracker.ShutDown()
		close(f.stopped)
		f.must(f.HoldLease(running, f.stopped))
	})
}
