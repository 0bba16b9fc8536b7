//go:build bench

package main

import (
	"context"
	"flag"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// runPlain runs a controller of ConfigMaps that owns Secrets, knows nothing of Signet, and keeps a journal.
func runPlain(ctx context.Context, args []string) error {
	writeJournal(journalEntry{StartedBy: os.Getppid()})
	defer writeJournal(journalEntry{Exiting: true})
	flags := flag.NewFlagSet("plain", flag.ContinueOnError)
	metrics, contentType := flags.String("metrics", "0", ""), flags.String("content-type", "", "")
	work := flags.Duration("work", 0, "How long a reconcile takes.")
	if err := flags.Parse(args); err != nil {
		return err
	}
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	config.ContentType = *contentType
	mgr, err := ctrl.NewManager(config, ctrl.Options{Metrics: metricsserver.Options{BindAddress: *metrics}})
	if err != nil {
		return err
	}
	err = ctrl.NewControllerManagedBy(mgr).For(&corev1.ConfigMap{}).Owns(&corev1.Secret{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: 5}).
		Complete(reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
			began := time.Now()
			root, err := journalReconcile(ctx, mgr.GetCache(), req.NamespacedName)
			if err != nil {
				return ctrl.Result{}, client.IgnoreNotFound(err)
			}
			select {
			case <-ctx.Done():
			case <-time.After(*work):
				writeJournal(journalEntry{Finished: &reconcileSpan{root, began, time.Now()}})
			}
			return ctrl.Result{}, ctx.Err()
		}))
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}
