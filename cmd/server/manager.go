package main

import (
	"context"
	"crypto/tls"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlconfig "sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/cmd/internal/version"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/kube/request"
	"github.com/signet-k8s/signet/internal/member/partitioncache"
	"github.com/signet-k8s/signet/internal/ring/ringcache"
	"github.com/signet-k8s/signet/internal/webhook/certs"
)

const leaderLease = "signet-leader"

func newManager(
	config *rest.Config, opts *options, certWatcher *certs.Watcher, unserved ringcache.Unserved, stop func(error),
) (ctrl.Manager, error) {
	// Client-side rate limiting is off: API Priority and Fairness applies, and the backfill limits its own rate.
	config.QPS, config.UserAgent = -1, objects.FieldManager+"/"+version.String()
	config.Wrap(unserved.Observe)
	config.Wrap(failWhileLoading)

	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, v1alpha1.AddToScheme)
	if err := builder.AddToScheme(scheme); err != nil {
		return nil, err
	}
	webhookServer, err := newWebhookServer(opts, certWatcher)
	if err != nil {
		return nil, err
	}
	// The election shares its connection with all else, and its requests come often enough to find that dead.
	election := rest.CopyConfig(config)
	election.Wrap(request.CloseOnTimeout)
	return ctrl.NewManager(config, ctrl.Options{
		Scheme: scheme,
		Cache: cache.Options{
			DefaultTransform: cache.TransformStripManagedFields(),
			// A Ring's Leases may be in any namespace. The nodes' Leases are left out, as they are many and busy.
			ByObject: map[client.Object]cache.ByObject{&coordinationv1.Lease{}: {
				Field: fields.OneTermNotEqualSelector("metadata.namespace", corev1.NamespaceNodeLease),
			}},
		},
		NewCache: partitioncache.Unsharded(ctrl.Log.WithName("cache"), stop),
		// The priority queue of controller-runtime v0.23 can deadlock when it stops with a backlog, and a leader would
		// then keep its Lease until the shutdown timed out.
		Controller:             ctrlconfig.Controller{UsePriorityQueue: new(false)},
		WebhookServer:          webhookServer,
		Metrics:                metricsOptions(opts, certWatcher),
		HealthProbeBindAddress: opts.probeAddress,
		PprofBindAddress:       opts.pprofAddress,

		LeaderElection:                opts.leaderElect,
		LeaderElectionConfig:          election,
		LeaderElectionID:              leaderLease,
		LeaderElectionNamespace:       opts.namespace,
		LeaderElectionReleaseOnCancel: true,
		LeaseDuration:                 &opts.leaseDuration,
		RenewDeadline:                 new(opts.renewDeadline()),
		RetryPeriod:                   new(opts.retryPeriod()),
	})
}

func metricsOptions(opts *options, certWatcher *certs.Watcher) metricsserver.Options {
	metrics := metricsserver.Options{
		BindAddress: opts.metricsAddress, SecureServing: opts.metricsSecure, CertDir: opts.metricsCertPath,
	}
	if opts.metricsSecure {
		metrics.FilterProvider = filters.WithAuthenticationAndAuthorization
	}
	if opts.metricsCertPath == "" {
		metrics.TLSOpts = append(metrics.TLSOpts, func(c *tls.Config) { c.GetCertificate = certWatcher.GetCertificate })
	}
	return metrics
}

// everyReplica is a runnable that does not wait for leadership.
type everyReplica func(context.Context)

var _ manager.LeaderElectionRunnable = everyReplica(nil)

func (everyReplica) NeedLeaderElection() bool { return false }

func (run everyReplica) Start(ctx context.Context) error {
	run(ctx)
	return nil
}
