package partitioncache

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/internal/kube/pages"
	"github.com/signet-k8s/signet/internal/kube/request"
	"github.com/signet-k8s/signet/internal/member/inflight"
)

// maxUndecodable is the most objects that one list leaves out. With more, the program's type is the likelier fault, and
// the list fails.
const maxUndecodable = 10

// Undecodable is an object that the cache lacks, because it does not fit the program's type.
type Undecodable struct {
	inflight.Key
	Entry
	Metadata *metav1.PartialObjectMetadata
	// isMended is set once a version that can be decoded is on its way to the store.
	isMended bool
	// Cause may quote the object, so it is only for the member's own log and errors.
	Cause error
}

// UndecodableError is not the Undecodable itself, which a logger would print as only its Key.
type UndecodableError struct{ error }

// Err names the object and the cause.
func (u Undecodable) Err() error {
	return UndecodableError{fmt.Errorf("%s cannot be decoded: %w", u.ObjectName(), u.Cause)}
}

// undecodableItem takes the place of such an object in a list.
type undecodableItem struct {
	*metav1.PartialObjectMetadata
	cause error
}

// list reads the objects that match a filter. Of a sharded kind, it leaves out a few that cannot be decoded.
func (w *partitionWatch) list(ctx context.Context, of filter) (*listing, error) {
	var trim pages.Trim
	if set := w.trim.Load(); set != nil {
		trim = *set
	}
	if !w.hasUndecodable.Load() || !of.sharded {
		read, err := w.listWith(ctx, of, trim)
		if err == nil || !of.sharded || !request.Undecodable(err) {
			return read, err
		}
	}
	read, err := w.listWith(ctx, of, w.tolerant(trim))
	if err != nil {
		return nil, err
	}
	read.items = slices.DeleteFunc(read.items, func(obj client.Object) bool {
		item, isBad := obj.(undecodableItem)
		if isBad {
			key := inflight.Key{Kind: w.kind, NamespacedName: client.ObjectKeyFromObject(item)}
			item.ManagedFields = nil
			read.undecodable = append(read.undecodable, Undecodable{
				Key: key, Entry: w.labels.EntryOf(item), Metadata: item.PartialObjectMetadata, Cause: item.cause,
			})
		}
		return isBad
	})
	if len(read.undecodable) > maxUndecodable {
		return nil, fmt.Errorf("listing %s: %d objects cannot be decoded; %w", w.resource, len(read.undecodable),
			read.undecodable[0].Err())
	}
	w.hasUndecodable.Store(len(read.undecodable) > 0)
	return read, nil
}

// tolerant returns a Trim that reads only the metadata of an item that trim fails on. trim may be nil.
func (w *partitionWatch) tolerant(trim pages.Trim) pages.Trim {
	if trim == nil {
		trim = func(item pages.Item) (runtime.Object, int, error) {
			obj, err := w.decode(item)
			return obj, 0, err
		}
	}
	return func(item pages.Item) (runtime.Object, int, error) {
		obj, bytes, cause := trim(item)
		if cause == nil {
			return obj, bytes, nil
		}
		bad := undecodableItem{&metav1.PartialObjectMetadata{}, cause}
		return bad, 0, item.Into(bad.PartialObjectMetadata)
	}
}

// mergeUndecodable takes the next filter, and a list that may be nil, whose other objects have been merged. It returns
// the undecodable objects that have gone.
func (m *merger) mergeUndecodable(next filter, read *listing) (gone []Undecodable) {
	var listed []Undecodable
	if read != nil {
		listed = read.undecodable
	}
	for name, u := range m.undecodable {
		_, isKnown := m.objects[name]
		isCovered := read != nil && read.filter.matches(u.Partition) &&
			!slices.ContainsFunc(listed, func(other Undecodable) bool { return other.Key == u.Key })
		switch {
		case u.isMended || !next.matches(u.Partition):
			delete(m.undecodable, name)
		case isCovered && isKnown:
			u.isMended = true
			m.undecodable[name] = u
		case isCovered:
			gone = append(gone, u)
			delete(m.undecodable, name)
		}
	}
	for _, u := range listed {
		// The watch may have brought a later version, which has been mended.
		if known, ok := m.objects[u.NamespacedName]; !ok || read.latest || !request.Newer(known.Version, u.Version) {
			m.undecodable[u.NamespacedName] = u
		}
	}
	return gone
}

// lastStateOf returns what handlers are told of the deletion of an undecodable object. It has only metadata.
func (w *partitionWatch) lastStateOf(u Undecodable) client.Object {
	obj := w.marker(u.NamespacedName)
	obj.SetUID(u.Metadata.UID)
	obj.SetLabels(u.Metadata.Labels)
	obj.SetAnnotations(u.Metadata.Annotations)
	obj.SetOwnerReferences(u.Metadata.OwnerReferences)
	return obj
}

// appendUndecodable counts an object that has been mended until the store has it.
func (w *partitionWatch) appendUndecodable(to []Undecodable) []Undecodable {
	w.mu.RLock()
	defer w.mu.RUnlock()
	for name, u := range w.merger.undecodable {
		_, isStored, _ := w.store.GetByKey(toolscache.NamespacedNameAsObjectName(name).String())
		if !u.isMended || !isStored {
			to = append(to, u)
		}
	}
	return to
}

// Undecodable returns the objects that the caches have left out, by name: those of a resource, or with none, all.
func (c *Cache) Undecodable(resource schema.GroupResource) (found []Undecodable) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for w := range c.watches {
		if w.resource == resource || resource.Empty() {
			found = w.appendUndecodable(found)
		}
	}
	slices.SortFunc(found, func(a, b Undecodable) int {
		return cmp.Compare(a.ObjectName().String(), b.ObjectName().String())
	})
	return slices.CompactFunc(found, func(a, b Undecodable) bool { return a.Key == b.Key })
}
