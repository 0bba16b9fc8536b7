// Package member takes part in a Ring: it holds a Lease, follows the table, answers drains and
// reports problems. It needs no manager and no object cache.
//
// A program calls [Member.Start], and [Member.HoldLease] once it can serve. It activates the partitions
// that Member.Tracker shows as pending, and begins and ends all of its work there. A drain waits only for
// work that was begun under its object's key, not for other work in the same partition.
package member

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/request"
	"github.com/signet-k8s/signet/internal/kube/storage"
	"github.com/signet-k8s/signet/internal/member/inflight"
)

// Options configure a Member. Ring, Config, Mapper, HTTPClient and Namespaces are required. The fields
// that shard.Options or Builtin also has are documented there.
type Options struct {
	Ring, Name, BuiltinNamespace string
	LeaseDuration, GracePeriod   time.Duration
	LeaseAnnotations             func() map[string]string
	// Activity, if set, returns an encoded activity.Report at each renewal. It must not block.
	Activity       func() string
	Revision, Pool string
	Weight         int
	// Load, if set, returns the report of the member's load, or nothing. It is called at each renewal and must not block.
	Load                  func(inflight.Snapshot) string
	DisableTerminationLog bool
	// NamesWork is set by a program that calls [Member.RecordWork].
	NamesWork bool

	// MayRelease, if set, decides when a drain is answered, for a program that cannot tell the Tracker which objects it
	// works on. The object has had the drain label without a break since before seen. It is asked again within seconds.
	MayRelease func(partition int, seen time.Time) bool
	// MaxDrains, if set, limits how many requested drains of a resource are kept in memory. The rest are listed later.
	MaxDrains int

	// ElectionNamespace, if set, is where the members elect one to work on everything while there is no Ring.
	ElectionNamespace string
	// MayStand, if set, keeps the member from standing for election until it is closed.
	MayStand <-chan struct{}
	// CheckRing, if set, returns why the elected member must not hand over to a Ring.
	CheckRing func(*v1alpha1.Ring) error

	Log        logr.Logger
	Config     *rest.Config
	Mapper     meta.RESTMapper
	HTTPClient *http.Client
	// WriteClient is the client that Member.FencedClient wraps. The default is HTTPClient.
	WriteClient *http.Client
	// Namespaces returns the namespaces in which the member serves a resource, or one empty name for all.
	Namespaces func(*meta.RESTMapping) []string
}

// Member is one process's membership of a Ring.
type Member struct {
	// Tracker says which partitions the member holds, and tracks the work on them.
	Tracker *inflight.Tracker
	// FencedClient refuses writes while the member has no valid Lease.
	FencedClient *http.Client
	// LeasesLost counts the Leases that ran out or were taken away.
	LeasesLost atomic.Int64

	opts Options
	// identity has the annotations that are the same on each of the member's Leases.
	identity map[string]string
	// client is uncached and unfenced. It is for Rings, Leases and access reviews.
	client client.WithWatch
	// objects is fenced. It is for the objects of the Ring's resources.
	objects     metadata.Interface
	versions    *storage.Versions
	ringWatcher *request.Watcher
	election    election
	readiness   readiness
	logged      atomic.Pointer[loggedLease]
	// timeline ends when etcd is found to have been restored.
	timeline    context.Context
	endTimeline context.CancelCauseFunc
	// sources has each FailureSource as a key.
	sources sync.Map
	// leaseFailed is when a write of the Lease last failed, and leaseWritten is when the last renewal that succeeded was
	// sent.
	leaseFailed, leaseWritten atomic.Pointer[time.Time]
}

// New returns a Member that has not started. opts.Ring must be a valid name.
func New(opts Options) (*Member, error) {
	if err := opts.complete(); err != nil {
		return nil, err
	}
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(v1alpha1.AddToScheme, coordinationv1.AddToScheme, authorizationv1.AddToScheme)
	err := builder.AddToScheme(scheme)
	if err != nil {
		return nil, err
	}
	// Discovery would be asked again at each read of a Ring whose CRD is not installed.
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(v1alpha1.GroupVersion.WithKind("Ring"), meta.RESTScopeRoot)
	mapper.Add(coordinationv1.SchemeGroupVersion.WithKind("Lease"), meta.RESTScopeNamespace)
	mapper.Add(authorizationv1.SchemeGroupVersion.WithKind("SelfSubjectAccessReview"), meta.RESTScopeRoot)
	m := &Member{opts: opts, identity: opts.identity(), Tracker: inflight.NewTracker(opts.GracePeriod)}
	m.timeline, m.endTimeline = context.WithCancelCause(context.Background())
	m.ringWatcher = request.NewWatcher(m.ringFeed())
	// A renewal must not queue behind the reconcilers' requests.
	unlimited := rest.CopyConfig(opts.Config)
	unlimited.QPS, unlimited.RateLimiter = -1, nil
	m.client, err = client.NewWithWatch(unlimited, client.Options{
		Scheme: scheme, Mapper: mapper, HTTPClient: opts.HTTPClient,
	})
	if err != nil {
		return nil, err
	}
	m.versions, err = storage.NewVersions(unlimited, opts.HTTPClient)
	if err != nil {
		return nil, err
	}
	m.FencedClient = request.WrapClient(cmp.Or(opts.WriteClient, opts.HTTPClient), m.Tracker.Fence)
	m.objects, err = metadata.NewForConfigAndClient(opts.Config, m.FencedClient)
	return m, err
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

func (o *Options) complete() error {
	o.LeaseDuration = cmp.Or(o.LeaseDuration, 15*time.Second)
	if d := o.LeaseDuration; d < time.Second || d > v1alpha1.MaxLeaseDurationSeconds*time.Second || d%time.Second != 0 {
		return fmt.Errorf("the lease duration must be a whole number of seconds from 1 to %d, not %s",
			v1alpha1.MaxLeaseDurationSeconds, d)
	}
	o.GracePeriod = cmp.Or(o.GracePeriod, 10*time.Second)
	if o.GracePeriod < 0 {
		return fmt.Errorf("the grace period must not be negative, but is %s", o.GracePeriod)
	}
	o.Pool = cmp.Or(o.Pool, os.Getenv("SIGNET_POOL"))
	if o.Pool != "" && len(validation.IsDNS1123Label(o.Pool)) > 0 {
		return fmt.Errorf("the pool, from the options or SIGNET_POOL, must be a DNS label such as canary, not %q", o.Pool)
	}
	if text := os.Getenv("SIGNET_WEIGHT"); o.Weight == 0 && text != "" {
		o.Weight, _ = strconv.Atoi(text)
		if o.Weight < 1 {
			return fmt.Errorf("SIGNET_WEIGHT must be a whole number from 1 to %d, not %q", v1alpha1.MaxWeight, text)
		}
	}
	if o.Weight < 0 || o.Weight > v1alpha1.MaxWeight {
		return fmt.Errorf("the weight, from the options or SIGNET_WEIGHT, must be from 1 to %d, not %d",
			v1alpha1.MaxWeight, o.Weight)
	}
	if o.Name == "" {
		o.Name, _ = os.Hostname() // The name only helps people to recognise the Lease, so any will do.
	}
	name := notInName.ReplaceAllString(strings.ToLower(o.Name), "-")
	o.Name = cmp.Or(strings.Trim(name[:min(len(name), validation.DNS1123LabelMaxLength)], "-"), "member")
	return nil
}
