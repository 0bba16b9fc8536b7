package coordinator

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance"
	"github.com/signet-k8s/signet/internal/concurrent/sleep"
	"github.com/signet-k8s/signet/internal/concurrent/streak"
	"github.com/signet-k8s/signet/internal/kube/request"
	"github.com/signet-k8s/signet/internal/ring/membership"
)

const (
	// podRetry is the pause between watches that fail, and so how soon a new right is used.
	podRetry = 2 * time.Second
	// podWatchLifetime replaces a watch that has gone silent.
	podWatchLifetime = 5 * time.Minute
	// terminationsKept is the longest that a dead member's Lease can stand. A report must outlast its Pod, which
	// the kubelet may delete a moment after it.
	terminationsKept = v1alpha1.MaxLeaseDurationSeconds * time.Second
)

// podWatcher collects the kubelets' reports of terminated members, in the namespaces where a Ring's Leases name Pods.
// It keeps no Pod. A report stays true, so a watch that lags or fails only means that a Lease is waited out.
type podWatcher struct {
	client corev1client.PodsGetter
	// ctx and queue are the controller's. Start sets them before the first pass.
	ctx   context.Context
	queue workqueue.TypedInterface[ctrl.Request]

	mu         sync.Mutex
	namespaces map[string]*podWatch
}

// podWatch is the watch of one namespace. The podWatcher's lock guards it.
type podWatch struct {
	stop    context.CancelFunc
	rings   map[string]bool
	reports map[podLease]report
}

type podLease struct{ pod, lease string }

type report struct {
	membership.Termination
	seen time.Time
}

func newPodWatcher(pods corev1client.PodsGetter) *podWatcher {
	return &podWatcher{client: pods, namespaces: map[string]*podWatch{}}
}

// Start makes the podWatcher a source of the controller's.
func (w *podWatcher) Start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[ctrl.Request]) error {
	w.ctx, w.queue = ctx, queue
	return nil
}

// String names the source in the controller's log.
func (w *podWatcher) String() string { return "members' Pods" }

// markDead sets Dead on the Leases whose members are reported dead, and has the Ring queued at each later report.
func (w *podWatcher) markDead(ring, namespace string, leases []balance.Lease) {
	if !slices.ContainsFunc(leases, func(lease balance.Lease) bool { return lease.Pod != "" }) {
		w.follow(ring, "")
		return
	}
	watch := w.follow(ring, namespace)
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, lease := range leases {
		report, found := watch.reports[podLease{lease.Pod, lease.Name}]
		if found && report.Proves(lease) {
			leases[i].Dead, leases[i].Death = true, &report.Death
		}
	}
}

// follow sets the namespace whose Pods a Ring needs, or none, and starts and stops watches to suit.
func (w *podWatcher) follow(ring, namespace string) *podWatch {
	w.mu.Lock()
	defer w.mu.Unlock()
	for name, watch := range w.namespaces {
		if name == namespace {
			continue
		}
		delete(watch.rings, ring)
		if len(watch.rings) == 0 {
			watch.stop()
			delete(w.namespaces, name)
		}
	}
	if namespace == "" {
		return nil
	}
	watch := w.namespaces[namespace]
	if watch == nil {
		ctx, stop := context.WithCancel(w.ctx)
		watch = &podWatch{stop: stop, rings: map[string]bool{}, reports: map[podLease]report{}}
		w.namespaces[namespace] = watch
		go w.run(ctx, namespace, watch)
	}
	watch.rings[ring] = true
	return watch
}

// run watches until ctx ends. The right is optional, so it logs only when the watch begins or ceases to work.
func (w *podWatcher) run(ctx context.Context, namespace string, into *podWatch) {
	log, logged := ctrl.Log.WithName("coordinator").WithValues("namespace", namespace), ""
	note := func(message string, values ...any) {
		if message != logged {
			log.Info(message, values...)
		}
		logged = message
	}
	var refusals streak.Streak
	request.NewWatcher(request.Feed{
		Subject: "Pods", Lifetime: podWatchLifetime, LongestPause: podRetry, Watch: w.client.Pods(namespace).Watch,
		// A watch from this version begins with every Pod, one at a time, so no list is needed or held in memory.
		List: func(context.Context) (string, error) { return "0", nil },
		Handle: func(_ context.Context, _ watch.EventType, obj client.Object) {
			w.record(into, membership.Terminations(obj.(*corev1.Pod)))
		},
		Report: func(err error, _ int) {
			switch {
			case err == nil:
				refusals = streak.Streak{}
				note("Watching the members' Pods")
			case apierrors.IsForbidden(err):
				note("No right to watch the members' Pods, so a dead member's Lease is waited out")
				// Each refusal is a line in the audit log, so they grow rarer the longer the right is withheld.
				refusals = refusals.Extend(time.Now())
				sleep.For(ctx, min(refusals.Length()/20, time.Minute))
			default:
				note("Cannot watch the members' Pods for now, so a dead member's Lease is waited out", "cause", err.Error())
			}
		},
	}).Run(ctx)
}

func (w *podWatcher) record(watch *podWatch, terminations []membership.Termination) {
	if len(terminations) == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(watch.reports, func(_ podLease, r report) bool { return time.Since(r.seen) > terminationsKept })
	for _, t := range terminations {
		// If both of a container's states name a Lease, the later one counts.
		if key := (podLease{t.Pod, t.Lease}); !t.Finished.Before(watch.reports[key].Finished) {
			watch.reports[key] = report{Termination: t, seen: time.Now()}
		}
	}
	for ring := range watch.rings {
		w.queue.Add(ctrl.Request{NamespacedName: client.ObjectKey{Name: ring}})
	}
}
