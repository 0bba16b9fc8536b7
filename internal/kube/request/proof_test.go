package request

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// server has an etcd whose revision grows each second, and a watch cache that may fall behind it.
type server struct {
	mu sync.Mutex
	// offset moves etcd's revision. stuckAt, if set, is the cache's.
	offset, stuckAt int
	uncached        bool
	// oldEtcd has consistent reads pass the cache by.
	oldEtcd bool
	// elsewhere has the probes go to another server, so that the cache moves only as far as a read has waited for.
	elsewhere bool
	awaited   string
	// mute has the watches send nothing, although reads work.
	mute    bool
	lists   int
	rewound error
}

func (s *server) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func (s *server) revision() int { return int(time.Now().Unix()) + s.offset }

func (s *server) page(_ context.Context, opts metav1.ListOptions) (runtime.Object, error) {
	var waits bool
	s.locked(func() { waits = s.stuckAt > 0 && (opts.ResourceVersion != "" || !s.oldEtcd) })
	if waits {
		time.Sleep(cacheWait)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if waits && opts.ResourceVersion != "" {
		return nil, apierrors.NewTimeoutError("Too large resource version", 1)
	}
	s.awaited = cmp.Or(opts.ResourceVersion, s.awaited)
	return &corev1.ConfigMapList{ListMeta: metav1.ListMeta{ResourceVersion: strconv.Itoa(s.revision())}}, nil
}

func (s *server) watch(_ context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	events := make(chan watch.Event, 1)
	w := watch.NewProxyWatcher(events)
	go func() {
		defer close(events)
		select {
		case <-w.StopChan():
			return
		case <-time.After(time.Duration(*opts.TimeoutSeconds) * time.Second):
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		at := strconv.Itoa(s.revision())
		if s.stuckAt > 0 {
			at = strconv.Itoa(s.stuckAt)
		}
		if s.elsewhere {
			at = s.awaited
		}
		if !s.uncached && !s.mute && Newer(at, opts.ResourceVersion) {
			events <- watch.Event{
				Type: watch.Bookmark, Object: &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{ResourceVersion: at}},
			}
		}
	}()
	return w, nil
}

func (s *server) follow(ctx context.Context) *Watcher {
	w := NewWatcher(Feed{
		Subject: "things", Lifetime: BriefWatch, Probe: s.page, Watch: s.watch,
		List: func(context.Context) (version string, _ error) {
			s.locked(func() {
				s.lists++
				version = strconv.Itoa(s.revision())
			})
			return version, nil
		},
		Handle:  func(context.Context, watch.EventType, client.Object) {},
		Report:  func(error, int) {},
		Rewound: func(err error) { s.locked(func() { s.rewound = err }) },
	})
	go w.Run(ctx)
	return w
}

func TestAWatchThatLagsIsReplacedAndThenReported(t *testing.T) {
	for _, healthyFor := range []time.Duration{0, 30 * time.Second, 45 * time.Second, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			s := &server{}
			w := s.follow(t.Context())
			time.Sleep(healthyFor)
			s.locked(func() { s.stuckAt = s.revision() })
			time.Sleep(time.Minute)
			s.locked(func() {
				if s.lists < 2 {
					t.Errorf("after %s: the lag has led to no list", healthyFor)
				}
			})
			time.Sleep(20 * time.Second)
			if failures := w.Failures(); len(failures) != 1 || !strings.Contains(failures[0].Sentence, "behind etcd") ||
				failures[0].WithObjects {
				t.Errorf("after %s: the failures are %+v", healthyFor, failures)
			}
			s.locked(func() { s.stuckAt = 0 })
			time.Sleep(time.Minute)
			if failures := w.Failures(); len(failures) > 0 {
				t.Errorf("after %s: the lag has ended, but not %+v", healthyFor, failures)
			}
		})
	}
}

func TestAHealthyWatchIsLeftAlone(t *testing.T) {
	// A resource with no bookmarks can only be listed again, which is done less and less often.
	for uncached, mostLists := range map[bool]int{false: 1, true: 10} {
		synctest.Test(t, func(t *testing.T) {
			s := &server{uncached: uncached}
			w := s.follow(t.Context())
			time.Sleep(time.Hour)
			s.locked(func() {
				if s.lists > mostLists || s.rewound != nil || len(w.Failures()) > 0 {
					t.Errorf("uncached %t: %d lists, %v and %+v", uncached, s.lists, s.rewound, w.Failures())
				}
			})
		})
	}
}

func TestAQuietResourceOnAnOldEtcdIsNotReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{oldEtcd: true}
		w := s.follow(t.Context())
		time.Sleep(time.Minute)
		s.locked(func() { s.stuckAt = s.revision() })
		for range 360 {
			time.Sleep(10 * time.Second)
			if failures := w.Failures(); len(failures) > 0 {
				t.Fatalf("the failures are %+v", failures)
			}
		}
		s.locked(func() {
			if s.lists < 2 || s.lists > 10 {
				t.Errorf("%d lists in an hour", s.lists)
			}
		})
	})
}

func TestAWatchOnAnotherServerThanItsProbeIsLeftAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{}
		w := s.follow(t.Context())
		time.Sleep(time.Minute)
		s.locked(func() { s.elsewhere = true })
		time.Sleep(time.Hour)
		s.locked(func() {
			if s.lists > 1 || len(w.Failures()) > 0 {
				t.Errorf("%d lists, and %+v", s.lists, w.Failures())
			}
		})
	})
}

func TestAMuteWatchIsReportedAlthoughReadsWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{}
		w := s.follow(t.Context())
		time.Sleep(time.Minute)
		s.locked(func() { s.mute = true })
		time.Sleep(80 * time.Second)
		if failures := w.Failures(); len(failures) != 1 {
			t.Errorf("the failures are %+v", failures)
		}
	})
}

func TestARestoreIsNoticed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{}
		s.follow(t.Context())
		time.Sleep(time.Minute)
		s.locked(func() { s.offset = -1000 })
		time.Sleep(30 * time.Second)
		s.locked(func() {
			if !errors.As(s.rewound, &RewoundError{}) {
				t.Errorf("got %v, want a RewoundError", s.rewound)
			}
		})
	})
}
