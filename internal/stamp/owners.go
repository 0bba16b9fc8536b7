package stamp

// Getter reads an object of a Ring's resource, with its Body if the resource ReadsBody. It returns
// nil if there is none.
type Getter func(ID) (*Object, error)

// ReadOwners finds owners, and their owners in turn, through get.
func (r Stamper) ReadOwners(get Getter) Owners {
	return func(claim Claim) (*Owner, error) {
		obj, err := get(claim.ID)
		if obj == nil || err != nil {
			return nil, err
		}
		return r.afterNextStep(obj, r.ReadOwners(get))
	}
}

// AdmissionOwners is ReadOwners for a new object, with as few reads as will do: none where the
// owner can be predicted, and otherwise one unless the owner itself has no place yet.
func (r Stamper) AdmissionOwners(get Getter) Owners {
	return func(claim Claim) (*Owner, error) {
		// An owner's shard label can lag behind the table, and its partition behind a pin, so neither can be predicted.
		if !claim.ByName && r.ShardLabel == "" && r.Keys.Valid.Len() == int(r.Ring.Spec.Partitions) && r.Predictable(claim.Resource) {
			return r.PredictOwner(claim), nil
		}
		obj, err := get(claim.ID)
		if obj == nil || err != nil {
			return nil, err
		}
		// Until its holder releases it, an owner keeps its dependents in its current place.
		if place, placed := r.PlaceOf(obj.Labels); placed && !r.Members.Released(obj.Labels) {
			return &Owner{UID: obj.UID, Deleting: obj.Deleting(), InScope: true, Place: place}, nil
		}
		return r.afterNextStep(obj, r.AdmissionOwners(get))
	}
}

func (r Stamper) afterNextStep(obj *Object, owners Owners) (*Owner, error) {
	goal, err := r.Goal(obj, owners)
	if err != nil {
		return nil, err
	}
	return r.AsOwner(obj, r.Next(obj, goal)), nil
}

// AsOwner returns an object as its dependents should see it, given its next step.
func (r *Rules) AsOwner(obj *Object, step Step) *Owner {
	place, placed := r.PlaceOf(step.Meta.Labels)
	return &Owner{UID: obj.UID, Deleting: obj.Deleting(), InScope: placed, Place: place, Moving: step.Moves}
}
