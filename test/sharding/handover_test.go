package sharding

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/test/testbed"
)

// Every object is reconciled without pause, and each reconcile counts up in it.
func TestOneWorkerThroughJoinsAndLeaves(t *testing.T) {
	t.Parallel()
	t.Run("at once", func(t *testing.T) { checkOneWorker(t, shard.Options{}) })
	t.Run("in slices", func(t *testing.T) { checkOneWorker(t, shard.Options{SliceSize: 1}) })
}

func checkOneWorker(t *testing.T, opts shard.Options) {
	s := startRing(t)
	s.fill()
	type turn struct {
		member  string
		running bool
		written int
	}
	var mu sync.Mutex
	turns, log := map[string]turn{}, &journal{}
	count := func(ctx context.Context, r *replica, req ctrl.Request) (ctrl.Result, error) {
		mu.Lock()
		last := turns[req.Name]
		turns[req.Name] = turn{r.name, true, last.written}
		mu.Unlock()
		if last.running {
			t.Errorf("%s began on %s while %s was at it", r.name, req.Name, last.member)
		}

		obj := &corev1.ConfigMap{}
		err := r.GetCache().Get(ctx, req.NamespacedName, obj)
		seen, _ := strconv.Atoi(obj.Annotations["count"])
		if err != nil || (last.member != r.name && seen != last.written) {
			t.Errorf("%s took over %s at count %d, but %s wrote %d: %v", r.name, req.Name, seen, last.member, last.written, err)
		}
		obj.Annotations = map[string]string{"count": strconv.Itoa(seen + 1)}
		if r.GetClient().Update(ctx, obj) == nil {
			last.written = seen + 1
		}

		mu.Lock()
		turns[req.Name] = turn{r.name, false, last.written}
		mu.Unlock()
		log.add(r.name + " " + req.Name)
		return ctrl.Result{RequeueAfter: 30 * time.Millisecond}, nil
	}

	var replicas []*replica
	for i, join := range []bool{true, true, true, false, true, true, false, false, true} {
		if join {
			replicas = append(replicas, s.start(fmt.Sprint("m", i), opts, count))
		} else {
			testbed.Must(t, replicas[0].stop())
			replicas = replicas[1:]
		}
		s.settle(replicas...)
		for _, r := range replicas {
			for p := range r.Partitions().All() {
				entry := fmt.Sprint(r.name, " ", p)
				log.await(t, entry, log.count(entry)+1)
			}
		}
	}
}

func TestAHandoverTouchesOnlyWhatMoves(t *testing.T) {
	s := startRing(t)
	objects, log := s.fill(), &journal{}
	a := s.start("a", shard.Options{}, log.record)
	s.settle(a)
	b := s.start("b", shard.Options{}, log.record)
	s.settle(a, b)
	moved := b.Partitions()
	testbed.Eventually(t, func() error {
		var cached corev1.ConfigMapList
		if err := a.GetClient().List(t.Context(), &cached); err != nil || len(cached.Items) != partitions/2 {
			return fmt.Errorf("a caches %d objects: %w", len(cached.Items), err)
		}
		return nil
	})
	before := map[int]int{}
	for p := range moved.All() {
		log.await(t, fmt.Sprint("b saw ", p), 1)
		before[p] = log.count(fmt.Sprint("a saw ", p))
	}

	a.lists.Clear()
	testbed.Must(t, b.stop())
	s.settle(a)
	for p := range moved.All() {
		log.await(t, fmt.Sprint("a saw ", p), before[p]+1)
	}
	// This goes through the same queue, behind anything that the handover caused.
	s.Create(&corev1.ConfigMap{ObjectMeta: s.Meta("last")})
	log.await(t, "a saw last", 1)

	for p, obj := range objects {
		if !moved.Has(p) {
			testbed.Equal(t, fmt.Sprint("the reconciles of kept object ", p), log.count(fmt.Sprint("a saw ", p)), 1)
		}
		testbed.Equal(t, "the reconciles that looked like a deletion",
			log.count(fmt.Sprint("a missed ", p))+log.count(fmt.Sprint("b missed ", p)), 0)
		version := obj.ResourceVersion
		s.Await(obj, func() error { return nil })
		testbed.Equal(t, "the resourceVersion", obj.ResourceVersion, version)
	}
	var lists []string
	for selector := range a.lists.Range {
		lists = append(lists, selector.(string))
	}
	slices.Sort(lists)
	// The second is for the Secrets, and also takes in those that have no partition.
	kept := v1alpha1.FirstPartitions(partitions).Difference(moved)
	testbed.Equal(t, "what a listed", fmt.Sprint(lists),
		fmt.Sprintf("[%s in (%s) %[1]s notin (%[3]s)]", s.partition, strings.Join(namesIn(moved), ","),
			strings.Join(namesIn(kept), ",")))

	testbed.Must(t, s.Client.Delete(t.Context(), objects[partitions-1]))
	log.await(t, fmt.Sprint("a missed ", partitions-1), 1)
}

