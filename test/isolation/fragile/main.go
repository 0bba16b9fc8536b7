//go:build unix

// Command fragile is a controller that does what each Task asks for, however much harm that does. It uses the library
// if it is given a Ring, and is otherwise a plain controller for the launcher.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/signet-k8s/signet/internal/concurrent/sleep"
	"github.com/signet-k8s/signet/pkg/shard"
)

const finalizer = "fragile.example.com/finish"

var (
	ring     = flag.String("ring", "", "The Ring to join.")
	lease    = flag.Duration("lease-duration", 3*time.Second, "The duration of the member's Lease.")
	workers  = flag.Int("workers", 4, "How many reconciles may run at once.")
	metrics  = flag.String("metrics-bind-address", "0", "Where /metrics is served; 0 is off.")
	locks    = flag.String("locks", os.TempDir(), "A folder that the replicas share, to notice two workers of a Task.")
	failsIf  = flag.String("fails-if", "", "A file. Every reconcile fails while it exists.")
	isMended = flag.Bool("mended", false, "Ignore what Tasks ask for.")
)

func main() {
	flag.Parse()
	ctrl.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil)))
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func run() error {
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{
		Scheme: newScheme(), Metrics: metricsserver.Options{BindAddress: *metrics},
	})
	if err != nil {
		return err
	}
	member := mgr
	if *ring != "" {
		member, err = shard.Join(mgr, shard.Options{Ring: *ring, LeaseDuration: *lease})
		if err != nil {
			return err
		}
	}
	err = ctrl.NewControllerManagedBy(member).For(&Task{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WithOptions(controller.Options{MaxConcurrentReconciles: *workers, RecoverPanic: new(false)}).
		Complete(shard.Guard(member, &Task{}, reconciler{member.GetClient()}))
	if err != nil {
		return err
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}

type reconciler struct{ client.Client }

func (r reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	task := &Task{}
	if err := r.Get(ctx, req.NamespacedName, task); client.IgnoreNotFound(err) != nil {
		return ctrl.Result{}, err
	} else if err != nil {
		fmt.Println("gone:", req.Name)
		return ctrl.Result{}, nil
	}
	unlock, err := lock(task)
	if err != nil {
		return ctrl.Result{}, err
	}
	defer unlock()
	if _, err := os.Stat(*failsIf); err == nil {
		return ctrl.Result{}, errors.New("the backend is out of reach")
	}
	if task.DeletionTimestamp != nil {
		before := task.DeepCopyObject().(client.Object)
		controllerutil.RemoveFinalizer(task, finalizer)
		return ctrl.Result{}, client.IgnoreNotFound(r.Patch(ctx, task, client.MergeFrom(before)))
	}
	if err := r.work(ctx, task); err != nil {
		return ctrl.Result{}, err
	}
	patch := fmt.Appendf(nil, `{"status":{"observedGeneration":%d}}`, task.Generation)
	err = r.Status().Patch(ctx, task, client.RawPatch(types.MergePatchType, patch))
	if task.Spec.Does == "repeat" {
		return ctrl.Result{RequeueAfter: time.Millisecond}, err
	}
	return ctrl.Result{}, err
}

func (r reconciler) work(ctx context.Context, task *Task) error {
	if *isMended {
		return nil
	}
	if task.Spec.Takes != nil && !sleep.For(ctx, task.Spec.Takes.Duration) {
		fmt.Println("aborted:", task.Name)
		return ctx.Err()
	}
	switch task.Spec.Does {
	case "panic":
		fmt.Println("crashing on", task.Name)
		panic("as " + task.Name + " asks")
	case "exit":
		fmt.Println("crashing on", task.Name)
		os.Exit(3)
	case "fill memory":
		fmt.Println("crashing on", task.Name)
		return syscall.Kill(os.Getpid(), syscall.SIGKILL) // That is all that the kernel would do.
	case "fail":
		return errors.New("as the Task asks")
	case "list":
		return r.List(ctx, &TaskList{}, client.InNamespace(task.Namespace))
	}
	return nil
}

// lock says so if another process is working on a Task. A lock ends with its process.
func lock(task metav1.Object) (unlock func(), _ error) {
	file, err := os.Create(filepath.Join(*locks, string(task.GetUID())))
	if err != nil {
		return nil, err
	}
	if syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		fmt.Println("two workers:", task.GetName())
	}
	return func() { _ = file.Close() }, nil
}
