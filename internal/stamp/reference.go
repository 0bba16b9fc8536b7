package stamp

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// WhyNoReference says why a stored object has no reference to the owner that it names, although that owner exists. It
// returns nothing if the object has one, or is due to get one.
func (r *Rules) WhyNoReference(obj *Object, claim Claim, owner types.UID) string {
	switch at := indexOfOwner(obj.OwnerReferences, owner); {
	case !claim.ByName:
		return ""
	case at >= 0 && r.markOf(obj.Labels, owner) < 0 && !yieldsToMark(obj, obj.OwnerReferences[at], []Claim{claim}):
		return ""
	case claim.Withheld != "":
		return claim.Withheld
	case r.referenceWasRemoved(obj, owner):
		return "the reference was removed, and is not put back"
	default:
		return ""
	}
}

func (r *Rules) referenceWasRemoved(obj *Object, owner types.UID) bool {
	return r.markOf(obj.Labels, owner) >= 0 && indexOfOwner(obj.OwnerReferences, owner) < 0
}

// yieldsToMark reports whether a keep mark removes a reference that has no label. Marks do not count on an object
// with a controller, which often copies its own to its children.
func yieldsToMark(obj *Object, ref metav1.OwnerReference, claims []Claim) bool {
	return obj.keepMark() != "" && !slices.ContainsFunc(obj.OwnerReferences, isController) && looksOurs(obj, ref, claims)
}

// referenceNew sets the references that a new object should have. One that came with a copy or a restore
// may point at an owner that is gone, and the garbage collector would then delete the new object.
func (r *Rules) referenceNew(obj *Object, goal Goal, m *Metadata) {
	r.setReferences(obj, m, nil)
	if goal.InScope {
		r.setReferences(obj.With(*m), m, goal.references)
		dropYielding(obj, goal, m)
	}
}

// nextReferences sets the references that a stored object should have.
func (r *Rules) nextReferences(obj *Object, goal Goal, m *Metadata) {
	switch {
	case !goal.InScope:
		r.setReferences(obj, m, nil)
	case obj.Deleting() || goal.ownerUnknown:
		// Changing references under a deletion could change what the garbage collector does with it.
	case len(goal.references) == 0:
		// Taking the reference off an owner that is gone would leak the dependent.
		r.setReferences(obj, m, goal.lapsed)
		dropYielding(obj, goal, m)
	default:
		r.setReferences(obj, m, goal.references)
	}
}

func dropYielding(obj *Object, goal Goal, m *Metadata) {
	m.OwnerReferences = slices.DeleteFunc(m.OwnerReferences, func(ref metav1.OwnerReference) bool {
		// Argo CD's own manifest may have such a reference, but it is then the manager of it.
		blocksPruning := obj.firstMark(trackingMarks) != "" && looksOurs(obj, ref, goal.claims) && isLeftOver(obj, ref)
		return blocksPruning || yieldsToMark(obj, ref, goal.claims)
	})
}

// setReferences makes want the only references that Signet has on the object.
func (r *Rules) setReferences(obj *Object, m *Metadata, want []metav1.OwnerReference) {
	m.OwnerReferences = slices.DeleteFunc(m.OwnerReferences, func(ref metav1.OwnerReference) bool {
		return r.isOurs(obj, ref) && indexOfOwner(want, ref.UID) < 0
	})
	var marks []types.UID
	for _, ref := range want {
		switch at := indexOfOwner(m.OwnerReferences, ref.UID); {
		case r.referenceWasRemoved(obj, ref.UID):
			// Another writer removed the reference, so it is not put back. The owner label stays to record that.
		case at < 0:
			m.OwnerReferences = append(m.OwnerReferences, ref)
		case r.isOurs(obj, m.OwnerReferences[at]) || isLeftOver(obj, m.OwnerReferences[at]):
			// The garbage collector cannot follow a reference to a version that is no longer served.
			m.OwnerReferences[at].APIVersion = ref.APIVersion
		default:
			continue // A reference that someone else made to the same owner is enough, and stays theirs.
		}
		marks = append(marks, ref.UID)
	}
	r.setMarks(m, marks)
}

var namespaces = &Resource{
	Mapping: Mapping{GroupVersionResource: corev1.SchemeGroupVersion.WithResource("namespaces"), Kind: "Namespace"},
}

// Rescue is for an object that is about to be deleted because its owners are. It returns the step that brings its
// references up to date. If that is needed, the deletion was decided on references that the Ring no longer wants.
func (r Stamper) Rescue(obj *Object, get Getter) (step Step, needed bool, err error) {
	inScope := true
	if obj.Namespace != "" && r.Ring.Spec.NamespaceSelector != nil {
		namespace, err := get(namespaces.ID("", obj.Namespace))
		if err != nil {
			return step, false, err
		}
		inScope = namespace == nil || r.NamespaceInScope(namespace.Name, namespace.Labels)
	}
	var goal Goal
	if inScope {
		goal, err = r.Goal(obj, r.ReadOwners(get))
		if err != nil {
			return step, false, err
		}
	}
	step.Meta = obj.Metadata()
	r.nextReferences(obj, goal, &step.Meta)
	hasLiveOwner := slices.ContainsFunc(goal.references, func(ref metav1.OwnerReference) bool {
		return indexOfOwner(obj.OwnerReferences, ref.UID) >= 0
	})
	return step, !hasLiveOwner && !sameOwners(obj.OwnerReferences, step.Meta.OwnerReferences), nil
}

// Disown returns the step that takes Signet's references to some owners off a stored object. The owner labels
// stay, which keeps the backfill from putting the references back while those owners live.
func (r *Rules) Disown(obj *Object, from func(types.UID) bool) (step Step, needed bool) {
	step.Meta = obj.Metadata()
	step.Meta.OwnerReferences = slices.DeleteFunc(step.Meta.OwnerReferences, func(ref metav1.OwnerReference) bool {
		return r.isOurs(obj, ref) && from(ref.UID)
	})
	return step, !obj.Carries(step.Meta)
}
