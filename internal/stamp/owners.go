package stamp

import (
	"fmt"
	"slices"
)

// maxDepth bounds the reads that one object can cost. Without a cycle of resources, no Ring lists enough to reach it.
const maxDepth = 64

var errTooDeep = fmt.Errorf("the chain of owners is more than %d objects long", maxDepth)

// Getter reads an object of a Ring's resource, with its Body if the resource ReadsBody. It returns
// nil if there is none.
type Getter func(ID) (*Object, error)

// ReadOwners finds owners, and their owners in turn, through get.
func (r Stamper) ReadOwners(get Getter) Owners { return ascent{rules: r, get: get}.owner }

// AdmissionOwners is ReadOwners for a new object, with as few reads as will do: none where the
// owner can be predicted, and otherwise one unless the owner itself has no place yet.
func (r Stamper) AdmissionOwners(get Getter) Owners {
	return ascent{rules: r, get: get, admission: true}.owner
}

// ascent is a walk from a dependent up through its owners.
type ascent struct {
	rules     Stamper
	get       Getter
	admission bool
	// path has the owners that were read on the way here, lowest first.
	path []*Object
}

func (a ascent) owner(claim Claim) (*Owner, error) {
	r := a.rules
	// An owner's shard label can lag behind the table, and its partition behind a pin, so neither can be predicted.
	if a.admission && !claim.ByName && r.ShardLabel == "" && r.Keys.Valid.Len() == int(r.Ring.Spec.Partitions) &&
		r.Predictable(claim.Resource) {
		return r.PredictOwner(claim), nil
	}
	if at := slices.IndexFunc(a.path, func(obj *Object) bool { return obj.ID() == claim.ID }); at >= 0 {
		return closing(a.path[at:]), nil
	}
	obj, err := a.get(claim.ID)
	if obj == nil || err != nil {
		return nil, err
	}
	if owner := r.AsPlaced(obj); a.admission && owner != nil {
		return owner, nil
	}
	if len(a.path) == maxDepth {
		return nil, errTooDeep
	}
	a.path = append(slices.Clip(a.path), obj)
	goal, err := r.Goal(obj, firstOnly(a.owner))
	if err != nil {
		return nil, err
	}
	return r.AsOwner(obj, r.Next(obj, goal)), nil
}

// closing stands in for the first object of a cycle when the last one claims it. It needs no place, because the
// object at the cut ignores all that is worked out above it.
func closing(cycle []*Object) *Owner {
	var ids []ID
	for _, obj := range cycle {
		ids = append(ids, obj.ID())
	}
	return &Owner{UID: cycle[0].UID, CutAt: CutOf(ids)}
}

// firstOnly finds no owner after the first, which alone gives an object its place. Following the others too could
// double the reads at each level.
func firstOnly(owners Owners) Owners {
	found := false
	return func(claim Claim) (*Owner, error) {
		if found {
			return nil, nil
		}
		owner, err := owners(claim)
		found = owner != nil && (claim.ByName || owner.UID == claim.UID)
		return owner, err
	}
}

// AsPlaced returns an object as the owner of dependents in its current place, where it keeps them until its holder
// releases it. It returns nil if the object has no place, or has been released.
func (r *Rules) AsPlaced(obj *Object) *Owner {
	place, placed := r.PlaceOf(obj.Labels)
	if !placed || r.Members.Released(obj.Labels) {
		return nil
	}
	return &Owner{UID: obj.UID, Deleting: obj.Deleting(), InScope: true, Place: place}
}

// AsOwner returns an object as its dependents should see it, given its next step.
func (r *Rules) AsOwner(obj *Object, step Step) *Owner {
	place, placed := r.PlaceOf(step.Meta.Labels)
	return &Owner{
		UID: obj.UID, Deleting: obj.Deleting(), InScope: placed, Place: place, Moving: step.Moves, CutAt: step.cutAt,
	}
}
