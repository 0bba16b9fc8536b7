// Package launcher is a member of a Ring on behalf of a controller that knows nothing of Signet. It runs that
// controller as its child, and shows it only the partitions that it holds.
package launcher

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/request"
	"github.com/signet-k8s/signet/internal/launcher/process"
	"github.com/signet-k8s/signet/internal/launcher/proxy"
	"github.com/signet-k8s/signet/internal/member"
	"github.com/signet-k8s/signet/internal/member/inflight"
)

// maxDrains keeps the memory for a resource's drains near 1 MiB. More at once cost a restart for each half of that
// number.
const maxDrains = 4000

// Options configure a Launcher.
type Options struct {
	// Member needs Ring, Config and Log. The launcher sets its clients and its functions.
	Member member.Options
	// Command must have passed its Check.
	Command Command
	// MetricsURL is where the child serves its metrics. Without it the launcher reports no load, and does not wait for
	// idleness.
	MetricsURL string
	// Forgets takes lost objects from the running child, in place of a restart. It needs MetricsURL, and a Command that
	// takes no selector.
	Forgets bool
	// Namespace is the default one in the child's kubeconfig.
	Namespace string
	// ServiceAccountDir, if set, gets the files by which an in-cluster configuration reaches the proxy.
	ServiceAccountDir string
	// ElectionLease is as in proxy.Options.
	ElectionLease string
	// Timing's IdleTimeout counts only with OwnIdleTimeout. The default is the Ring's members.moveTimeout.
	Timing
	OwnIdleTimeout bool
}

// timing returns the waits under a Ring, which may be nil.
func (o Options) timing(ring *v1alpha1.Ring) Timing {
	t := o.Timing
	switch {
	case o.MetricsURL == "":
		t.IdleTimeout = 0
	case !o.OwnIdleTimeout && ring != nil:
		t.IdleTimeout = ring.Spec.Members.MoveTimeoutOrDefault()
	}
	// The labels of a deleted Ring come off after its moveTimeout, and the child must have ended by then.
	if ring != nil && ring.DeletionTimestamp != nil {
		limit := ring.Spec.Members.MoveTimeoutOrDefault()
		t.IdleTimeout, t.StopTimeout = min(t.IdleTimeout, limit*3/4), min(t.StopTimeout, limit/8)
		t.Pace = 0
	}
	return t
}

// Launcher is a member and its child.
type Launcher struct {
	opts   Options
	member *member.Member
	proxy  *proxy.Proxy
	// starts and failures count the children.
	starts, failures atomic.Int64
	activity         childActivity

	// mu guards what the member's goroutines and the probes read. It is not held while the child starts.
	mu        sync.Mutex
	situation situation
	crashes   crashes
	obstacle  obstacle
	// unread is the running child's Session.Failures.
	unread []request.Failure
	// load is the report for the Lease, or empty.
	load string
	// writtenOutside is the latest child's Session.StatusWrittenOutside.
	writtenOutside []string
}

// New returns a Launcher that has not started.
func New(opts Options) (_ *Launcher, err error) {
	l, m := &Launcher{opts: opts}, opts.Member
	m.HTTPClient, err = rest.HTTPClientFor(m.Config)
	if err != nil {
		return nil, err
	}
	m.Mapper, err = apiutil.NewDynamicRESTMapper(m.Config, &http.Client{
		Transport: m.HTTPClient.Transport, Timeout: request.Timeout,
	})
	if err != nil {
		return nil, err
	}
	m.Namespaces = func(*meta.RESTMapping) []string { return []string{metav1.NamespaceAll} }
	m.Load, m.MayRelease, m.MaxDrains = l.reportLoad, l.mayRelease, maxDrains
	m.LeaseAnnotations = l.leaseAnnotations
	if opts.MetricsURL != "" {
		m.Activity = l.activity.encode
	}
	l.member, err = member.New(m)
	if err != nil {
		return nil, err
	}
	l.situation.filtered, l.situation.forgets = !opts.Command.TakesSelector(), opts.Forgets
	l.proxy, err = proxy.New(proxy.Options{
		Config: m.Config, Mapper: m.Mapper, Fence: l.member.Tracker.Fence,
		Filters: !opts.Command.hasSelectorArgument(), Forgets: opts.Forgets, ElectionLease: opts.ElectionLease,
	})
	return l, err
}

