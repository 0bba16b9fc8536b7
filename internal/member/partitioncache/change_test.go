package partitioncache

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/member/inflight"
)

// cacheFixture is a running Cache with one informer, on a fake API server that has the ConfigMaps
// p0, p1 and p2, each in that partition.
type cacheFixture struct {
	t        *testing.T
	tracker  *inflight.Tracker
	informer *informer
	events   chan watch.Event

	mu      sync.Mutex
	stored  []corev1.ConfigMap
	listErr error
	// seen has the lists that were made, and the calls of the handler and of the delete hook.
	seen []string
}

func withCache(t *testing.T, test func(*testing.T, *cacheFixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &cacheFixture{t: t, tracker: inflight.NewTracker(time.Second), events: make(chan watch.Event)}
		for p := range 3 {
			f.stored = append(f.stored, *configMap(p, "1", ""))
		}
		f.grant("")
		f.tracker.SetLease("ring", "lease", "lease", time.Hour, time.Now())
		c := newTestCache(f.tracker)
		c.AddGuard(schema.GroupKind{Kind: "ConfigMap"}, f)
		go func() { _ = c.Run(t.Context(), f.tracker.Snapshot().Ring) }()
		synctest.Wait()
		f.informer = runInformer(t, c, &toolscache.ListWatch{
			ListWithContextFunc: f.list,
			WatchFuncWithContext: func(ctx context.Context, _ metav1.ListOptions) (watch.Interface, error) {
				events := make(chan watch.Event)
				go f.forward(ctx, events)
				return watch.NewProxyWatcher(events), nil
			},
		}, nil)
		if _, err := f.informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc:    func(obj any) { f.see("add " + obj.(*corev1.ConfigMap).Name) },
			UpdateFunc: func(_, obj any) { f.see("update " + obj.(*corev1.ConfigMap).Name) },
			DeleteFunc: func(obj any) { f.see("delete " + obj.(*corev1.ConfigMap).Name) },
		}); err != nil {
			t.Fatal(err)
		}
		f.expect("list partition=none")
		f.grant("0")
		f.expect("list partition in (0)", "add p0")
		test(t, f)
	})
}

func (f *cacheFixture) Deleted(name types.NamespacedName, partition int) {
	f.see("hook " + name.Name + " in " + strconv.Itoa(partition))
}

func (*cacheFixture) Gained([]types.NamespacedName) {}

func (*cacheFixture) HasBacklog() bool { return false }

func configMap(partition int, version, drain string) *corev1.ConfigMap {
	p := strconv.Itoa(partition)
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Name: "p" + p, ResourceVersion: version, Labels: map[string]string{"partition": p, "drain": drain},
		},
	}
}

func (f *cacheFixture) list(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
	text, _ := ctx.Value(selectorKey{}).(string)
	selector, err := labels.Parse(text)
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.listErr != nil {
		return nil, f.listErr
	}
	if opts.Limit != 1 { // A watch's probe is no list.
		f.seen = append(f.seen, "list "+text)
	}
	items := slices.DeleteFunc(slices.Clone(f.stored), func(obj corev1.ConfigMap) bool {
		return !selector.Matches(labels.Set(obj.Labels))
	})
	return &corev1.ConfigMapList{ListMeta: metav1.ListMeta{ResourceVersion: "1"}, Items: items}, nil
}

func (f *cacheFixture) forward(ctx context.Context, to chan<- watch.Event) {
	defer close(to)
	for {
		select {
		case event := <-f.events:
			to <- event
		case <-ctx.Done():
			return
		}
	}
}

func (f *cacheFixture) grant(partitions string) {
	f.tracker.SetRing(&v1alpha1.Ring{
		ObjectMeta: metav1.ObjectMeta{UID: "ring"},
		Spec:       v1alpha1.RingSpec{Resources: []v1alpha1.Resource{{Resource: "configmaps"}}},
		Status: v1alpha1.RingStatus{
			Epoch: 1, Members: []v1alpha1.MemberStatus{{LeaseUID: "lease", Partitions: partitions}},
		},
	})
}

func (f *cacheFixture) locked(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *cacheFixture) see(what string) { f.locked(func() { f.seen = append(f.seen, what) }) }

// expect lets every retry happen, and checks what has been seen since the last call.
func (f *cacheFixture) expect(want ...string) {
	f.t.Helper()
	time.Sleep(5 * time.Second)
	f.locked(func() {
		f.t.Helper()
		if !slices.Equal(f.seen, want) {
			f.t.Errorf("saw %q, want %q", f.seen, want)
		}
		f.seen = nil
	})
}

func TestAGainIsACreationAndALossIsNoEvent(t *testing.T) {
	withCache(t, func(t *testing.T, f *cacheFixture) {
		f.grant("0-1")
		f.expect("list partition in (1)", "add p1")
		f.grant("1")
		f.expect()
		if keys := f.informer.GetStore().ListKeys(); !slices.Equal(keys, []string{"p1"}) {
			t.Errorf("the store has %v, want only p1", keys)
		}
	})
}

func TestAPartitionStaysPendingUntilItIsListed(t *testing.T) {
	withCache(t, func(t *testing.T, f *cacheFixture) {
		pending := func() string { return f.tracker.Snapshot().Pending.Partitions.String() }
		f.locked(func() { f.listErr = apierrors.NewServiceUnavailable("down") })
		f.grant("0-1")
		f.expect()
		if pending() != "1" {
			t.Errorf("while the list fails, %q is pending, want 1", pending())
		}
		f.locked(func() { f.listErr = nil })
		time.Sleep(10 * time.Second) // The back-off has grown.
		// The first list finds that the failure is over, and the second is part of the whole change.
		f.expect("list partition in (1)", "list partition in (1)", "add p1")
		if pending() != "" {
			t.Errorf("after the list, %q is pending", pending())
		}
	})
}

func TestADrainEndsInACreationOrInNoEvent(t *testing.T) {
	withCache(t, func(_ *testing.T, f *cacheFixture) {
		f.events <- watch.Event{Type: watch.Modified, Object: configMap(0, "2", v1alpha1.DrainRequested)}
		f.events <- watch.Event{Type: watch.Modified, Object: configMap(0, "3", "")}
		f.events <- watch.Event{Type: watch.Deleted, Object: configMap(0, "4", v1alpha1.DrainReleased)}
		f.expect("update p0", "add p0")
	})
}

func TestADeletionThatTheWatchMissedIsAnnounced(t *testing.T) {
	withCache(t, func(_ *testing.T, f *cacheFixture) {
		f.locked(func() { f.stored = nil })
		f.events <- watch.Event{Type: watch.Error, Object: &apierrors.NewResourceExpired("too old").ErrStatus}
		f.expect("list partition in (0)", "hook p0 in 0", "delete p0")
	})
}

func TestAPartitionThatComesStraightBackIsAnnouncedAgain(t *testing.T) {
	withCache(t, func(t *testing.T, f *cacheFixture) {
		// Running work keeps the partition in the cache.
		_, end, _ := f.tracker.Begin(t.Context(), inflight.Key{}, 0, "")
		defer end()
		f.grant("")
		f.expect()
		f.grant("0")
		f.expect("list partition in (0)", "add p0")
	})
}
