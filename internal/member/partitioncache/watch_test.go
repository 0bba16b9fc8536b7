package partitioncache

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache/informertest"

	"github.com/signet-k8s/signet/internal/member/inflight"
)

// newTestCache returns a Cache that knows ConfigMaps, without controller-runtime's cache in it.
func newTestCache(tracker *inflight.Tracker) *Cache {
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("ConfigMap"), meta.RESTScopeNamespace)
	c := &Cache{
		Cache: &informertest.FakeInformers{}, Labels: testLabels,
		opts:    Options{Tracker: tracker, Cache: cache.Options{Scheme: scheme.Scheme, Mapper: mapper}},
		watches: map[*partitionWatch]bool{}, guards: map[schema.GroupKind][]Observer{},
		whole: map[schema.GroupResource]*widening{}, widen: make(chan struct{}, 1), stopped: make(chan struct{}),
	}
	c.attempt.Store(&attempt{failed: make(chan struct{})})
	return c
}

// runInformer runs an informer of ConfigMaps until the test ends. The clock is synctest's, which also
// fails the test if a goroutine is left.
func runInformer(t *testing.T, c *Cache, upstream *toolscache.ListWatch, transform toolscache.TransformFunc) *informer {
	i := c.newInformer(upstream, &corev1.ConfigMap{}, 0, nil).(*informer)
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

func TestAPartitionWatchOutlivesARequestThatHangs(t *testing.T) {
	for _, hung := range []string{"list", "opening of the watch", "open watch"} {
		t.Run(hung, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var happened atomic.Bool
				hangs := func(step string) bool { return step == hung && !happened.Swap(true) }
				i := runInformer(t, newTestCache(nil), &toolscache.ListWatch{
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
				time.Sleep(map[string]time.Duration{
					"list": 2 * time.Minute, "opening of the watch": time.Minute, "open watch": 11 * time.Minute,
				}[hung])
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
		f := &source{upstream: &toolscache.ListWatch{ListWithContextFunc: func(
			ctx context.Context, opts metav1.ListOptions,
		) (runtime.Object, error) {
			limit = opts.Limit
			switch outcome {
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
		}{
			{0, "refused", largePage}, {0, "hangs", largePage}, {0, "works", smallPage}, {time.Minute, "works", smallPage},
			{time.Hour, "works", largePage},
		} {
			time.Sleep(step.after)
			outcome = step.outcome
			if _, err := f.listWith(t.Context(), filter{sharded: true}, nil); (err == nil) != (outcome == "works") ||
				limit != step.limit {
				t.Errorf("step %d: limit %d, want %d; error %v", i, limit, step.limit, err)
			}
		}
	})
}

func TestAFlushEvictsNoObject(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The object whose key is most like the marker's.
		parts := strings.Split(flushName, "/")
		similar := corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: parts[0], Name: parts[1], ResourceVersion: "1"}}
		i := runInformer(t, newTestCache(nil), &toolscache.ListWatch{
			ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) {
				return &corev1.ConfigMapList{
					ListMeta: metav1.ListMeta{ResourceVersion: "1"}, Items: []corev1.ConfigMap{similar},
				}, nil
			},
			WatchFuncWithContext: func(ctx context.Context, _ metav1.ListOptions) (watch.Interface, error) {
				return serveWatch(ctx, 0), nil
			},
		}, nil)
		if err := (&filterChange{watch: i.watch}).commit(t.Context()); err != nil || len(i.GetStore().List()) != 1 {
			t.Errorf("the store has %v, with error %v", i.GetStore().ListKeys(), err)
		}
	})
}

func TestAnObjectIsNotLocatedBeforeItCanBeRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		proceed := make(chan struct{})
		i := runInformer(t, newTestCache(nil), &toolscache.ListWatch{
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
			_, cached, _ := i.watch.locate(types.NamespacedName{Name: "object"})
			return cached
		}
		time.Sleep(time.Second)
		if located() {
			t.Error("it is located while the store lacks it")
		}
		close(proceed)
		if !located() {
			t.Error("it is not located once it is stored")
		}
	})
}
