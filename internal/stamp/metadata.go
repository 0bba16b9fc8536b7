package stamp

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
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

// isOurs reports whether Signet stamped a reference. The label alone does not show that: some
// controllers copy labels to the objects they control.
func (r *Rules) isOurs(obj *Object, ref metav1.OwnerReference) bool {
	blocks := ref.BlockOwnerDeletion != nil && *ref.BlockOwnerDeletion
	return ref.UID != "" && string(ref.UID) == obj.Labels[r.OwnerLabel] && !isController(ref) && !blocks
}

func (r *Rules) ourReference(obj *Object) *metav1.OwnerReference {
	for i, ref := range obj.OwnerReferences {
		if r.isOurs(obj, ref) {
			return &obj.OwnerReferences[i]
		}
	}
	return nil
}

// setReference makes want, or nothing, the one reference that Signet has on the object.
func (r *Rules) setReference(obj *Object, m *Metadata, want *metav1.OwnerReference) {
	if ours := r.ourReference(obj); ours != nil && want != nil && ours.UID == want.UID {
		return
	}
	m.OwnerReferences = slices.DeleteFunc(m.OwnerReferences, func(ref metav1.OwnerReference) bool { return r.isOurs(obj, ref) })
	delete(m.Labels, r.OwnerLabel)
	// A reference that someone else made to the same owner is enough, and stays theirs.
	if want != nil && !m.refersTo(want) {
		m.OwnerReferences = append(m.OwnerReferences, *want)
		m.Labels[r.OwnerLabel] = string(want.UID)
	}
}

func (m *Metadata) refersTo(owner *metav1.OwnerReference) bool {
	return slices.ContainsFunc(m.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == owner.UID })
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

func isController(ref metav1.OwnerReference) bool { return ref.Controller != nil && *ref.Controller }

func sameReferences(a, b []metav1.OwnerReference) bool {
	return slices.EqualFunc(a, b, func(x, y metav1.OwnerReference) bool {
		return x == y || equality.Semantic.DeepEqual(x, y)
	})
}

// restore makes to[key] what from[key] is, absent included.
func restore(to, from map[string]string, key string) {
	if value, ok := from[key]; ok {
		to[key] = value
	} else {
		delete(to, key)
	}
}
