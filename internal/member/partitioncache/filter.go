package partitioncache

import (
	"context"
	"net/http"
	"strconv"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// Labels are the keys of a Ring's labels.
type Labels struct{ Partition, Drain, Quarantine string }

// Entry says where one version of an object belongs.
type Entry struct {
	Version   string
	Partition int // -1 if the object has none
	Draining  bool
	// gained is set if the object came with a partition, and not with a change that its last holder missed.
	gained bool
}

// StaysIn reports whether the object is in that partition and is not being drained from it.
func (e Entry) StaysIn(partition int) bool { return e.Partition == partition && !e.Draining }

// EntryOf reads an object's Entry from its metadata.
func (l Labels) EntryOf(obj client.Object) Entry {
	labels := obj.GetLabels()
	e := Entry{Version: obj.GetResourceVersion(), Partition: -1, Draining: labels[l.Drain] != ""}
	if p, ok := v1alpha1.ParsePartition(labels[l.Partition]); ok {
		e.Partition = p
	}
	return e
}

// filter says which objects of a kind belong in the cache: all of them, unless the kind is sharded.
type filter struct {
	sharded    bool
	partitions v1alpha1.PartitionSet
	// all is set for a sharded kind while the member is elected.
	all bool
	// unowned adds the objects that have none of the Ring's partitions, of which there are total.
	unowned bool
	total   int
	// whole adds the objects of all other members too.
	whole bool
}

// divided reports whether only some objects are the member's to work on.
func (f filter) divided() bool { return f.sharded && !f.all }

// partial reports whether the filter leaves any object out.
func (f filter) partial() bool { return f.divided() && !f.whole }

func (f filter) matches(partition int) bool { return f.whole || f.inShare(partition) }

// inShare reports whether an object would be cached even if the filter were not whole.
func (f filter) inShare(partition int) bool {
	return !f.divided() || f.partitions.Has(partition) || (f.unowned && (partition < 0 || partition >= f.total))
}

// isInput reports whether an object is cached only to be read.
func (f filter) isInput(partition int) bool {
	return f.divided() && f.matches(partition) && !f.partitions.Has(partition)
}

type selectorKey struct{}

// withSelector returns a context whose requests [selectorTransport] limits to the filter's objects.
func (f filter) withSelector(ctx context.Context, partitionLabel string) context.Context {
	operator, listed := " in (", f.partitions
	if f.unowned {
		// This operator also matches an object without the label.
		operator, listed = " notin (", v1alpha1.FirstPartitions(f.total).Difference(f.partitions)
	}
	switch {
	case !f.partial() || (f.unowned && listed.IsEmpty()):
		return ctx
	case listed.IsEmpty():
		return context.WithValue(ctx, selectorKey{}, partitionLabel+"=none")
	}
	values := make([]string, 0, listed.Len())
	for p := range listed.All() {
		values = append(values, strconv.Itoa(p))
	}
	return context.WithValue(ctx, selectorKey{}, partitionLabel+operator+strings.Join(values, ",")+")")
}

// selectorTransport adds the partitions to the user's label selector. That cannot be done any earlier,
// because controller-runtime replaces the selector that an informer asks for with the user's.
type selectorTransport struct{ next http.RoundTripper }

func (t selectorTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if selector, ok := req.Context().Value(selectorKey{}).(string); ok {
		req = req.Clone(req.Context())
		query := req.URL.Query()
		if own := query.Get("labelSelector"); own != "" {
			selector = own + "," + selector
		}
		query.Set("labelSelector", selector)
		req.URL.RawQuery = query.Encode()
	}
	return t.next.RoundTrip(req)
}