func TestAPendingRequeueDoesNotRunOnTheOldMember(t *testing.T) {
	s := startRing(t)
	s.fill()
	log := &journal{}
	again := func(ctx context.Context, r *replica, req ctrl.Request) (ctrl.Result, error) {
		_, err := log.record(ctx, r, req)
		return ctrl.Result{RequeueAfter: 100 * time.Millisecond}, err
	}
	a := s.start("a", shard.Options{}, again)
	for p := range partitions {
		log.await(t, fmt.Sprint("a saw ", p), 1)
	}
	b := s.start("b", shard.Options{}, again)
	s.settle(a, b)
	reconciles := func() (total int) {
		for p := range b.Partitions().All() {
			total += log.count(fmt.Sprint("a saw ", p)) + log.count(fmt.Sprint("a missed ", p))
		}
		return total
	}
	atHandover := reconciles()
	// A kept object's requeues are the clock: the lost ones' have come due several times over by then.
	log.await(t, "a saw 0", log.count("a saw 0")+8)
	testbed.Equal(t, "a's reconciles of b's objects", reconciles(), atHandover)
}

// hang is a reconciler that stops on one object, whatever its context says, until it is let go.
type hang struct {
	journal
	name    string
	release chan struct{}
	entered chan context.Context
}

func (h *hang) reconcile(ctx context.Context, r *replica, req ctrl.Request) (ctrl.Result, error) {
	if req.Name == h.name && r.name == "a" && h.count("hung") == 0 {
		h.add("hung")
		h.entered <- ctx
		<-h.release
	}
	return h.record(ctx, r, req)
}

// startHung starts replica a, and returns once it hangs.
func (s scope) startHung(name string, opts shard.Options) (a *replica, h *hang, work context.Context, letGo func()) {
	s.t.Helper()
	h = &hang{name: name, release: make(chan struct{}), entered: make(chan context.Context, 1)}
	a, letGo = s.start("a", opts, h.reconcile), sync.OnceFunc(func() { close(h.release) })
	s.t.Cleanup(letGo)
	h.await(s.t, "hung", 1)
	return a, h, <-h.entered, letGo
}

func awaitCancelled(ctx context.Context, t *testing.T) {
	t.Helper()
	testbed.Eventually(t, func() error {
		if ctx.Err() == nil {
			return errors.New("the reconcile has not been cancelled")
		}
		return nil
	})
}

func (s scope) awaitRow(name, partitions, releasing string) {
	s.t.Helper()
	testbed.Eventually(s.t, func() error {
		if row := rowOf(s.Ring(), name); row == nil || row.Partitions != partitions || row.Releasing != releasing {
			return fmt.Errorf("the row is %+v, want %q releasing %q", row, partitions, releasing)
		}
		return nil
	})
}

func TestASlowReconcileHoldsUpOnlyItsPartition(t *testing.T) {
	s := startRing(t)
	s.fill()
	a, h, work, letGo := s.startHung("11", shard.Options{GracePeriod: 100 * time.Millisecond})
	b := s.start("b", shard.Options{}, h.reconcile)

	s.awaitRow(a.LeaseName(), "0-5", "11")
	h.await(t, "b saw 10", 1)
	testbed.Must(
		t,
		testbed.Contains(message(s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonHandingOver),
			v1alpha1.ConditionAssigned), "1 of 12", a.LeaseName()),
	)
	awaitCancelled(work, t)
	testbed.Equal(t, "b's reconciles of the slow object", h.count("b saw 11"), 0)

	letGo()
	s.settle(a, b)
	h.await(t, "b saw 11", 1)
}

