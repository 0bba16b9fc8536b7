// Command mirror is a sharded controller. For each ConfigMap it keeps a Secret with the same name
// and data. Run as many as you like. On the cluster of make up:
//
//	kubectl apply -f examples/mirror/rbac.yaml -f examples/mirror/ring.yaml
//	go run ./examples/mirror &
//	kubectl label namespace default example.com/mirror=true
//	kubectl create configmap colours --from-literal=sky=blue
//	kubectl wait --for=create secret/colours --timeout=5m
//	kubectl signet status mirror
package main

import (
	"errors"
	"flag"
	"log/slog"
	"os"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/signet-k8s/signet/pkg/shard"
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
	// Secrets are read uncached. Their updates trigger no reconcile, so nothing would correct a stale read.
	membership := shard.Options{
		Client: client.Options{Cache: &client.CacheOptions{DisableFor: []client.Object{&corev1.Secret{}}}},
	}
	// controller-runtime adds --kubeconfig.
	flag.StringVar(&membership.Ring, "ring", "mirror", "The Ring to join.")
	flag.DurationVar(&membership.LeaseDuration, "lease-duration", 15*time.Second,
		"How long a crashed replica's objects go unserved.")
	metricsAddress := flag.String("metrics-bind-address", "0", "Where /metrics is served; 0 is off.")
	probeAddress := flag.String("health-probe-bind-address", "0", "Where /healthz and /readyz are served; 0 is off.")
	flag.Parse()

	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(config, ctrl.Options{
		Metrics:                metricsserver.Options{BindAddress: *metricsAddress},
		HealthProbeBindAddress: *probeAddress,
	})
	if err != nil {
		return err
	}
	member, err := shard.Join(mgr, membership)
	if err != nil {
		return err
	}
	if err := errors.Join(setUp(member), mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("member", member.ReadyzCheck)); err != nil {
		return err
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}
