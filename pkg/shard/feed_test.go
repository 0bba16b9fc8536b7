package shard

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// runInformer runs an informer on a feed until the test ends. The clock is synctest's, which also
// fails the test if a goroutine is left.
func runInformer(t *testing.T, upstream *toolscache.ListWatch, transform toolscache.TransformFunc) *informer {
	f := &feed{
		upstream: upstream, log: logr.Discard(), blank: func() client.Object { return &corev1.ConfigMap{} },
		events: make(chan watch.Event), splices: make(chan splice), flushed: make(chan struct{}, 1), stopped: make(chan struct{}),
		ledger: ledger{objects: map[types.NamespacedName]entry{}},
	}
	i := &informer{
		SharedIndexInformer: toolscache.NewSharedIndexInformer(f.listerWatcher(), &corev1.ConfigMap{}, 0, nil),
		feed:                f, feeds: &feedSet{feeds: map[*feed]bool{}},
	}
	f.store = i.GetStore()
	// The default handler paces itself by the real clock.
	if err := i.SetWatchErrorHandler(func(*toolscache.Reflector, error) {}); err != nil {
		t.Fatal(err)
	}
	if err := i.SetTransform(transform); err != nil {
		t.Fatal(err)
	}
	go i.RunWithContext(t.Context())
	return i
}

func listNothing(context.Context, metav1.ListOptions) (runtime.Object, error) {
	return &corev1.ConfigMapList{ListMeta: metav1.ListMeta{ResourceVersion: "1"}}, nil
}

// serveWatch sends that many events, as a stream that ends with its context.
func serveWatch(ctx context.Context, count int) watch.Interface {
	events := make(chan watch.Event)
	w := watch.NewProxyWatcher(events)
	go func() {
		defer close(events)
		for n := 0; ; n++ {
			out := events
			if n >= count {
				out = nil
			}
			obj := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "object", ResourceVersion: strconv.Itoa(n + 2)}}
			select {
			case out <- watch.Event{Type: watch.Added, Object: obj}:
			case <-w.StopChan():
				return
			case <-ctx.Done():
				return
			}
		}
	}()
	return w
}

func TestAFeedOutlivesARequestThatHangs(t *testing.T) {
	for _, hung := range []string{"list", "opening of the watch", "open watch"} {
		t.Run(hung, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var happened atomic.Bool
				hangs := func(step string) bool { return step == hung && !happened.Swap(true) }
				i := runInformer(t, &toolscache.ListWatch{
					ListWithContextFunc: func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
						if hangs("list") {
							<-ctx.Done()
							return nil, ctx.Err()
						}
						return listNothing(ctx, opts)
					},
					WatchFuncWithContext: func(ctx context.Context, _ metav1.ListOptions) (watch.Interface, error) {
						if hangs("opening of the watch") {
							<-ctx.Done()
							return nil, ctx.Err()
						}
						if hangs("open watch") {
							return serveWatch(ctx, 0), nil
						}
						return serveWatch(ctx, 1), nil
					},
				}, nil)
				time.Sleep(map[string]time.Duration{"list": 2 * time.Minute, "opening of the watch": time.Minute, "open watch": 11 * time.Minute}[hung])
				if len(i.GetStore().List()) != 1 {
					t.Error("the object has not arrived")
				}
			})
		})
	}
}

func TestPagesAreSmallForAWhileAfterAListTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var limit int64
		var outcome string
		f := &feed{upstream: &toolscache.ListWatch{ListWithContextFunc: func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
			switch limit = opts.Limit; outcome {
			case "refused":
				return nil, errors.New("connection refused")
			case "hangs":
				<-ctx.Done()
				return nil, ctx.Err()
			default:
				return listNothing(ctx, opts)
			}
		}}}
		for i, step := range []struct {
			after   time.Duration
			outcome string
			limit   int64
		}{{0, "refused", largePage}, {0, "hangs", largePage}, {0, "works", smallPage}, {time.Minute, "works", smallPage}, {time.Hour, "works", largePage}} {
			time.Sleep(step.after)
			outcome = step.outcome
			if _, err := f.list(t.Context(), filter{sharded: true}); (err == nil) != (outcome == "works") || limit != step.limit {
				t.Errorf("step %d: limit %d, want %d; error %v", i, limit, step.limit, err)
			}
		}
	})
}

func TestAFlushEvictsNoObject(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The object whose key is most like the marker's.
		parts := strings.Split(flushName, "/")
		namesake := corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: parts[0], Name: parts[1], ResourceVersion: "1"}}
		i := runInformer(t, &toolscache.ListWatch{
			ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) {
				return &corev1.ConfigMapList{ListMeta: metav1.ListMeta{ResourceVersion: "1"}, Items: []corev1.ConfigMap{namesake}}, nil
			},
			WatchFuncWithContext: func(ctx context.Context, _ metav1.ListOptions) (watch.Interface, error) {
				return serveWatch(ctx, 0), nil
			},
		}, nil)
		if err := i.feed.commit(t.Context(), &splice{done: make(chan struct{})}); err != nil || len(i.GetStore().List()) != 1 {
			t.Errorf("the store has %v, with error %v", i.GetStore().ListKeys(), err)
		}
	})
}

func TestAnObjectIsNotLocatedBeforeItCanBeRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		proceed := make(chan struct{})
		i := runInformer(t, &toolscache.ListWatch{
			ListWithContextFunc: listNothing,
			WatchFuncWithContext: func(ctx context.Context, _ metav1.ListOptions) (watch.Interface, error) {
				time.Sleep(time.Second) // The informer is idle by then, and does not wait for the transform's lock.
				return serveWatch(ctx, 1), nil
			},
		}, func(obj any) (any, error) {
			<-proceed
			return obj, nil
		})
		located := func() bool {
			synctest.Wait()
			_, cached, _ := i.feed.locate(types.NamespacedName{Name: "object"})
			return cached
		}
		time.Sleep(time.Second)
		if located() {
			t.Error("it is located while the store lacks it")
		}
		if close(proceed); !located() {
			t.Error("it is not located once it is stored")
		}
	})
}

func TestAWatchStoppedInMidEventLeavesNoGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, err := openWatch(t.Context(), func(ctx context.Context, _ metav1.ListOptions) (watch.Interface, error) {
			return watch.Filter(serveWatch(ctx, 2), func(event watch.Event) (watch.Event, bool) { return event, true }), nil
		}, "1", time.Minute)
		if err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		w.Stop()
		if _, open := <-w.ResultChan(); open {
			t.Error("an event was still waiting to be delivered")
		}
	})
}
