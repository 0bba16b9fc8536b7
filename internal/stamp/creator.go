package stamp

import (
	"slices"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// recordCreator names the creator of a new object. One that is out of scope gets no creator, and cannot bring a false
// one.
func recordCreator(obj *Object, inScope bool, creator string, m *Metadata) {
	switch {
	case !obj.Resource.RecordCreator:
	case inScope:
		m.Annotations[v1alpha1.AnnotationCreatedBy] = creator
	case m.Annotations[v1alpha1.AnnotationCreatedBy] != creator:
		delete(m.Annotations, v1alpha1.AnnotationCreatedBy)
	}
}

func restoreCreator(old *Object, m *Metadata) {
	if old.Resource.RecordCreator {
		restore(m.Annotations, old.Annotations, v1alpha1.AnnotationCreatedBy)
	}
}

// ChangesCreator reports whether an update changes a creator that the Ring records.
func ChangesCreator(old, obj *Object) bool {
	return obj.Resource.RecordCreator &&
		old.Annotations[v1alpha1.AnnotationCreatedBy] != obj.Annotations[v1alpha1.AnnotationCreatedBy]
}

// InheritsCreator reports whether an object under admission brings its controller's creator, which m
// would replace. A controller that copies annotations to its children, as the one of Deployments does,
// would otherwise try again at every pass, and never get on to the rest of its work.
func (r *Rules) InheritsCreator(obj *Object, m Metadata, get Getter) bool {
	creator := obj.Annotations[v1alpha1.AnnotationCreatedBy]
	at := slices.IndexFunc(obj.OwnerReferences, isController)
	if creator == "" || creator == m.Annotations[v1alpha1.AnnotationCreatedBy] || at < 0 {
		return false
	}
	ref := obj.OwnerReferences[at]
	for _, res := range r.Resources {
		if !res.isKindOf(ref) {
			continue
		}
		claim := newClaim(obj, res, ref.Name)
		if claim.Illegal != "" {
			return false
		}
		controller, _ := get(claim.ID) // After an error, the controller's next try gets through.
		return controller != nil && controller.UID == ref.UID &&
			controller.Annotations[v1alpha1.AnnotationCreatedBy] == creator
	}
	// The server may not read a controller that the Ring does not list.
	return obj.Resource.Group == "apps" && obj.Resource.Kind == "ReplicaSet" && ref.Kind == "Deployment"
}
