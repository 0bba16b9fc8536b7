package stamp

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/signet-k8s/signet/internal/text"
)

// Claim is an owner that a dependent names, by an ownerReference or by a nameExpression. It may not exist.
type Claim struct {
	ID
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
	return c.Resource.Kind + "/" + text.ClipLine(c.Name, content.DNS1123SubdomainMaxLength)
}

// names reports whether a nameExpression made the claim, and a reference of the object is to an owner of that name.
func (c Claim) names(obj *Object, ref metav1.OwnerReference) bool {
	return c.ByName && ref.Name == c.Name && obj.Resource.OwnerFor(ref) == c.Resource
}

// Claims returns the owners that an object names, best first. Its owner is the first that exists.
func (r *Rules) Claims(obj *Object) []Claim { return r.claims(obj, &Diagnostics{}) }

func (r *Rules) claims(obj *Object, d *Diagnostics) []Claim {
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
		ownerName := r.evaluate(name.expression, obj, d, "so it names no owner")
		if ownerName == "" {
			continue
		}
		claim := newClaim(obj, name.owner, ownerName)
		if claim.ID == obj.ID() {
			continue // The root of a family often carries the label by which the others name it.
		}
		claim.ByName, claim.Withheld = true, whyWithheld(obj)
		for _, ref := range obj.OwnerReferences {
			if claim.names(obj, ref) && (claim.UID == "" || r.isOurs(obj, ref)) {
				claim.UID = ref.UID
			}
		}
		named = append(named, claim)
	}
	if len(named) == 0 {
		return others[:min(1, len(others))]
	}
	// An owner that the object already has stays ahead of a namesake of another kind. Another writer's comes first.
	rank := func(c Claim) int {
		if c.UID == "" {
			return len(r.OwnerLabels)
		}
		return r.markOf(obj.Labels, c.UID)
	}
	slices.SortStableFunc(named, func(a, b Claim) int { return cmp.Compare(rank(a), rank(b)) })
	return named
}

func newClaim(obj *Object, owner *Resource, name string) Claim {
	claim := Claim{ID: owner.ID(obj.Namespace, name)}
	switch {
	case owner.Namespaced && !obj.Resource.Namespaced:
		claim.Illegal = "a cluster-scoped object cannot have a namespaced owner"
	case name == "" || len(name) > content.DNS1123SubdomainMaxLength || len(rest.IsValidPathSegmentName(name)) > 0:
		claim.Illegal = "no object can have that name"
	}
	return claim
}

// Diagnostics are what went wrong in working out an object's stamps.
type Diagnostics struct {
	// Warnings are for the object's author. They can quote the object, so they are not for logs.
	Warnings []string
	// FailedExpressions are the fields of the Ring whose expressions failed on the object.
	FailedExpressions []string
}

func (r *Rules) evaluate(e *expression, obj *Object, d *Diagnostics, consequence string) string {
	eval := func(body map[string]any) (string, error) { return e.eval(r.view(obj, body)) }
	var value string
	var err error
	if e.readsBody() {
		value, err = withBody(obj, eval)
	} else {
		value, err = eval(nil)
	}
	if err != nil {
		d.FailedExpressions = append(d.FailedExpressions, e.path)
		d.Warnings = append(d.Warnings, fmt.Sprintf("%s failed, %s: %v", e.path, consequence, err))
	}
	return value
}
