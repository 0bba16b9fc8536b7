package stamp

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Claim is a dependent's word on who its owner is.
type Claim struct {
	Resource *Resource
	types.NamespacedName
	// UID is that of the dependent's reference to the owner, if it has one.
	UID types.UID
	// ByName is whether a nameExpression made the claim. Any owner of that name will then do.
	ByName bool
	// Withheld says why the dependent gets no reference to an owner that it names; empty if it gets one.
	Withheld string
	// Illegal says why no such owner can exist; empty if it can.
	Illegal string
}

func (c Claim) String() string {
	return c.Resource.Kind + "/" + clip(c.Name, content.DNS1123SubdomainMaxLength)
}

// Owner is what a dependent needs to know of its owner.
type Owner struct {
	UID      types.UID
	Deleting bool
	InScope  bool
	// Place is where the owner's dependents belong.
	Place Place
	// Moving is whether the owner goes to Place as soon as its dependents have.
	Moving bool
}

// Owners finds the owner that a legal claim names, whatever its UID. It returns nil if there is none.
type Owners func(Claim) (*Owner, error)

// Goal is what an object should carry once it is at rest. The zero Goal is that of an object
// outside the Ring's namespaces: no stamps, but its ownerReferences as they are.
type Goal struct {
	InScope bool
	// Place is set if Placed. A root has none before it has a name or a key.
	Place  Place
	Placed bool
	// Key is a root's key.
	Key string
	// Claim is nil for a root. Owner is nil if the claimed owner does not exist.
	Claim *Claim
	Owner *Owner
	// Warnings are for the object's author. They can quote the object, so they are not for logs.
	Warnings []string
	// FailedExpressions are the fields of the Ring whose expressions failed on the object.
	FailedExpressions []string

	// reference is the ownerReference that Signet should have on the object, if setsReference.
	reference     *metav1.OwnerReference
	setsReference bool
}

// Summary is equal for two goals that call for the same stamps.
func (g Goal) Summary() string { return fmt.Sprint(g.InScope, g.Place, g.reference) }

// Goal says where an object belongs. It fails only if owners does. The Goal then holds what is known
// without the owner, which is enough for admission.
func (r *Rules) Goal(obj *Object, owners Owners) (Goal, error) {
	if obj.Resource.Leaving || (obj.Resource.IsNamespace() && !r.NamespaceInScope(obj.Name, obj.Labels)) {
		return Goal{}, nil
	}
	goal := Goal{setsReference: true}
	claims := r.claims(obj, &goal)
	if len(claims) == 0 {
		r.asRoot(obj, &goal)
		return goal, nil
	}

	goal.Claim = &claims[0]
	for i, claim := range claims {
		if claim.Illegal != "" {
			continue
		}
		owner, err := owners(claim)
		if err != nil {
			r.withUnknownOwner(claims, &goal)
			return goal, fmt.Errorf("reading owner %s: %w", claim.Resource.GroupResource(), err)
		}
		if owner != nil && (claim.ByName || owner.UID == claim.UID) {
			goal.Claim, goal.Owner = &claims[i], owner
			break
		}
	}
	r.asDependent(obj, &goal)
	return goal, nil
}

func (r *Rules) asRoot(obj *Object, goal *Goal) {
	res := obj.Resource
	if goal.InScope = res.CanBeRoot && r.objectSelector.Matches(labels.Set(obj.Labels)); !goal.InScope {
		return
	}
	if res.key != nil {
		goal.Key = r.evaluate(res.key, obj, goal, "so the key is the default one")
	}
	if goal.Key == "" && obj.Name != "" {
		goal.Key = defaultKey(res, obj.Namespace, obj.Name)
	}
	if goal.Placed = goal.Key != ""; goal.Placed {
		goal.Place = r.placeOfKey(goal.Key)
	}
}

func (r *Rules) asDependent(obj *Object, goal *Goal) {
	claim, owner := goal.Claim, goal.Owner
	goal.InScope = owner == nil || owner.InScope
	goal.Placed = goal.InScope
	switch current, placed := r.PlaceOf(obj.Labels); {
	case owner != nil:
		goal.Place = owner.Place
	case placed && obj.UID != "" && claim.UID != "" && !r.named():
		// Its owner was deleted. Draining it would only race the garbage collector.
		goal.Place = current
	default:
		goal.Place = r.placeOfKey(defaultKey(claim.Resource, claim.Namespace, claim.Name))
	}
	if claim.Illegal != "" {
		goal.Warnings = append(goal.Warnings, fmt.Sprintf("no ownerReference to %s: %s", claim, claim.Illegal))
	}
	if claim.ByName && claim.UID != "" && obj.keepMark() != "" && r.OwnReference(obj) == nil && !slices.ContainsFunc(obj.OwnerReferences, isController) {
		goal.Warnings = append(goal.Warnings, fmt.Sprintf(
			"it is marked to be kept, but will be deleted with %s: that ownerReference is not Signet's to remove, so remove it yourself", claim))
	}
	if !claim.ByName || claim.Withheld != "" {
		return
	}

	if owner != nil && owner.InScope && !owner.Deleting && !obj.Deleting() {
		goal.reference = &metav1.OwnerReference{
			APIVersion: claim.Resource.GroupVersion().String(), Kind: claim.Resource.Kind, Name: claim.Name, UID: owner.UID,
		}
	} else if ours := r.OwnReference(obj); ours != nil && ours.UID == claim.UID {
		// Taking the reference off an owner that is gone would leak the dependent.
		goal.reference = ours
	}
}

