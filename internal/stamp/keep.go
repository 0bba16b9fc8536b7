package stamp

import (
	"regexp"
	"slices"
	"strings"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// KeepMark is an annotation that tells a deployment tool not to delete an object.
type KeepMark struct {
	Key string
	// AlsoLabel is whether a label with that key counts too.
	AlsoLabel bool
	values    []string
}

// KeepMarks are those of Helm, Argo CD, Flux and Signet.
var KeepMarks = []KeepMark{
	{Key: "helm.sh/resource-policy", values: []string{"keep"}},
	{Key: "argocd.argoproj.io/sync-options", values: []string{"Prune=false", "Delete=false", "Prune=confirm", "Delete=confirm"}},
	{Key: "kustomize.toolkit.fluxcd.io/prune", AlsoLabel: true, values: []string{"disabled"}},
	{Key: v1alpha1.LabelKeep, AlsoLabel: true, values: []string{"true"}},
}

// matches reads text as leniently as any of the tools does, because a mark that is missed loses data.
func (k KeepMark) matches(text string) bool {
	for item := range strings.SplitSeq(text, ",") {
		if slices.ContainsFunc(k.values, func(value string) bool { return strings.EqualFold(strings.TrimSpace(item), value) }) {
			return true
		}
	}
	return false
}

// keepMark returns the key of a keep mark that the object has, or nothing.
func (o *Object) keepMark() string {
	for _, mark := range KeepMarks {
		if mark.matches(o.Annotations[mark.Key]) || (mark.AlsoLabel && mark.matches(o.Labels[mark.Key])) {
			return mark.Key
		}
	}
	return ""
}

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
	if isClaim && o.GenerateName == "" && statefulSetClaim.MatchString(o.Name) && !slices.ContainsFunc(o.OwnerReferences, isController) {
		return "it is named like a StatefulSet's claim, which follows the StatefulSet's retention policy"
	}
	return ""
}

// whyWithheld says why something other than the Ring decides how long the object lives, or returns nothing.
func whyWithheld(obj *Object) string {
	if at := slices.IndexFunc(obj.OwnerReferences, isController); at >= 0 {
		return "it has a controller, of kind " + clip(obj.OwnerReferences[at].Kind, 63)
	}
	return obj.Kept()
}
