// Command member is a sharded controller that records when it works on what, and what became of
// each write.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/signet-k8s/signet/pkg/lifecycle"
	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/test/chaos/history"
)

func main() {
	log := logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil))
	ctrl.SetLogger(log)
	klog.SetLogger(log)
	if err := run(); err != nil {
		log.Error(err, "Stopped")
		os.Exit(1)
	}
}

func run() error {
	opts := shard.Options{}
	flag.StringVar(&opts.Ring, "ring", "", "The Ring to join.")
	flag.StringVar(&opts.Name, "name", "", "This process's name in the history.")
	flag.DurationVar(&opts.LeaseDuration, "lease-duration", 0, "The duration of the member's Lease.")
	dir := flag.String("history", "", "The folder of the history.")
	busy := flag.Duration("busy", 2*time.Second,
		"The longest that a reconcile of a busy object takes. The grace period is half of it.")
	flag.Parse()
	opts.GracePeriod = *busy / 2
	// Half of the processes hand over in slices, as those with a large share do.
	if crc32.ChecksumIEEE([]byte(opts.Name))%2 == 0 {
		opts.SliceSize = 4
	}

	out, err := history.NewWriter(*dir, opts.Name)
	if err != nil {
		return err
	}
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(config, ctrl.Options{Metrics: metricsserver.Options{BindAddress: "0"}})
	if err != nil {
		return err
	}
	member, err := shard.Join(mgr, opts)
	if err != nil {
		return err
	}
	a := &actuator{client: member.GetClient(), process: opts.Name, out: out, busy: *busy, dir: *dir}
	for _, kind := range []client.Object{&corev1.ConfigMap{}, &corev1.Secret{}} {
		// Only the Ring adds the finalizer, so that its absence shows.
		r, err := lifecycle.New(member, kind, a, lifecycle.Options[client.Object]{
			Finalizer: history.Finalizer, NeverAddFinalizer: true,
		})
		if err != nil {
			return err
		}
		// The usual back-off would keep an object waiting for minutes after an outage, which looks like a lost event.
		backOff := workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](5*time.Millisecond, 5*time.Second)
		options := controller.Options{MaxConcurrentReconciles: 32, RateLimiter: backOff}
		if err := r.Builder().WithOptions(options).Complete(shard.Guard(member, kind, r)); err != nil {
			return err
		}
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}

type actuator struct {
	client  client.Client
	process string
	dir     string
	out     *history.Writer
	busy    time.Duration
	works   atomic.Int64
}

// Reconcile keeps a busy object in hand nearly all the time, so that a bad handover shows as an
// overlap. The others wait for an event, so that a lost one shows too.
func (a *actuator) Reconcile(ctx context.Context, obj client.Object) (lifecycle.Result, error) {
	record := a.begin(obj)
	defer record(history.Record{Type: history.Ended})

	var result lifecycle.Result
	if _, err := os.Stat(filepath.Join(a.dir, history.BackendDown)); err == nil {
		return result, errors.New("the backend is down")
	}
	if obj.GetLabels()[history.LabelLong] != "" {
		hold(ctx, 20*time.Minute)
		return lifecycle.Result{RequeueAfter: time.Millisecond}, nil
	}
	span := rand.N(100 * time.Millisecond)
	if obj.GetLabels()[history.LabelBusy] != "" {
		span, result.RequeueAfter = rand.N(a.busy), 10*time.Millisecond
	}
	disturbed := !hold(ctx, span)
	if notes := obj.GetAnnotations(); disturbed || notes[history.AnnotationReconciled] != notes[history.AnnotationEdit] {
		return result, a.write(ctx, obj, record)
	}
	return result, nil
}

func (a *actuator) Delete(ctx context.Context, obj client.Object) (lifecycle.DeleteResult, error) {
	record := a.begin(obj)
	defer record(history.Record{Type: history.Ended})

	if !hold(ctx, rand.N(500*time.Millisecond)) {
		return lifecycle.DeleteResult{}, errors.New("interrupted")
	}
	record(history.Record{Type: history.Finalized})
	return lifecycle.DeleteResult{Release: true}, nil
}

// begin records the start of a piece of work, and returns the function that records the rest.
func (a *actuator) begin(obj client.Object) func(history.Record) {
	work := a.works.Add(1)
	record := func(r history.Record) {
		r.Process, r.Work, r.Object, r.Name = a.process, work, obj.GetUID(), obj.GetName()
		a.out.Add(r)
	}
	record(history.Record{Type: history.Began})
	return record
}

// hold stands for work. It reports whether that was neither cancelled nor held up.
func hold(ctx context.Context, span time.Duration) bool {
	start := time.Now()
	select {
	case <-ctx.Done():
		return false
	case <-time.After(span):
		return time.Since(start) < span+time.Second
	}
}

// write is careless on purpose: it takes no optimistic lock, and goes ahead when told that the Lease
// is lost. Nothing but the member's fence can refuse it.
func (a *actuator) write(ctx context.Context, obj client.Object, record func(history.Record)) error {
	if errors.Is(context.Cause(ctx), shard.ErrFenced) {
		ctx = context.WithoutCancel(ctx)
	}
	kind, err := a.client.GroupVersionKindFor(obj)
	if err != nil {
		return err
	}
	target := &metav1.PartialObjectMetadata{
		ObjectMeta: metav1.ObjectMeta{Namespace: obj.GetNamespace(), Name: obj.GetName()},
	}
	target.SetGroupVersionKind(kind)
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, history.AnnotationReconciled,
		obj.GetAnnotations()[history.AnnotationEdit])

	outcome := history.Record{Type: history.Wrote, Since: time.Now()}
	err = a.client.Patch(ctx, target, client.RawPatch(types.MergePatchType, patch))
	if err != nil {
		outcome.Error = err.Error()
	}
	record(outcome)
	return client.IgnoreNotFound(err)
}
