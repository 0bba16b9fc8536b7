package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/cmd/internal/version"
	"github.com/signet-k8s/signet/internal/kube/contest"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/kube/request"
	"github.com/signet-k8s/signet/internal/lease"
	"github.com/signet-k8s/signet/internal/metrics"
	"github.com/signet-k8s/signet/internal/reconcile/backfill"
	"github.com/signet-k8s/signet/internal/reconcile/builtin"
	"github.com/signet-k8s/signet/internal/reconcile/coordinator"
	"github.com/signet-k8s/signet/internal/reconcile/quarantine"
	"github.com/signet-k8s/signet/internal/reconcile/ring"
	"github.com/signet-k8s/signet/internal/ring/ringcache"
	"github.com/signet-k8s/signet/internal/webhook"
	"github.com/signet-k8s/signet/internal/webhook/certs"
)

func run(ctx context.Context, opts *options) error {
	certWatcher, err := certs.NewWatcher(opts.webhookCertPath, ctrl.Log.WithName("certs"))
	if err != nil {
		return fmt.Errorf("--webhook-cert-path: %w", err)
	}
	config, err := loadConfig(opts.kubeconfig)
	if err != nil {
		return err
	}
	if err := awaitAPIServer(ctx, config, opts.probeAddress); err != nil || ctx.Err() != nil {
		return err
	}
	unserved := ringcache.NewUnserved()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	mgr, err := newManager(config, opts, certWatcher, unserved, stop)
	if err != nil {
		return err
	}
	if err := setUp(ctx, mgr, certWatcher, unserved, opts); err != nil {
		return err
	}
	if !opts.leaderElect {
		if err := addHeartbeat(mgr, opts); err != nil {
			return err
		}
	}
	metrics.BuildInfo.WithLabelValues(version.String()).Set(1)
	ctrl.Log.Info("Starting", "version", version.String(), "namespace", opts.namespace)
	err = mgr.Start(ctx)
	if rewound, ok := errors.AsType[request.RewoundError](context.Cause(ctx)); ok {
		return rewound
	}
	return err
}

func setUp(
	ctx context.Context, mgr ctrl.Manager, certWatcher *certs.Watcher, unserved ringcache.Unserved, opts *options,
) error {
	// The webhook server starts before the caches, and must find its informers already there.
	if _, err := mgr.GetCache().GetInformer(ctx, &v1alpha1.Ring{}); meta.IsNoMatchError(err) {
		return errors.New("the Ring CRD is not installed: apply config/crd")
	} else if err != nil {
		return err
	}
	if _, err := mgr.GetCache().GetInformer(ctx, &admissionregistrationv1.MutatingWebhookConfiguration{}); err != nil {
		return err
	}
	self := &authenticationv1.SelfSubjectReview{}
	if err := mgr.GetClient().Create(ctx, self); err != nil {
		return fmt.Errorf("asking for the server's own user name: %w", err)
	}
	objectClient, err := objects.NewClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	discoveryConfig := rest.CopyConfig(mgr.GetConfig())
	discoveryConfig.Timeout = 10 * time.Second
	discoveryClient, err := discovery.NewDiscoveryClientForConfig(discoveryConfig)
	if err != nil {
		return err
	}
	rings, err := ringcache.Setup(mgr, discoveryClient, opts.namespace, unserved)
	if err != nil {
		return err
	}
	leaseClock, err := lease.NewClock(ctx, mgr.GetCache())
	if err != nil {
		return err
	}

	server := mgr.GetWebhookServer()
	stamper := &webhook.Handler{
		Rings: rings, Get: objectClient.Get, Stamp: objectClient.Stamp, Reviews: mgr.GetClient(),
		Log: ctrl.Log.WithName("webhook"),
	}
	handler := webhook.WithDeadlines(stamper)
	server.Register(webhook.StampPrefix, handler)
	server.Register(webhook.GuardPrefix, handler)
	server.Register(webhook.ValidatePath,
		webhook.WithDeadlines(stamper.WithinBudget(admission.WithValidator(mgr.GetScheme(), &webhook.RingValidator{
			Rings: mgr.GetCache(), Discovery: discoveryClient, ServerNamespace: opts.namespace,
		}))))
	// Unknown paths need the deadlines too, because net/http reads the body of a request that it refuses.
	server.Register("/", webhook.WithDeadlines(http.NotFoundHandler()))
	endpoint := webhook.Endpoint{
		URL: opts.webhookURL, ServiceNamespace: opts.namespace, ServiceName: opts.webhookService,
		User: self.Status.UserInfo.Username,
	}
	configurations := contest.NewTracker(contest.ConfigurationBackoff)
	quarantined := quarantine.NewIndex()
	rate, _ := opts.fixedRate() // It has been validated.

	return errors.Join(
		mgr.Add(everyReplica(func(ctx context.Context) { certWatcher.Run(ctx, mgr.GetClient()) })),
		metrics.ExportConditions(mgr.GetCache()),
		coordinator.Setup(mgr, rings, objectClient, leaseClock, opts.namespace),
		ring.Setup(mgr, rings, objectClient, certWatcher, endpoint, configurations),
		backfill.Setup(ctx, mgr, rings, objectClient, backfill.Options{
			Rate: rate, AdaptRate: opts.backfillRate == adaptiveRate,
			RelistInterval: opts.relistInterval, Namespace: opts.namespace,
			Configurations: configurations, LeaseClock: leaseClock, Quarantined: quarantined,
		}),
		quarantine.Setup(mgr, rings, objectClient, quarantined),
		builtin.Setup(mgr, rings, discoveryClient, builtin.Options{
			Namespace: opts.namespace, LeaseDuration: opts.leaseDuration,
		}),

		// Readiness never depends on leadership: every replica answers admission requests.
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("webhook", server.StartedChecker()),
		mgr.AddReadyzCheck("certificate", certWatcher.Check),
		mgr.AddReadyzCheck("rings", func(request *http.Request) error { return rings.Check(request.Context()) }),
	)
}
