package shard

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance/load"
	"github.com/signet-k8s/signet/internal/member/inflight"
	"github.com/signet-k8s/signet/internal/member/partitioncache"
	"github.com/signet-k8s/signet/pkg/shard/internal/trial"
)

var objectName = client.ObjectKey{Name: "object"}

// guardFixture is a guard on a member that holds partition 1, with a fake cache and a fake API server.
type guardFixture struct {
	*guard
	client.Reader
	// entries are what the cache answers in turn, the last one for good. nil means not cached.
	entries []*partitioncache.Entry
	// stored and readErr are what a live read finds. With neither, the object does not exist.
	stored  *metav1.ObjectMeta
	readErr error

	calls  int
	during func() (reconcile.Result, error)
}

func newGuardFixture() *guardFixture {
	f := &guardFixture{
		entries: []*partitioncache.Entry{nil}, during: func() (reconcile.Result, error) { return reconcile.Result{}, nil },
	}
	f.guard = &guard{
		tracker: inflight.NewTracker(time.Second), live: f, meter: &load.Meter{}, reconciles: &reconcileCounts{},
		labels:     partitioncache.Labels{Partition: "partition", Drain: "drain"},
		tombstones: tombstones{byName: map[client.ObjectKey]*tombstone{}},
		takeInHand: func(ctx context.Context, _ schema.GroupVersionKind) (context.Context, func()) { return ctx, func() {} },
		admit: func(context.Context, inflight.Work) (trial.Leave, reconcile.Result) {
			return func(bool) {}, reconcile.Result{}
		},
		next: reconcile.Func(func(context.Context, reconcile.Request) (reconcile.Result, error) {
			f.calls++
			return f.during()
		}),
		locate: func(inflight.Key) (partitioncache.Entry, bool, error) {
			entry := f.entries[0]
			if len(f.entries) > 1 {
				f.entries = f.entries[1:]
			}
			if entry == nil {
				return partitioncache.Entry{}, false, nil
			}
			return *entry, true, nil
		},
	}
	f.grant("1")
	f.tracker.SetLease("ring", "lease", "lease", time.Minute, time.Now())
	f.tracker.Activate(f.tracker.Snapshot())
	return f
}

func (f *guardFixture) grant(partitions string) {
	f.tracker.SetRing(&v1alpha1.Ring{
		ObjectMeta: metav1.ObjectMeta{UID: "ring"},
		Status: v1alpha1.RingStatus{
			Epoch: 1, Members: []v1alpha1.MemberStatus{{LeaseUID: "lease", Partitions: partitions}},
		},
	})
}

func (f *guardFixture) Get(_ context.Context, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
	if f.stored == nil && f.readErr == nil {
		return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
	}
	if f.stored != nil {
		obj.(*metav1.PartialObjectMetadata).ObjectMeta = *f.stored
	}
	return f.readErr
}

// outcome makes one request, and says what became of it.
func (f *guardFixture) outcome() string {
	before := f.calls
	switch result, err := f.Reconcile(context.Background(), reconcile.Request{NamespacedName: objectName}); {
	case f.calls > before:
		return "reconciled"
	case err != nil:
		return "failed"
	case !result.IsZero():
		return "requeued"
	default:
		return "dropped"
	}
}

