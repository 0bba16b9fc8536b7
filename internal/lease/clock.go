package lease

import (
	"cmp"
	"context"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
)

// Sighting is a Lease's history by the local clock, so that skew does not matter.
type Sighting struct {
	// First is when the Lease was first seen, and Changed is when its present resourceVersion was. Its holder has
	// certainly stopped a Duration after Changed.
	First, Changed time.Time
	// Expires is when its last renewal runs out, or zero if it has no holder. It can be before First.
	Expires time.Time
	// ServingChanged is when it was first seen, or its member last began or ceased to report a problem of its own.
	ServingChanged time.Time

	version         string
	stated, renewed time.Time
	serving         bool
}

// next trusts the holder's clock only for a Lease that it sees for the first time. Otherwise each restart of the server
// would take a dead shard for a live one, and move objects back to it. An earlier renewTime is no renewal: it comes
// from a stale read, or from a copy of the Lease that somebody has applied.
func (s Sighting) next(l *coordinationv1.Lease, now time.Time) Sighting {
	stated, isNew := Renewed(l), s.First.IsZero()
	switch {
	case isNew && stated.Before(now):
		s.renewed = now.Add(stated.Sub(now)) // This keeps the monotonic reading.
	case isNew || stated.After(s.stated):
		s.renewed = now
	}
	if isNew || s.version != l.ResourceVersion {
		s.Changed = now
	}
	serving := isServing(l)
	if isNew || s.serving != serving {
		s.ServingChanged = now
	}
	s.Expires = time.Time{}
	if Holder(l) != "" {
		s.Expires = s.renewed.Add(Duration(l))
	}
	s.First, s.version, s.stated, s.serving = cmp.Or(s.First, now), l.ResourceVersion, stated, serving
	return s
}

// isServing reports whether a member states no problem of its own.
func isServing(l *coordinationv1.Lease) bool {
	problem := strings.TrimSpace(l.Annotations[v1alpha1.AnnotationProblem])
	return problem == "" || l.Annotations[v1alpha1.AnnotationProblemWithObjects] == "true"
}

// Clock notes when Leases change. The zero value is ready for use.
type Clock struct {
	sightings syncmap.Map[types.UID, Sighting]
}

// See notes a version of a Lease. now must be read after the Lease was.
func (c *Clock) See(l *coordinationv1.Lease, now time.Time) (seen Sighting) {
	c.sightings.Update(l.UID, func(last Sighting) Sighting {
		seen = last.next(l, now)
		return seen
	})
	return seen
}

// Forget drops a Lease that has gone.
func (c *Clock) Forget(uid types.UID) { c.sightings.Delete(uid) }

// NewClock returns a Clock that sees each version of each Lease in a cache. Every server has one, so that a new leader
// already knows.
func NewClock(ctx context.Context, leases cache.Cache) (*Clock, error) {
	informer, err := leases.GetInformer(ctx, &coordinationv1.Lease{})
	if err != nil {
		return nil, err
	}
	c := &Clock{}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { c.See(obj.(*coordinationv1.Lease), time.Now()) },
		UpdateFunc: func(_, obj any) { c.See(obj.(*coordinationv1.Lease), time.Now()) },
		DeleteFunc: func(obj any) {
			if unknown, ok := obj.(toolscache.DeletedFinalStateUnknown); ok {
				obj = unknown.Obj
			}
			c.Forget(obj.(*coordinationv1.Lease).UID)
		},
	})
	return c, err
}
