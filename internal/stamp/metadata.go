package stamp

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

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

// HasStamps reports whether the object has a label or the finalizer of this Ring.
func (r *Rules) HasStamps(obj *Object) bool {
	for _, key := range r.ownLabelKeys() {
		if _, ok := obj.Labels[key]; ok {
			return true
		}
	}
	return slices.Contains(obj.Finalizers, r.ownFinalizer)
}

// ownLabelKeys are the labels that only Signet has a use for.
func (r *Rules) ownLabelKeys() []string {
	return []string{r.PartitionLabel, r.DrainLabel, r.OwnerLabel}
}

// labelKeys are all the labels that the Ring stamps.
func (r *Rules) labelKeys() []string {
	return slices.DeleteFunc(append(r.ownLabelKeys(), r.ShardLabel, r.ShardDrainLabel), func(key string) bool { return key == "" })
}

// finalizerOf returns the finalizer that an object should have; empty for none. A Helm hook does not get
// Signet's: Helm deletes a hook's last run and applies the next without waiting, which fails if that is held.
func (r *Rules) finalizerOf(obj *Object) string {
	if _, isHook := obj.Annotations["helm.sh/hook"]; isHook && obj.Resource.Finalizer == r.ownFinalizer {
		return ""
	}
	return obj.Resource.Finalizer
}

// setFinalizer adds the resource's finalizer if add is set, and removes Signet's own if unwanted.
// An operator's finalizer is never removed.
func (r *Rules) setFinalizer(m *Metadata, want string, add bool) {
	if want != r.ownFinalizer {
		m.Finalizers = slices.DeleteFunc(m.Finalizers, func(name string) bool { return name == r.ownFinalizer })
	}
	if add && want != "" && !slices.Contains(m.Finalizers, want) {
		m.Finalizers = append(m.Finalizers, want)
	}
}

// restore makes to[key] what from[key] is, absent included.
func restore(to, from map[string]string, key string) {
	if value, ok := from[key]; ok {
		to[key] = value
	} else {
		delete(to, key)
	}
}
