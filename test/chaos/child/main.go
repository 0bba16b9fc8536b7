// Command child is a controller that knows nothing of Signet. It works on the objects that it is shown, or that
// match a label selector, and records when it works on what.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/signet-k8s/signet/test/chaos/history"
)

// aliveInterval is how closely the history tells when a child was killed.
const aliveInterval = 50 * time.Millisecond

func main() {
	log := logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	ctrl.SetLogger(log)
	klog.SetLogger(log)
	if err := run(); err != nil {
		log.Error(err, "Stopped")
		os.Exit(1)
	}
}

func run() error {
	selectorText := flag.String("selector", "", "The label selector of the objects to work on.")
	container := flag.String("container", "", "The name in the history of the container's first process.")
	dir := flag.String("history", "", "The folder of the history.")
	metrics := flag.String("metrics", "0", "Where the metrics are served.")
	busy := flag.Duration("busy", time.Second/2, "The longest that a reconcile of a busy object takes.")
	flag.Parse()
	if *dir == "" {
		return errors.New("--history is required")
	}

	name := *container + "." + strconv.FormatInt(time.Now().UnixMicro(), 36)
	out, err := history.NewWriter(*dir, name)
	if err != nil {
		return err
	}
	out.Add(history.Record{Type: history.Launched, Process: name, Name: *container, Detail: *selectorText})
	go func() {
		for range time.Tick(aliveInterval) {
			out.Add(history.Record{Type: history.Alive, Process: name})
		}
	}()

	selector, err := labels.Parse(*selectorText)
	if err != nil {
		return err
	}
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(config, ctrl.Options{
		Cache: cache.Options{DefaultLabelSelector: selector}, Metrics: metricsserver.Options{BindAddress: *metrics},
	})
	if err != nil {
		return err
	}
	var works atomic.Int64
	for _, kind := range []client.Object{&corev1.ConfigMap{}, &corev1.Secret{}} {
		r := &reconciler{client: mgr.GetClient(), kind: kind, process: name, out: out, busy: *busy, works: &works}
		if err := ctrl.NewControllerManagedBy(mgr).For(kind).WithOptions(controller.Options{MaxConcurrentReconciles: 32}).
			Complete(r); err != nil {
			return err
		}
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}

type reconciler struct {
	client  client.Client
	kind    client.Object
	process string
	out     *history.Writer
	busy    time.Duration
	works   *atomic.Int64
}

// Reconcile ignores its cancellation on purpose, so that only the end of the process is sure to end it.
func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	ctx, obj := context.WithoutCancel(ctx), r.kind.DeepCopyObject().(client.Object)
	if err := r.client.Get(ctx, req.NamespacedName, obj); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	work := r.works.Add(1)
	record := func(t history.Type) {
		r.out.Add(history.Record{Type: t, Process: r.process, Work: work, Object: obj.GetUID(), Name: obj.GetName()})
	}
	record(history.Began)
	defer record(history.Ended)

	var result ctrl.Result
	span := rand.N(100 * time.Millisecond)
	if obj.GetLabels()[history.LabelBusy] != "" {
		span, result.RequeueAfter = rand.N(r.busy), 10*time.Millisecond
	}
	time.Sleep(span)

	var patch client.Patch
	switch notes := obj.GetAnnotations(); {
	case obj.GetDeletionTimestamp() != nil:
		patch = client.MergeFromWithOptions(obj.DeepCopyObject().(client.Object), client.MergeFromWithOptimisticLock{})
		if !controllerutil.RemoveFinalizer(obj, history.Finalizer) {
			return ctrl.Result{}, nil
		}
		record(history.Finalized)
	case notes[history.AnnotationReconciled] != notes[history.AnnotationEdit]:
		patch = client.RawPatch(types.MergePatchType,
			fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, history.AnnotationReconciled,
				notes[history.AnnotationEdit]))
	default:
		return result, nil
	}
	if err := r.client.Patch(ctx, obj, patch); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	return result, nil
}