// Run takes part in the Ring until SIGTERM or SIGINT comes, or the child exits with 0 by itself. It then stops the
// child, leaves the Ring, and returns the child's exit code, or 0 if none was running.
func (l *Launcher) Run(ctx context.Context) (exitCode int, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	runner, err := process.NewRunner(ctx)
	if err != nil {
		return 0, err
	}
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, append([]os.Signal{os.Interrupt, syscall.SIGTERM}, process.Forwarded...)...)
	defer signal.Stop(signals)

	starting, started := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer started()
	ring, stopMember, err := l.member.Start(starting)
	if err != nil {
		if starting.Err() != nil {
			return 0, nil
		}
		return 0, err
	}
	defer stopMember()
	if !l.situation.filtered && slices.ContainsFunc(ring.Spec.Resources, func(r v1alpha1.Resource) bool {
		return r.WhenUnowned == v1alpha1.UnownedShare
	}) {
		l.opts.Member.Log.Info(
			"The selector leaves out the objects of whenUnowned: Share, so the child must read them without it",
		)
	}
	l.member.AddFailureSource(ctx, l)

	joining, stopJoining := context.WithCancel(ctx)
	defer stopJoining()
	childGone, left := make(chan struct{}), make(chan error, 1)
	go func() {
		left <- l.member.HoldLease(joining, childGone)
		stopJoining()
	}()
	context.AfterFunc(joining, l.member.Tracker.ShutDown)

	s := &supervisor{Launcher: l, log: l.opts.Member.Log, runner: runner, leave: stopJoining}
	exitCode = s.run(ctx, signals)
	close(childGone)
	if err := <-left; !errors.Is(err, context.Canceled) {
		return exitCode, err
	}
	return exitCode, nil
}

// Ready returns why the launcher could not serve a share. It does not wait for one. After a failure of the child it
// fails until one has worked, even if the partitions have gone elsewhere, so that a rollout goes no further.
func (l *Launcher) Ready() error {
	l.mu.Lock()
	crashes := l.crashes
	l.mu.Unlock()
	if crashes.failing {
		return fmt.Errorf("the child has failed: %s", crashes.cause)
	}
	// The version that a child waits for leaves only once this Pod is ready.
	if strings.HasPrefix(l.member.Tracker.Snapshot().Problem.Sentence, standsByPrefix) {
		return nil
	}
	return l.member.Fault()
}

// Failures makes the child's failures the member's problem.
func (l *Launcher) Failures() []request.Failure {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	return slices.Concat(l.crashes.failures(now), l.obstacle.failures(now), l.activity.failures(now), l.unread)
}

// Recheck does nothing, because only a start of the child could show that it works.
func (*Launcher) Recheck(context.Context) {}

func (l *Launcher) reportLoad(state inflight.Snapshot) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	// The report is a sum, which says nothing about another share.
	if child := l.situation.child; child == nil || child.share != state.Granted {
		return ""
	}
	return l.load
}

func (l *Launcher) leaseAnnotations() map[string]string {
	l.mu.Lock()
	defer l.mu.Unlock()
	var serving v1alpha1.PartitionSet
	if child := l.situation.child; child != nil && child.signalled.IsZero() {
		serving = child.share
	}
	return map[string]string{
		v1alpha1.AnnotationLauncher: "true", v1alpha1.AnnotationServing: serving.String(),
		v1alpha1.AnnotationWritesStatusOf: strings.Join(l.writtenOutside, ","),
	}
}

func (l *Launcher) mayRelease(partition int, seen time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.situation.mayRelease(partition, seen)
}

func (l *Launcher) locked(do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	do()
}
