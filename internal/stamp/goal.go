package stamp

import (
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/internal/ring/membership"
)

// Owner is what a dependent needs to know of its owner.
type Owner struct {
	UID      types.UID
	Deleting bool
	InScope  bool
	// Place is where the owner's dependents belong.
	Place membership.Place
	// Moving is whether the owner goes to Place as soon as its dependents have.
	Moving bool
	// CutAt is the owner's Goal.CutAt.
	CutAt ID
}

// Owners finds the owner that a legal claim names, whatever its UID. It returns nil if there is none.
type Owners func(Claim) (*Owner, error)

// Goal is what an object should carry once nothing is left to change. The zero Goal is that of an object outside the
// Ring's namespaces: no stamps.
type Goal struct {
	InScope bool
	// Place is set if Placed. A root has none before it has a name or a key.
	Place  membership.Place
	Placed bool
	// Key is a root's key.
	Key string
	// Claim is nil for a root. Owner is nil if the claimed owner does not exist.
	Claim *Claim
	Owner *Owner
	// CutAt is the object at which a cycle among this one and its owners is cut; zero if they form none. That object
	// counts as a root, and only its goal has CutFrom: the owner that it does not follow.
	CutAt   ID
	CutFrom *Claim
	Diagnostics

	claims []Claim
	// references are to the live owners that the object names. lapsed are those that Signet has on it to named
	// owners that are gone or going.
	references, lapsed []metav1.OwnerReference
	// ownerUnknown is whether an owner could not be read.
	ownerUnknown bool
	// unselected is whether the object is out of scope because of its own labels, or for want of an owner.
	unselected bool
}

// Unowned reports whether an object is out of scope only because it is a dependent with none of its owners.
func (g Goal) Unowned(obj *Object) bool { return g.unselected && !obj.Resource.CanBeRoot }

// Referents returns the owners to which a step towards the goal adds a reference, each with its UID.
func (g Goal) Referents(obj *Object, step Step) (added []Claim) {
	for _, ref := range step.Meta.OwnerReferences {
		at := slices.IndexFunc(g.claims, func(c Claim) bool { return c.names(obj, ref) })
		if at >= 0 && indexOfOwner(obj.OwnerReferences, ref.UID) < 0 {
			added = append(added, Claim{ID: g.claims[at].ID, UID: ref.UID})
		}
	}
	return added
}

// Settled reports whether the goal stays as it is when an owner that the object names is created or deleted, or the
// garbage collector then changes the object.
func (r *Rules) Settled(obj *Object, g Goal) bool {
	if g.CutFrom != nil {
		return !g.CutFrom.ByName
	}
	removed := func(ref metav1.OwnerReference) bool { return r.referenceWasRemoved(obj, ref.UID) }
	return g.Claim == nil || !g.Claim.ByName ||
		(g.InScope && len(g.references) == len(g.claims) && !slices.ContainsFunc(g.references, removed))
}

// Summary is equal for two goals that call for the same stamps.
func (g Goal) Summary() string {
	return fmt.Sprint(g.InScope, g.Place.Partition, g.Place.Shard, g.references)
}

// Goal says where an object belongs. It fails only if owners does. The Goal then holds what is known
// without the owner, which is enough for admission.
func (r Stamper) Goal(obj *Object, owners Owners) (Goal, error) {
	if obj.Resource.Leaving || (obj.Resource.IsNamespace() && !r.NamespaceInScope(obj.Name, obj.Labels)) {
		return Goal{}, nil
	}
	var goal Goal
	goal.claims = r.claims(obj, &goal.Diagnostics)
	if len(goal.claims) == 0 {
		r.asRoot(obj, &goal)
		return goal, nil
	}

	goal.Claim = &goal.claims[0]
	for i, claim := range goal.claims {
		wantsReference := claim.ByName && claim.Withheld == ""
		if claim.Illegal != "" || (goal.Owner != nil && !wantsReference) {
			continue
		}
		owner, err := owners(claim)
		if errors.Is(err, errTooDeep) {
			return r.withUnknownOwner(goal), err // Naming every level would bury the reason.
		}
		if err != nil {
			return r.withUnknownOwner(goal), fmt.Errorf("reading owner %s: %w", claim.Resource.GroupResource(), err)
		}
		if goal.Owner == nil && owner != nil && (claim.ByName || owner.UID == claim.UID) {
			goal.Claim, goal.Owner, goal.CutAt = &goal.claims[i], owner, owner.CutAt
		}
		if goal.CutAt == obj.ID() {
			return r.asCut(obj, goal), nil
		}
		if wantsReference {
			r.addReference(obj, claim, owner, &goal)
		}
	}
	r.asDependent(obj, &goal)
	return goal, nil
}

