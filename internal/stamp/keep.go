package stamp

import (
	"regexp"
	"slices"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/text"
)

// Mark is an annotation or a label by which something other than the Ring decides how long an object lives.
type Mark struct {
	Key               string
	Annotation, Label bool
	// Value matches the values that count. The API server's CEL has the same syntax.
	Value *regexp.Regexp
}

// listing matches a list that has one of some items. It is as lenient as any of the tools, because a mark that is
// missed loses data.
func listing(items string) *regexp.Regexp {
	return regexp.MustCompile(`(?i)(^|,)\s*(` + items + `)\s*(,|$)`)
}

var (
	// keepMarks tell Helm, Argo CD, Flux or Signet not to delete an object.
	keepMarks = []Mark{
		{Key: "helm.sh/resource-policy", Annotation: true, Value: listing("keep")},
		{Key: "argocd.argoproj.io/sync-options", Annotation: true, Value: listing("(Prune|Delete)=(false|confirm)")},
		{Key: "kustomize.toolkit.fluxcd.io/prune", Annotation: true, Label: true, Value: listing("disabled")},
		{Key: v1alpha1.LabelKeep, Annotation: true, Label: true, Value: listing("true")},
	}
	// trackingMarks are on the objects that Argo CD tracks. It never prunes one that has an owner.
	trackingMarks = []Mark{
		{Key: "argocd.argoproj.io/tracking-id", Annotation: true, Value: regexp.MustCompile(".")},
		{Key: "argocd.argoproj.io/instance", Label: true, Value: regexp.MustCompile(".")},
	}
	// Marks are all that keep Signet's references off an object.
	Marks = slices.Concat(keepMarks, trackingMarks)
)

// firstMark returns the key of the first of some marks that the object has, or nothing.
func (o *Object) firstMark(marks []Mark) string {
	for _, mark := range marks {
		if (mark.Annotation && mark.Value.MatchString(o.Annotations[mark.Key])) ||
			(mark.Label && mark.Value.MatchString(o.Labels[mark.Key])) {
			return mark.Key
		}
	}
	return ""
}

func (o *Object) keepMark() string { return o.firstMark(keepMarks) }

// statefulSetClaim matches <template>-<StatefulSet>-<ordinal>. Nothing but the name ties a retained
// claim to its StatefulSet, which may be of another Ring, or not exist yet.
var statefulSetClaim = regexp.MustCompile(`^.+-.+-(0|[1-9][0-9]*)$`)

// Kept says why Signet must never delete the object, or returns nothing.
func (o *Object) Kept() string {
	if mark := o.keepMark(); mark != "" {
		return "it is marked to be kept by " + mark
	}
	isClaim := o.Resource.Group == "" && o.Resource.Resource == "persistentvolumeclaims"
	// The StatefulSet controller makes itself the controller of a claim that its policy gives up.
	if isClaim && o.GenerateName == "" && statefulSetClaim.MatchString(o.Name) &&
		!slices.ContainsFunc(o.OwnerReferences, isController) {
		return "it is named like a StatefulSet's claim, which follows the StatefulSet's retention policy"
	}
	return ""
}

// whyWithheld says why something other than the Ring decides how long the object lives, or returns nothing.
func whyWithheld(obj *Object) string {
	if at := slices.IndexFunc(obj.OwnerReferences, isController); at >= 0 {
		return "it has a controller, of kind " + text.ClipLine(obj.OwnerReferences[at].Kind, 63)
	}
	if kept := obj.Kept(); kept != "" || obj.firstMark(trackingMarks) == "" {
		return kept
	}
	return "Argo CD tracks it, and would never prune it if it had an owner"
}
