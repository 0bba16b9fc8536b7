//go:build e2e

// Command member is the controller that the end-to-end tests run in Pods. It prints the beginning and the end of each
// reconcile as a history.Record.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/signet-k8s/signet/pkg/shard"
	"github.com/signet-k8s/signet/test/chaos/history"
)

// The time of a reconcile and the workers on ConfigMaps are those of the benchmark of edits.
const (
	reconcileTime = 100 * time.Millisecond
	workers       = 5
)

var (
	// process is the Pod's name, a slash, and a part that tells the Pod's processes apart.
	process = os.Getenv("HOSTNAME") + "/" + rand.String(5)
	works   atomic.Int64
)

func main() {
	log := logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil))
	ctrl.SetLogger(log)
	klog.SetLogger(log)
	if err := run(); err != nil {
		record(history.Record{Type: history.Exited, Error: err.Error()})
		os.Exit(1)
	}
	record(history.Record{Type: history.Exited})
}

func run() error {
	var opts shard.Options
	flag.StringVar(&opts.Ring, "ring", "", "The Ring to join. Without one, the program knows nothing of sharding.")
	flag.DurationVar(&opts.LeaseDuration, "lease-duration", 0, "The duration of the member's Lease.")
	selectorText := flag.String("selector", "", "Work only on objects with these labels.")
	flag.Parse()
	selector, err := labels.Parse(*selectorText)
	if err != nil {
		return err
	}
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	opts.Cache = cache.Options{DefaultLabelSelector: selector}
	mgr, err := ctrl.NewManager(config, ctrl.Options{
		Cache: opts.Cache,
		Metrics: metricsserver.Options{
			BindAddress: ":8080", ExtraHandlers: map[string]http.Handler{"/leak": http.HandlerFunc(leak)},
		},
		HealthProbeBindAddress: ":8081",
	})
	if err != nil {
		return err
	}
	host := mgr
	if opts.Ring != "" {
		member, err := shard.Join(mgr, opts)
		if err != nil {
			return err
		}
		if err := mgr.AddReadyzCheck("member", member.ReadyzCheck); err != nil {
			return err
		}
		host = member
	}
	// Secrets have workers enough never to wait, so that they delay no edit of a ConfigMap.
	if err := errors.Join(control(host, &corev1.ConfigMap{}, workers), control(host, &corev1.Secret{}, 32)); err != nil {
		return err
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}

// control keeps a busy object in hand nearly all the time, so that a bad handover shows as an overlap.
func control(mgr ctrl.Manager, kind client.Object, workers int) error {
	work := reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
		obj := kind.DeepCopyObject().(client.Object)
		if err := mgr.GetCache().Get(ctx, req.NamespacedName, obj); err != nil {
			return ctrl.Result{}, client.IgnoreNotFound(err)
		}
		number := works.Add(1)
		record(history.Record{
			Type: history.Began, Work: number, Object: obj.GetUID(), Name: req.Name,
			Edit: obj.GetAnnotations()[history.AnnotationEdit],
		})
		time.Sleep(reconcileTime)
		switch obj.GetLabels()["crash"] {
		case "exit":
			os.Exit(3)
		case "memory":
			fillMemory()
		}
		record(history.Record{Type: history.Ended, Work: number})
		if obj.GetLabels()[history.LabelBusy] != "" {
			return ctrl.Result{RequeueAfter: 10 * time.Millisecond}, nil
		}
		return ctrl.Result{}, nil
	})
	return ctrl.NewControllerManagedBy(mgr).For(kind).WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
		Complete(shard.Guard(mgr, kind, work))
}

// record makes one write, so that lines do not mix.
func record(r history.Record) {
	r.At, r.Process = time.Now(), process
	if err := json.NewEncoder(os.Stdout).Encode(r); err != nil {
		panic(err)
	}
}

// leak answers, and then fills the memory.
func leak(w http.ResponseWriter, _ *http.Request) {
	fmt.Fprintln(w, "leaking")
	go fillMemory()
}

// fillMemory takes memory until the kernel ends the process. It stops at 1 GiB, in case there is no limit.
func fillMemory() {
	var held [][]byte
	for len(held) < 1024 {
		held = append(held, slices.Repeat([]byte{1}, 1<<20))
	}
}
