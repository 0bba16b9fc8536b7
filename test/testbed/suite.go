package testbed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/go-logr/logr"
	ctrl "sigs.k8s.io/controller-runtime"
)

// Main is the body of a TestMain. It starts a cluster, calls setUp, runs the tests and stops the cluster.
func Main(m *testing.M, opts Options, setUp func(context.Context, *Cluster) error) {
	ctrl.SetLogger(logr.Discard())
	ctx, code := context.Background(), 1
	cluster, err := Start(ctx, opts)
	if err == nil {
		err = setUp(ctx, cluster)
		if err == nil {
			code = m.Run()
		}
		err = errors.Join(err, cluster.Stop())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}
