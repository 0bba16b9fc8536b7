// Package equivalence_test does the same ordinary things in a namespace with no Ring and in
// namespaces under one, beside Kubernetes' own workload controllers. The outcomes must be the same,
// apart from the stamps and the deletions that the Ring asks for, and the writes must die down.
//
// The tests that need helm have the build tag "install": run make test-install.
package equivalence_test

import (
	"context"
	"fmt"
	"os"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/signet-k8s/signet/test/testbed"
)

var (
	cluster *testbed.Cluster
	server  *testbed.Server
	// cached makes polling cheap. Its objects are shared, and must not be changed.
	cached cache.Cache
	audit  *auditLog
	// userKubeconfig is not kube-controller-manager's, so a Deployment and its ReplicaSets have
	// different creators.
	userKubeconfig string
)

func TestMain(m *testing.M) {
	log, err := os.CreateTemp("", "signet-audit-")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	audit = newAuditLog(log)
	opts := testbed.Options{Workloads: true, APIServerFlags: map[string]string{
		"audit-policy-file": testbed.Path("test/equivalence/testdata/audit-policy.yaml"),
		"audit-log-path":    log.Name(),
	}}
	testbed.Main(m, opts, func(ctx context.Context, c *testbed.Cluster) error {
		cluster = c
		// The API server has the log open by now, and nothing runs after Main that could remove it.
		if err := os.Remove(log.Name()); err != nil {
			return err
		}
		return setUp(ctx)
	})
}

func setUp(ctx context.Context) error {
	user, err := cluster.User("alice", "system:masters")
	if err != nil {
		return err
	}
	userKubeconfig, err = cluster.WriteKubeconfig(user)
	if err != nil {
		return err
	}
	cached, err = cache.New(cluster.Config, cache.Options{DefaultUnsafeDisableDeepCopy: new(true)})
	if err != nil {
		return err
	}
	for _, kind := range kinds {
		if _, err := cached.GetInformerForKind(ctx, kind); err != nil {
			return err
		}
	}
	go func() { _ = cached.Start(ctx) }() // It fails only if it is started twice.
	cached.WaitForCacheSync(ctx)
	go runKubelet(ctx)
	server, err = cluster.StartServer(ctx)
	if err != nil {
		return err
	}
	return startRings(ctx)
}
