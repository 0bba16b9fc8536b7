//go:build bench

package main

import (
	"context"
	"flag"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/signet-k8s/signet/pkg/shard"
)

const (
	reconcileTime = 100 * time.Millisecond
	// These signals make a worker's reconciles take reconcileTime, or no time.
	slowSignal, fastSignal = syscall.SIGUSR1, syscall.SIGUSR2
	// editKey is the entry of a ConfigMap or Secret that has the number of its last edit.
	editKey = "edit"
)

// runWorker runs a sharded controller of ConfigMaps that owns Secrets, and keeps a journal.
func runWorker(ctx context.Context, args []string) error {
	opts := shard.Options{Ring: ringName, LeaseDuration: leaseDuration}
	flags := flag.NewFlagSet("worker", flag.ContinueOnError)
	kubeconfig := flags.String("kubeconfig", "", "")
	priorityQueue := flags.Bool("priority-queue", true, "")
	startsSlow := flags.Bool("slow", false, "")
	flags.BoolVar(&opts.DisableTerminationLog, "no-termination-line", false, "")
	if err := flags.Parse(args); err != nil {
		return err
	}
	slow := followSpeed(*startsSlow)
	config, err := clientcmd.BuildConfigFromFlags("", *kubeconfig)
	if err != nil {
		return err
	}
	config.QPS, config.DisableCompression = -1, true // On loopback, compression only costs.
	mgr, err := ctrl.NewManager(config, ctrl.Options{Metrics: metricsserver.Options{BindAddress: "0"}})
	if err != nil {
		return err
	}
	member, err := shard.Join(mgr, opts)
	if err != nil {
		return err
	}
	err = ctrl.NewControllerManagedBy(member).For(&corev1.ConfigMap{}).Owns(&corev1.Secret{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: 5, UsePriorityQueue: priorityQueue}).
		Complete(shard.Guard(member, &corev1.ConfigMap{},
			reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
				_, err := journalReconcile(ctx, member.GetCache(), req.NamespacedName)
				if slow.Load() {
					time.Sleep(reconcileTime)
				}
				return ctrl.Result{}, client.IgnoreNotFound(err)
			})))
	if err != nil {
		return err
	}
	go journalHoldings(member)
	return mgr.Start(ctx)
}

func followSpeed(startsSlow bool) *atomic.Bool {
	slow, signals := &atomic.Bool{}, make(chan os.Signal, 2)
	slow.Store(startsSlow)
	signal.Notify(signals, slowSignal, fastSignal)
	go func() {
		for received := range signals {
			slow.Store(received == slowSignal)
		}
	}()
	return slow
}

func journalHoldings(member *shard.Member) {
	var last leaseHolding
	for range time.Tick(5 * time.Millisecond) {
		if now := (leaseHolding{member.LeaseName(), member.Partitions().String()}); now != last {
			writeJournal(journalEntry{Holding: &now})
			last = now
		}
	}
}
