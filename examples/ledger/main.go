// Command ledger is a sharded operator built on an actuator. It posts each Entry to the status of
// its namespace's Ledger. Run as many as you like. On the cluster of make up:
//
//	kubectl apply -f examples/ledger/crds -f examples/ledger/rbac.yaml -f examples/ledger/ring.yaml
//	go run ./examples/ledger &
//	kubectl apply -f examples/ledger/books.yaml
//	kubectl -n books wait ledger/ledger --for=jsonpath='{.status.balance}'=70 --timeout=5m
//
// A paused Ledger holds up the deletion of its Entries:
//
//	kubectl -n books label ledger ledger signet.dev/paused=true
//	kubectl -n books delete entry rent --wait=false            # the Entry and the balance stay
//	kubectl -n books label ledger ledger signet.dev/paused-    # the Entry goes; the balance is 120
package main

import (
	"flag"
	"fmt"
	"os"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/signet-k8s/signet/examples/ledger/api"
	"github.com/signet-k8s/signet/pkg/shard"
)

func main() {
	flag.Parse() // controller-runtime adds --kubeconfig.
	ctrl.SetLogger(klog.Background())
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run() error {
	scheme := runtime.NewScheme()
	if err := api.AddToScheme(scheme); err != nil {
		return err
	}
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(config, ctrl.Options{Scheme: scheme, Metrics: metricsserver.Options{BindAddress: "0"}})
	if err != nil {
		return err
	}
	member, err := shard.Join(mgr, shard.Options{Ring: "ledger"})
	if err != nil {
		return err
	}
	if err := setUp(member); err != nil {
		return err
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}