func TestWhatTheGuardDoesWithARequest(t *testing.T) {
	type entries = []*partitioncache.Entry
	held, other := &partitioncache.Entry{Partition: 1, Version: "5"}, &partitioncache.Entry{Partition: 2, Version: "5"}
	draining := &partitioncache.Entry{Partition: 1, Version: "6", Draining: true}
	unordered := &partitioncache.Entry{Partition: 1, Version: "abc"}
	labelled := func(partition, drain string) *metav1.ObjectMeta {
		return &metav1.ObjectMeta{Labels: map[string]string{"partition": partition, "drain": drain}}
	}
	for name, c := range map[string]struct {
		entries     entries
		deletedFrom int    // the partition of its tombstone, if not 0
		drainedAt   string // the version at which the drain watch saw a request
		stored      *metav1.ObjectMeta
		readErr     error
		want        string
	}{
		"held":                                   {entries: entries{held}, want: "reconciled"},
		"unknown":                                {want: "dropped"},
		"draining":                               {entries: entries{draining}, want: "dropped"},
		"cached in a partition that is not held": {entries: entries{other}, want: "requeued"},
		"evicted before the work began":          {entries: entries{held, nil}, want: "requeued"},
		"relabelled before the work began":       {entries: entries{held, other}, want: "requeued"},
		"drained before the work began":          {entries: entries{held, draining}, want: "requeued"},
		"cached from before its drain":           {entries: entries{held}, drainedAt: "6", want: "requeued"},
		"cached from after its drain":            {entries: entries{held}, drainedAt: "4", want: "reconciled"},
		"unordered and stale after a drain": {
			entries: entries{unordered}, drainedAt: "xyz", stored: &metav1.ObjectMeta{ResourceVersion: "xyz"}, want: "requeued",
		},
		"unordered and latest after a drain": {
			entries: entries{unordered}, drainedAt: "xyz", stored: &metav1.ObjectMeta{ResourceVersion: "abc"},
			want: "reconciled",
		},
		"deleted":                           {deletedFrom: 1, want: "reconciled"},
		"deleted from a lost partition":     {deletedFrom: 2, want: "dropped"},
		"moved to another partition":        {deletedFrom: 1, stored: labelled("2", ""), want: "dropped"},
		"unselected and draining":           {deletedFrom: 1, stored: labelled("1", "requested"), want: "dropped"},
		"unselected by the user's selector": {deletedFrom: 1, stored: labelled("1", ""), want: "reconciled"},
		"missing because it is not served": {
			deletedFrom: 1, readErr: apierrors.NewNotFound(schema.GroupResource{}, ""), want: "failed",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newGuardFixture()
				f.stored, f.readErr = c.stored, c.readErr
				if c.entries != nil {
					f.entries = c.entries
				}
				if c.deletedFrom != 0 {
					f.tombstones.add(objectName, c.deletedFrom)
				}
				if c.drainedAt != "" {
					_, end, _ := f.tracker.BeginDrain(t.Context(), inflight.Key{NamespacedName: objectName}, 1, c.drainedAt)
					end()
				}
				if got := f.outcome(); got != c.want {
					t.Errorf("the request was %s, want %s", got, c.want)
				}
			})
		})
	}
}

func TestAGuardedReconcileHoldsItsPartition(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newGuardFixture()
		f.entries[0] = &partitioncache.Entry{Partition: 1}
		var during string
		f.during = func() (reconcile.Result, error) {
			f.grant("")
			during = f.tracker.Snapshot().Held.String()
			return reconcile.Result{}, nil
		}
		f.outcome()
		if after := f.tracker.Snapshot().Held.String(); during != "1" || after != "" {
			t.Errorf("held %q during the reconcile and %q after it, want 1 and none", during, after)
		}
	})
}

func TestTheGuardWaitsAMomentForAPendingPartition(t *testing.T) {
	for activeAfter, want := range map[time.Duration]string{requeueDelay - 1: "reconciled", requeueDelay + 1: "requeued"} {
		synctest.Test(t, func(t *testing.T) {
			f := newGuardFixture()
			f.entries[0] = &partitioncache.Entry{Partition: 2}
			f.grant("1-2")
			defer time.AfterFunc(activeAfter, func() { f.tracker.Activate(f.tracker.Snapshot()) }).Stop()
			if got := f.outcome(); got != want {
				t.Errorf("with the partition active after %s, the request was %s, want %s", activeAfter, got, want)
			}
		})
	}
}