// addReference gives the object a reference to each live owner that it names, so that it outlasts all but the last.
func (r Stamper) addReference(obj *Object, claim Claim, owner *Owner, goal *Goal) {
	if owner != nil && !owner.Deleting {
		goal.references = append(goal.references, metav1.OwnerReference{
			APIVersion: claim.Resource.GroupVersion().String(), Kind: claim.Resource.Kind, Name: claim.Name, UID: owner.UID,
		})
	} else if at := indexOfOwner(obj.OwnerReferences, claim.UID); at >= 0 && r.isOurs(obj, obj.OwnerReferences[at]) {
		goal.lapsed = append(goal.lapsed, obj.OwnerReferences[at])
	}
}

func (r Stamper) asRoot(obj *Object, goal *Goal) {
	res := obj.Resource
	goal.InScope = res.CanBeRoot && r.objectSelector.Matches(labels.Set(obj.Labels))
	if !goal.InScope {
		goal.unselected = true
		return
	}
	if res.key != nil {
		goal.Key = r.evaluate(res.key, obj, &goal.Diagnostics, "so the key is the default one")
	}
	if goal.Key == "" && obj.Name != "" {
		goal.Key = defaultKey(obj.ID())
	}
	goal.Placed = goal.Key != ""
	if goal.Placed {
		goal.Place = r.placeOfKey(goal.Key)
	}
}

func (r Stamper) asDependent(obj *Object, goal *Goal) {
	claim, owner := goal.Claim, goal.Owner
	goal.InScope = owner == nil || owner.InScope
	goal.Placed = goal.InScope
	switch current, placed := r.PlaceOf(obj.Labels); {
	case owner != nil:
		goal.Place = owner.Place
	case placed && obj.UID != "" && claim.UID != "":
		// Its owner was deleted. A new partition would only race the garbage collector.
		goal.Place = r.Shards.Place(current.Partition)
	default:
		goal.Place = r.placeOfKey(defaultKey(claim.ID))
	}
	if claim.Illegal != "" {
		goal.Warnings = append(goal.Warnings, fmt.Sprintf("no ownerReference to %s: %s", claim, claim.Illegal))
	}
	at := indexOfOwner(obj.OwnerReferences, claim.UID)
	if claim.ByName && at >= 0 && obj.keepMark() != "" && !slices.ContainsFunc(obj.OwnerReferences, isController) &&
		!r.isOurs(obj, obj.OwnerReferences[at]) && !looksOurs(obj, obj.OwnerReferences[at], goal.claims) {
		goal.Warnings = append(goal.Warnings, fmt.Sprintf(
			"it is marked to be kept, but will be deleted with %s: that ownerReference is not Signet's to remove, so remove "+
				"it yourself", claim))
	}
}

// withUnknownOwner returns what is known of a goal without any of its owners.
func (r Stamper) withUnknownOwner(partial Goal) Goal {
	claims := partial.claims
	goal := Goal{Claim: &claims[0], Diagnostics: partial.Diagnostics, claims: claims, ownerUnknown: true}
	goal.InScope = r.objectSelector.Empty() && !slices.ContainsFunc(claims, func(c Claim) bool {
		return len(c.Resource.Owners) > 0 || c.Resource.IsNamespace()
	})
	if owner := r.PredictOwner(claims[0]); owner != nil && len(claims) == 1 {
		goal.Place, goal.Placed = owner.Place, true
	}
	return goal
}

// PredictOwner returns a claimed owner without a read, if its name alone gives its place: it is a root with the default
// key, and no selector can leave it out. Otherwise it returns nil.
func (r Stamper) PredictOwner(claim Claim) *Owner {
	if !r.Predictable(claim.Resource) {
		return nil
	}
	return &Owner{UID: claim.UID, InScope: true, Place: r.placeOfKey(defaultKey(claim.ID))}
}

// Predictable reports whether PredictOwner knows every owner of that resource.
func (r *Rules) Predictable(res *Resource) bool {
	return res.HasFixedKey() && r.objectSelector.Empty() && !res.IsNamespace()
}

func (r Stamper) placeOfKey(key string) membership.Place {
	return r.Shards.Place(r.Keys.PartitionOf(key))
}

func defaultKey(id ID) string {
	return id.Resource.Group + "/" + id.Resource.Kind + "/" + id.Namespace + "/" + id.Name
}
