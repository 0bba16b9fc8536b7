package stamp

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// Object is as much of an object as stamping needs.
type Object struct {
	Resource *Resource
	metav1.ObjectMeta
	// Body has at least the fields that expressions read, unstructured. It is needed only if Resource.NeedsBody.
	Body map[string]any
	// EncodedBody, if set, is Body as JSON, for an object that is kept for a while. It is decoded for each expression.
	EncodedBody []byte
	// UnmanagedOwners are the UIDs of the stored references that, by managedFields, nobody but Signet has written.
	UnmanagedOwners []types.UID
}

// Key returns the object's namespace and name.
func (o *Object) Key() types.NamespacedName {
	return types.NamespacedName{Namespace: o.Namespace, Name: o.Name}
}

// Deleting reports whether the object is being deleted.
func (o *Object) Deleting() bool { return o.DeletionTimestamp != nil }

// ID names an object of a Ring.
type ID struct {
	Resource *Resource
	types.NamespacedName
}

func (id ID) String() string { return id.Resource.Describe(id.NamespacedName) }

// ObjectName returns the object's name as a Ring's status has it.
func (id ID) ObjectName() v1alpha1.ObjectName {
	return v1alpha1.ObjectName{Group: id.Resource.Group, Kind: id.Resource.Kind, Namespace: id.Namespace, Name: id.Name}
}

// ID returns the ID of one of the resource's objects. It ignores the namespace if the resource is cluster-scoped.
func (r *Resource) ID(namespace, name string) ID {
	if !r.Namespaced {
		namespace = ""
	}
	return ID{r, types.NamespacedName{Namespace: namespace, Name: name}}
}

// ID returns the object's ID.
func (o *Object) ID() ID { return ID{o.Resource, o.Key()} }

// Metadata is the part of an object's metadata that stamping can change.
type Metadata struct {
	Labels          map[string]string
	Annotations     map[string]string
	Finalizers      []string
	OwnerReferences []metav1.OwnerReference
}

// Metadata returns a copy of the object's stampable metadata, with maps that can be written to.
func (o *Object) Metadata() Metadata {
	m := Metadata{
		Labels:          make(map[string]string, len(o.Labels)+2),
		Annotations:     make(map[string]string, len(o.Annotations)+1),
		Finalizers:      slices.Clone(o.Finalizers),
		OwnerReferences: slices.Clone(o.OwnerReferences),
	}
	maps.Copy(m.Labels, o.Labels)
	maps.Copy(m.Annotations, o.Annotations)
	return m
}

// With returns a copy of the object that has that metadata.
func (o *Object) With(m Metadata) *Object {
	next := *o
	next.Labels = m.Labels
	next.Annotations = m.Annotations
	next.Finalizers = m.Finalizers
	next.OwnerReferences = m.OwnerReferences
	return &next
}

// Carries reports whether the object has exactly that metadata.
func (o *Object) Carries(m Metadata) bool {
	return maps.Equal(o.Labels, m.Labels) && maps.Equal(o.Annotations, m.Annotations) &&
		slices.Equal(o.Finalizers, m.Finalizers) && sameReferences(o.OwnerReferences, m.OwnerReferences)
}

// Differences returns the fields in which the object's stamps differ from that metadata, such as
// metadata.finalizers and metadata.labels[app].
func (o *Object) Differences(m Metadata) (fields []string) {
	for _, key := range changedKeys(o.Labels, m.Labels) {
		fields = append(fields, "metadata.labels["+key+"]")
	}
	if !slices.Equal(o.Finalizers, m.Finalizers) {
		fields = append(fields, "metadata.finalizers")
	}
	if !sameReferences(o.OwnerReferences, m.OwnerReferences) {
		fields = append(fields, "metadata.ownerReferences")
	}
	return fields
}

// restore makes to[key] what from[key] is, absent included.
func restore(to, from map[string]string, key string) {
	if value, ok := from[key]; ok {
		to[key] = value
	} else {
		delete(to, key)
	}
}

func indexOfOwner(references []metav1.OwnerReference, owner types.UID) int {
	return slices.IndexFunc(references, func(ref metav1.OwnerReference) bool { return ref.UID == owner })
}

func isController(ref metav1.OwnerReference) bool { return ref.Controller != nil && *ref.Controller }

func sameOwners(a, b []metav1.OwnerReference) bool {
	return slices.EqualFunc(a, b, func(x, y metav1.OwnerReference) bool { return x.UID == y.UID })
}

func sameReferences(a, b []metav1.OwnerReference) bool {
	return slices.EqualFunc(a, b, func(x, y metav1.OwnerReference) bool {
		return x == y || equality.Semantic.DeepEqual(x, y)
	})
}

// changedKeys returns, in order, the keys that are new, changed or gone.
func changedKeys(from, to map[string]string) (keys []string) {
	for key := range from {
		if _, kept := to[key]; !kept {
			keys = append(keys, key)
		}
	}
	for key, value := range to {
		if old, ok := from[key]; !ok || old != value {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}
