package backfill

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/contest"
	"github.com/signet-k8s/signet/internal/kube/events"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/lease"
	"github.com/signet-k8s/signet/internal/lease/liveness"
	"github.com/signet-k8s/signet/internal/ring/ringcache"
	"github.com/signet-k8s/signet/internal/ring/ringstatus"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/internal/table"
)

const (
	allNamespaces = metav1.NamespaceAll
	// concurrency is the number of workers of each kind. The rate limit, not this, protects the API server.
	concurrency = 8
	// requestTimeout keeps a request that is never answered from taking a worker for good.
	requestTimeout = 30 * time.Second
	// admissionGrace is the time that API servers get to drop a webhook, and to store the objects
	// that it has already stamped.
	admissionGrace = 3 * time.Second
)

// Options configure the backfill.
type Options struct {
	// Rate is the most writes a second for each Ring. Zero is no limit.
	Rate float64
	// RelistInterval is the time between sweeps over all of a Ring's objects, before jitter.
	RelistInterval time.Duration
	// Namespace is the server's, where the members of Builtin rings keep their Leases.
	Namespace string
	// Configurations has the fights over webhook configurations, which the backfill reports with its own.
	Configurations *contest.Tracker
	// LeaseClock tells which Named shards are down.
	LeaseClock *lease.Clock
}

// cluster is what the pipelines of all Rings share.
type cluster struct {
	Options
	client     client.Client
	live       client.Reader
	objects    *objects.Client
	namespaces cache.Informer
}

// spec is what a pipeline is started with. When it changes, another pipeline takes over.
type spec struct {
	entry *ringcache.Entry
	// suspended is set while the Ring is not ready. Its rules may then be incomplete, so the pipeline
	// does no more than keep deletions going.
	suspended bool
}

// isCurrent reports whether an entry has the Ring's spec and, if it needs a table, the one made for that
// spec. By an older table, a move that has yet to begin would be reported as finished.
func isCurrent(entry *ringcache.Entry, ring *v1alpha1.Ring) bool {
	return entry.Describes(ring) && entry.HasTable(ring) && (entry.Shards == nil || ringstatus.Current(ring, v1alpha1.ConditionAssigned) != nil)
}

// shared is the state that all stages of one pipeline use.
type shared struct {
	cluster
	spec
	rules    stamp.Stamper
	started  time.Time
	progress *progress
	contests *contest.Tracker
}

// get returns nil if the object does not exist.
func (s *shared) get(ctx context.Context, id stamp.ID) (*stamp.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return s.objects.Get(ctx, id)
}

// unheld returns the partitions on which, by the Ring's table, no member can be working.
func (s *shared) unheld(ctx context.Context, reader client.Reader) (partitions v1alpha1.PartitionSet) {
	ring := &v1alpha1.Ring{}
	if !s.rules.Members.AnswersTables || reader.Get(ctx, client.ObjectKeyFromObject(s.rules.Ring), ring, client.UnsafeDisableDeepCopy) != nil {
		return partitions
	}
	current := table.Read(&ring.Status)
	if current.Epoch > 0 {
		partitions = s.rules.Keys.Valid
	}
	for _, row := range current.Rows {
		partitions = partitions.Difference(row.Partitions).Difference(row.MayBeReleasing(int(ring.Spec.Partitions)))
	}
	return partitions
}

// mayBeRunning reports whether a Named shard may be at work. A shard that is dropped from names usually is,
// and so is the controller that takes objects with no shard.
func (s *shared) mayBeRunning(ctx context.Context, shard string) bool {
	names := s.rules.Members.Names
	switch {
	case len(names) == 0:
		return s.rules.Shards.Live(shard)
	case s.rules.Ring.Spec.Members.Liveness == nil:
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// The cache can only be behind, which would make a live shard look down.
	return slices.ContainsFunc([]client.Reader{s.client, s.live}, func(reader client.Reader) bool {
		leases, err := liveness.Read(ctx, reader, s.LeaseClock, s.rules.Ring)
		return err != nil || !leases.Down(shard, names, time.Now())
	})
}

func (s *shared) warnOfTimeout(ctx context.Context, obj *stamp.Object, note string) {
	ctrl.LoggerFrom(ctx).Info(note, "object", obj.ID().String())
	s.sendEvent(ctx, events.Event{Regarding: events.Reference(obj.Resource.GroupVersionKind(), &obj.ObjectMeta), Warning: true, Reason: "MoveTimedOut", Note: note})
}

func (s *shared) sendEvent(ctx context.Context, event events.Event) {
	events.ForRing(s.client, s.rules.Ring.Name, "backfill", "leader").Send(ctx, event)
}

func (s *shared) hasLeavingResources() bool { return len(stamp.LeavingResources(s.rules.Ring)) > 0 }

// admissionEnded is when no more objects of the leaving resources can arrive with stamps.
func (s *shared) admissionEnded() time.Time { return s.started.Add(admissionGrace) }

func namespaceMetadata() *metav1.PartialObjectMetadata {
	namespace := &metav1.PartialObjectMetadata{}
	namespace.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Namespace"))
	return namespace
}
