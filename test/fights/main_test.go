// Package fights_test tests that Signet gives way to other writers, Kubernetes' own controllers and the
// API server's defaults among them.
package fights_test

import (
	"context"
	"testing"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

var (
	cluster *testbed.Cluster
	server  *testbed.Server
)

func TestMain(m *testing.M) {
	testbed.Main(m, testbed.Options{Workloads: true}, func(ctx context.Context, c *testbed.Cluster) (err error) {
		cluster = c
		server, err = c.StartServer(ctx)
		return err
	})
}

// scope is a test bed's scope with the name of its Ring's partition label.
type scope struct {
	*testbed.Scope
	t         *testing.T
	partition string
}

func newScope(t *testing.T) scope {
	s := cluster.NewScope(t)
	return scope{s, t, v1alpha1.PartitionLabel(s.Name)}
}

func parallelScope(t *testing.T) scope {
	t.Parallel()
	return newScope(t)
}