func (r *Rules) withUnknownOwner(claims []Claim, goal *Goal) {
	goal.setsReference = false
	goal.InScope = r.objectSelector.Empty() && !slices.ContainsFunc(claims, func(c Claim) bool {
		return len(c.Resource.Owners) > 0 || c.Resource.IsNamespace()
	})
	if owner := r.PredictOwner(claims[0]); owner != nil && len(claims) == 1 {
		goal.Place, goal.Placed = owner.Place, true
	}
}

// PredictOwner returns a claimed owner as it is at rest, where its name alone tells: a root with
// the default key, which no selector can leave out. Otherwise it returns nil.
func (r *Rules) PredictOwner(claim Claim) *Owner {
	if !r.Predictable(claim.Resource) {
		return nil
	}
	return &Owner{UID: claim.UID, InScope: true, Place: r.placeOfKey(defaultKey(claim.Resource, claim.Namespace, claim.Name))}
}

// Predictable reports whether PredictOwner knows every owner of that resource.
func (r *Rules) Predictable(res *Resource) bool {
	return len(res.Owners) == 0 && res.key == nil && r.objectSelector.Empty() && !res.IsNamespace()
}

// Claims returns the owners that an object names, best first. Its owner is the first that exists.
func (r *Rules) Claims(obj *Object) []Claim { return r.claims(obj, &Goal{}) }

func (r *Rules) claims(obj *Object, goal *Goal) []Claim {
	if len(obj.Resource.Owners) == 0 {
		return nil
	}
	var others []Claim
	for _, ref := range obj.OwnerReferences {
		owner := obj.Resource.OwnerFor(ref)
		if owner == nil || r.isOurs(obj, ref) {
			continue
		}
		claim := newClaim(obj, owner, ref.Name)
		claim.UID = ref.UID
		if isController(ref) {
			return []Claim{claim}
		}
		others = append(others, claim)
	}

	var named []Claim
	for _, name := range obj.Resource.names {
		ownerName := r.evaluate(name.expression, obj, goal, "so it names no owner")
		if ownerName == "" {
			continue
		}
		claim := newClaim(obj, name.owner, ownerName)
		claim.ByName, claim.Withheld = true, whyWithheld(obj)
		for _, ref := range obj.OwnerReferences {
			if ref.Name == ownerName && obj.Resource.OwnerFor(ref) == name.owner && (claim.UID == "" || r.isOurs(obj, ref)) {
				claim.UID = ref.UID
			}
		}
		named = append(named, claim)
	}
	if len(named) == 0 {
		return others[:min(1, len(others))]
	}
	// An owner that the object already has stays ahead of a namesake of another kind.
	slices.SortStableFunc(named, func(a, b Claim) int { return cmp.Compare(len(b.UID), len(a.UID)) })
	return named
}

func newClaim(obj *Object, owner *Resource, name string) Claim {
	claim := Claim{Resource: owner, NamespacedName: types.NamespacedName{Name: name}}
	if owner.Namespaced {
		claim.Namespace = obj.Namespace
	}
	switch {
	case owner.Namespaced && !obj.Resource.Namespaced:
		claim.Illegal = "a cluster-scoped object cannot have a namespaced owner"
	case name == "" || len(name) > content.DNS1123SubdomainMaxLength || len(content.IsPathSegmentName(name)) > 0:
		claim.Illegal = "no object can have that name"
	}
	return claim
}

// OwnerFor returns the listed owner resource that a reference points into, or nil.
func (r *Resource) OwnerFor(ref metav1.OwnerReference) *Resource {
	for _, owner := range r.Owners {
		if owner.isKindOf(ref) {
			return owner
		}
	}
	return nil
}

func (r *Resource) isKindOf(ref metav1.OwnerReference) bool {
	return r.Kind == ref.Kind && r.Group == schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).Group
}

func (r *Rules) evaluate(e *expression, obj *Object, goal *Goal, consequence string) string {
	value, err := e.eval(r.view(obj))
	if err != nil {
		goal.FailedExpressions = append(goal.FailedExpressions, e.path)
		goal.Warnings = append(goal.Warnings, fmt.Sprintf("%s failed, %s: %v", e.path, consequence, err))
	}
	return value
}