func TestTheLeaseOutlastsAReconcileThatIgnoresShutdown(t *testing.T) {
	s := startRing(t)
	s.fill()
	a, h, work, letGo := s.startHung("0", shard.Options{GracePeriod: 100 * time.Millisecond})
	b := s.start("b", shard.Options{}, h.reconcile)
	s.settle(a, b)
	lease := &coordinationv1.Lease{ObjectMeta: s.Meta(a.LeaseName())}

	a.cancel()
	awaitCancelled(work, t)
	s.awaitRow(lease.Name, "", "0")
	h.await(t, "b saw 1", 1)
	testbed.Must(t, s.Client.Get(t.Context(), client.ObjectKeyFromObject(lease), lease))
	testbed.Equal(t, "the Lease's holder and what it holds",
		ptr.Deref(lease.Spec.HolderIdentity, "")+" "+lease.Annotations[v1alpha1.AnnotationHeld], lease.Name+" 0")
	testbed.Equal(t, "b's reconciles of the slow object", h.count("b saw 0"), 0)

	letGo()
	testbed.Must(t, a.stop())
	s.settle(b)
	h.await(t, "b saw 0", 1)
}

func TestAMemberPausedPastItsLease(t *testing.T) {
	s := startRing(t)
	objects := s.fill()
	a, h, work, letGo := s.startHung("0", shard.Options{LeaseDuration: 3 * time.Second})
	b := s.start("b", shard.Options{}, h.reconcile)
	first := a.LeaseName()

	a.frozen.Store(true)
	s.settle(b)
	h.await(t, "b saw 0", 1)
	testbed.Equal(t, "why the reconcile was cancelled", context.Cause(work), shard.ErrFenced)
	s.awaitCached(a, &corev1.ConfigMapList{}, []string{"0"}) // To the reconcile, it must not look deleted.
	a.frozen.Store(false)
	s.settle(a, b)
	if a.LeaseName() == first {
		t.Error("the member came back under its old name")
	}

	// Even now that it has a Lease again, the old reconcile cannot write, with or without its context.
	write := func(ctx context.Context) error {
		return a.GetClient().Patch(ctx, objects[0].DeepCopy(),
			client.RawPatch("application/merge-patch+json", []byte(`{"data":{"by":"a"}}`)))
	}
	for name, ctx := range map[string]context.Context{"its own": context.WithoutCancel(work), "another": t.Context()} {
		if err := write(ctx); !errors.Is(err, shard.ErrFenced) {
			t.Errorf("a write with %s context: %v", name, err)
		}
	}
	s.Await(objects[0], func() error { return nil })
	testbed.Equal(t, "the data", len(objects[0].Data), 0)

	letGo()
	testbed.Eventually(t, func() error { return write(t.Context()) })
}

func TestARecreatedRing(t *testing.T) {
	s := startRing(t)
	s.fill()
	a, h, _, letGo := s.startHung("0", shard.Options{})
	b := s.start("b", shard.Options{}, h.reconcile)
	s.settle(a, b)

	// Stripping the finalizer skips the wait for the members.
	ring := s.Ring()
	testbed.Must(t, s.Client.Delete(t.Context(), ring))
	s.Patch(ring, `{"metadata":{"finalizers":null}}`)
	s.AwaitGone(ring)
	s.StartRing(ringSpec)
	testbed.Must(
		t,
		testbed.Contains(message(s.AwaitCondition(v1alpha1.ConditionAssigned, v1alpha1.ReasonHandingOver),
			v1alpha1.ConditionAssigned), "12 of 12"),
	)
	testbed.Equal(t, "b's reconciles while a is on the old Ring", h.count("b saw 0"), 0)

	letGo()
	s.settle(a, b)
}
