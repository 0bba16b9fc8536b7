package main

import (
	"context"

	"k8s.io/apimachinery/pkg/util/wait"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	ctrl "sigs.k8s.io/controller-runtime"
)

// addHeartbeat renews the leader's Lease when leader election is off, because clients read that Lease to tell whether
// the Rings' status is current. Nothing in the server waits for the Lease.
func addHeartbeat(mgr ctrl.Manager, opts *options) error {
	leases, err := coordinationv1.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	// With a fixed identity, a restarted server does not have to wait for its old Lease to expire.
	lock := &resourcelock.LeaseLock{Client: leases, LockConfig: resourcelock.ResourceLockConfig{Identity: "unelected"}}
	lock.LeaseMeta.Namespace, lock.LeaseMeta.Name = opts.namespace, leaderLease
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Name: leaderLease, Lock: lock, ReleaseOnCancel: true,
		LeaseDuration: opts.leaseDuration, RenewDeadline: opts.renewDeadline(), RetryPeriod: opts.retryPeriod(),
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(context.Context) {}, OnStoppedLeading: func() {}},
	})
	if err != nil {
		return err
	}
	return mgr.Add(everyReplica(func(ctx context.Context) { wait.UntilWithContext(ctx, elector.Run, opts.retryPeriod()) }))
}