func TestADeletionIsReconciledUntilThatSucceeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newGuardFixture()
		f.tombstones.add(objectName, 1)
		for i, during := range []func() (reconcile.Result, error){
			func() (reconcile.Result, error) { return reconcile.Result{}, errors.New("it fails") },
			func() (reconcile.Result, error) { return reconcile.Result{RequeueAfter: time.Second}, nil },
			// The object is created and deleted again in the meantime.
			func() (reconcile.Result, error) { f.tombstones.add(objectName, 1); return reconcile.Result{}, nil },
			func() (reconcile.Result, error) { return reconcile.Result{}, nil },
		} {
			f.during = during
			if f.outcome() != "reconciled" {
				t.Fatalf("request %d did not reach the reconciler", i)
			}
		}
		if got := f.outcome(); got != "dropped" {
			t.Errorf("a request after the success was %s, want dropped", got)
		}
	})
}

func TestOnAPlainManagerTheGuardAndGoAddNothing(t *testing.T) {
	reconciler := &guard{}
	if got := Guard(struct{ manager.Manager }{}, nil, reconciler); got != reconciler {
		t.Errorf("Guard returned %T, want the reconciler itself", got)
	}
	synctest.Test(t, func(t *testing.T) {
		running, stopManager := context.WithCancel(t.Context())
		withTimeout, endReconcile := context.WithTimeout(t.Context(), time.Hour)
		var contexts [2]context.Context
		Go(running, func(ctx context.Context) { contexts[0] = ctx })
		Go(withTimeout, func(ctx context.Context) { contexts[1] = ctx })
		stopManager()
		endReconcile()
		synctest.Wait()
		if contexts[0].Err() == nil || contexts[1].Err() != nil {
			t.Errorf("the contexts ended with %v and %v, want only the first to end", contexts[0].Err(), contexts[1].Err())
		}
	})
}

func TestWhenBackgroundWorkBeginsWithAnEndedContext(t *testing.T) {
	key := inflight.Key{NamespacedName: objectName}
	for name, c := range map[string]struct {
		before func(f *guardFixture, endReconcile func())
		want   bool
	}{
		"nothing has happened":            {func(*guardFixture, func()) {}, false},
		"an earlier namesake was deleted": {func(f *guardFixture, _ func()) { f.tracker.Lose(key, "4") }, false},
		"the object was deleted":          {func(f *guardFixture, _ func()) { f.tracker.Lose(key, "6") }, true},
		"the partition was taken":         {func(f *guardFixture, _ func()) { f.grant("") }, true},
		"a drain was requested": {
			func(f *guardFixture, _ func()) { f.tracker.BeginDrain(context.Background(), key, 1, "6") }, true,
		},
		"the Lease was lost":         {func(f *guardFixture, _ func()) { f.tracker.ExpireLease() }, true},
		"the reconcile has returned": {func(_ *guardFixture, end func()) { end() }, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newGuardFixture()
			ctx, end, _ := f.tracker.Begin(t.Context(), key, 1, "5")
			end = sync.OnceFunc(end)
			defer end()
			c.before(f, end)
			ended := make(chan bool)
			Go(ctx, func(ctx context.Context) { ended <- ctx.Err() != nil })
			if got := <-ended; got != c.want {
				t.Errorf("%s: the context had ended: %t, want %t", name, got, c.want)
			}
		})
	}
}

func TestTheRetryOfAGainedObjectDoesNotWaitBehindEdits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newGuardFixture()
		f.entries[0] = &partitioncache.Entry{Partition: 2}
		f.Gained([]client.ObjectKey{objectName})
		for _, wantPriority := range []bool{true, false} {
			result, _ := f.Reconcile(t.Context(), reconcile.Request{NamespacedName: objectName})
			if result.RequeueAfter == 0 || (result.Priority != nil) != wantPriority {
				t.Errorf("the result is %+v, want a requeue that sets a priority: %t", result, wantPriority)
			}
		}
	})
}
