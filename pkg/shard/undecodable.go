package shard

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/sleep"
	"github.com/signet-k8s/signet/internal/lease/activity"
	"github.com/signet-k8s/signet/internal/member/inflight"
)

// reportUndecodable keeps the objects that the cache has left out on the member's Lease, from where they reach the
// Ring.
func (m *Member) reportUndecodable(ctx context.Context) {
	var logged sets.Set[inflight.Key]
	for sleep.For(ctx, time.Second) {
		var list []activity.Work
		current := sets.New[inflight.Key]()
		for _, bad := range m.cache.Undecodable(schema.GroupResource{}) {
			if !logged.Has(bad.Key) {
				m.log.Error(bad.Cause, "Leaving an object out until it is mended", "object", bad.ObjectName().String())
			}
			current.Insert(bad.Key)
			list = append(list, activity.Work{ObjectName: bad.ObjectName(), Partition: bad.Partition})
		}
		logged = current
		m.membership.Tracker.SetNote(v1alpha1.AnnotationUndecodable, activity.EncodeWork(list))
	}
}

// checkDecodable fails for an object that the cache lacks only because it cannot be decoded. A reconciler would take it
// for deleted.
func (m *Member) checkDecodable(resource schema.GroupResource, name types.NamespacedName) error {
	for _, bad := range m.cache.Undecodable(resource) {
		if bad.Name == name.Name && (bad.Namespace == name.Namespace || bad.Namespace == "") {
			return bad.Err()
		}
	}
	return nil
}

// checkComplete fails if the answer to a query may lack such an object, so that nothing is decided on part of the
// truth. ofFamily is whether only the relatives of the object in hand can match.
func (m *Member) checkComplete(ctx context.Context, q query, ofFamily bool) error {
	for _, bad := range m.cache.Undecodable(q.resource) {
		isRelative := bad.Partition < 0 || m.anyInHand(ctx, func(h *inHand) bool {
			return h.Elected || h.Partition == bad.Partition
		})
		inNamespace := q.namespace == "" || q.namespace == bad.Namespace
		if inNamespace && orEverything(q.selector).Matches(labels.Set(bad.Metadata.Labels)) && (isRelative || !ofFamily) {
			return bad.Err()
		}
	}
	return nil
}

// checked makes a read between two checks, since an object can be spoiled or mended meanwhile.
func checked(check, read func() error) error {
	if err := check(); err != nil {
		return err
	}
	readErr := read()
	return cmp.Or(check(), readErr)
}

// incompleteList is the panic by which a lister's List, which cannot return an error, fails the sync that called it.
// Waiting instead would take one worker after another.
type incompleteList struct{ error }

// failIfIncomplete, when deferred, turns that panic into an error.
func failIfIncomplete(err *error) {
	switch cause := recover().(type) {
	case nil:
	case incompleteList:
		*err = cause.error
	default:
		panic(cause)
	}
}
