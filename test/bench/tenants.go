//go:build bench

package main

import (
	"context"
	"math/rand/v2"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/signet-k8s/signet/pkg/shard"
)

const (
	tenants = 1000
	// Each tenant is reconciled once in each period. The busiest takes topCost, and the one of rank k a kth of that.
	tenantPeriod, topCost = time.Second, 600 * time.Millisecond
	tenantLease           = 6 * time.Second
	// shiftSignal gives the tenants other ranks. noiseSignal makes each reconcile take from half its cost to one and a
	// half times.
	shiftSignal, noiseSignal = syscall.SIGUSR1, syscall.SIGUSR2
)

// tenantCost returns the time that one reconcile of a tenant takes.
func tenantCost(tenant int, shifted bool) time.Duration {
	if shifted {
		tenant = (tenant + tenants/2) % tenants
	}
	return topCost / time.Duration(tenant+1)
}

// runTenantWorker runs a sharded controller whose work follows Zipf's law. It knows nothing of placement.
func runTenantWorker(ctx context.Context, kubeconfig string, startsShifted bool) error {
	var shifted, noisy atomic.Bool
	shifted.Store(startsShifted)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, shiftSignal, noiseSignal)
	go func() {
		for received := range signals {
			map[os.Signal]*atomic.Bool{shiftSignal: &shifted, noiseSignal: &noisy}[received].Store(true)
		}
	}()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(config, ctrl.Options{Metrics: metricsserver.Options{BindAddress: "0"}})
	if err != nil {
		return err
	}
	member, err := shard.Join(mgr, shard.Options{Ring: ringName, LeaseDuration: tenantLease})
	if err != nil {
		return err
	}
	var overslept [tenants]time.Duration
	err = ctrl.NewControllerManagedBy(member).For(&corev1.ConfigMap{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: 8}).
		Complete(shard.Guard(member, &corev1.ConfigMap{},
			reconcile.Func(func(_ context.Context, req ctrl.Request) (ctrl.Result, error) {
				tenant, err := strconv.Atoi(strings.TrimPrefix(req.Name, "object-"))
				cost := tenantCost(tenant, shifted.Load())
				if noisy.Load() {
					cost = cost/2 + rand.N(cost)
				}
				// A sleep lasts longer than asked. Taking that off the tenant's next one keeps its average at its cost.
				began := time.Now()
				time.Sleep(cost - overslept[tenant])
				took := time.Since(began)
				overslept[tenant] += took - cost
				return ctrl.Result{RequeueAfter: max(tenantPeriod-took, time.Millisecond)}, err
			})))
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}
