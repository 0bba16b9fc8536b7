// The manager runs the Website controller.
package main

import (
	"flag"
	"os"

	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"

	webv1 "example.com/websites/api/v1"
	"example.com/websites/internal/controller"
	"github.com/signet-k8s/signet/pkg/shard"
)

func main() {
	options := ctrl.Options{Scheme: runtime.NewScheme(), LeaderElectionID: "websites.web.example.com"}
	utilruntime.Must(clientgoscheme.AddToScheme(options.Scheme))
	utilruntime.Must(webv1.AddToScheme(options.Scheme))

	flag.StringVar(&options.Metrics.BindAddress, "metrics-bind-address", "0", "Where to serve metrics, or 0 for nowhere.")
	flag.StringVar(&options.HealthProbeBindAddress, "health-probe-bind-address", ":8081",
		"Where to serve /healthz and /readyz.")
	flag.BoolVar(&options.LeaderElection, "leader-elect", false, "Run the manager's controllers on one replica only.")
	logging := zap.Options{Development: true}
	logging.BindFlags(flag.CommandLine)
	flag.Parse()
	ctrl.SetLogger(zap.New(zap.UseFlagOptions(&logging)))

	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), options)
	if err != nil {
		exit(err, "Cannot make the manager")
	}

	member, err := shard.Join(mgr, shard.Options{Ring: "websites", WithoutRing: shard.Elect})
	utilruntime.Must(err)
	if err := (&controller.WebsiteReconciler{
		Client: member.GetClient(),
		Scheme: mgr.GetScheme(),
	}).SetupWithManager(member); err != nil {
		exit(err, "Cannot set up the Website controller")
	}

	if err := mgr.AddHealthzCheck("healthz", healthz.Ping); err != nil {
		exit(err, "Cannot add the health check")
	}
	if err := mgr.AddReadyzCheck("readyz", member.ReadyzCheck); err != nil {
		exit(err, "Cannot add the readiness check")
	}
	if err := mgr.Start(ctrl.SetupSignalHandler()); err != nil {
		exit(err, "The manager failed")
	}
}

func exit(err error, message string) {
	ctrl.Log.Error(err, message)
	os.Exit(1)
}
