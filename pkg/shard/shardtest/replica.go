package shardtest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/signet-k8s/signet/pkg/shard"
)

// replica is a manager with a member and the project's controllers.
type replica struct {
	*shard.Member
	*process
	// crashedLease is the path suffix of the member's Lease, once it has crashed.
	crashedLease atomic.Pointer[string]
}

// managerOptions let any number of managers run in one process, with the same controllers.
func managerOptions() manager.Options {
	return manager.Options{
		Metrics:                 metricsserver.Options{BindAddress: "0"},
		Controller:              config.Controller{SkipNameValidation: new(true)},
		GracefulShutdownTimeout: new(time.Duration(-1)), // process.stop has a limit of its own.
	}
}

// startReplica starts the replica of that index. It does not wait for the member to join.
func (r *Ring) startReplica(i int) error {
	next, restConfig, mgrOpts, opts := &replica{}, rest.CopyConfig(r.opts.Config), managerOptions(), r.opts.Member
	restConfig.Wrap(next.failAfterCrash)
	mgrOpts.Scheme, opts.Name = r.opts.Scheme, [...]string{"a", "b"}[i]
	mgr, err := manager.New(restConfig, mgrOpts)
	if err != nil {
		return err
	}
	next.Member, err = shard.Join(mgr, opts)
	if err != nil {
		return err
	}
	if err := r.opts.SetUp(next.Member); err != nil {
		return fmt.Errorf("setting up the controllers: %w", err)
	}
	next.process = startProcess("member "+opts.Name, mgr)
	r.replicas[i].Store(next)
	return nil
}

// failAfterCrash lets a crashed member reach only its own Lease, from which it learns that it was fenced.
func (r *replica) failAfterCrash(next http.RoundTripper) http.RoundTripper {
	return promhttp.RoundTripperFunc(func(request *http.Request) (*http.Response, error) {
		if lease := r.crashedLease.Load(); lease == nil || strings.HasSuffix(request.URL.Path, *lease) {
			return next.RoundTrip(request)
		}
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, errors.New("the member has crashed")
	})
}

// crash fences the member's Lease and then stops it. A stopping member writes to its Lease at once, finds
// that it is lost, and so cancels its work with no grace period.
func (r *replica) crash(ctx context.Context, s *server) error {
	if name := r.LeaseName(); name != "" {
		r.crashedLease.Store(new("/leases/" + name))
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: s.ring.Spec.Members.Namespace, Name: name}}
		if err := s.client.Patch(ctx, lease,
			client.RawPatch(types.MergePatchType, []byte(`{"spec":{"holderIdentity":null}}`))); err != nil {
			return fmt.Errorf("fencing %s: %w", r.name, err)
		}
	}
	return r.stop(ctx)
}
