package lineage

import (
	"context"
	"fmt"
	"hash/maphash"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/signet-k8s/signet/internal/plugin/scan"
	"github.com/signet-k8s/signet/internal/ring/discover"
	"github.com/signet-k8s/signet/internal/stamp"
)

// Finder finds the objects of a Ring's resources that get no stamp although an owner, at any depth, gets one.
// To bound its memory, it keeps two hashes of each stamped object, a small record of each other object that has an
// owner, and nothing of the rest.
type Finder struct {
	rules   *stamp.Rules
	catalog *discover.Catalog
	seed    maphash.Seed
	// resources has nil for a kind that is not served.
	resources map[schema.GroupKind]*stamp.Resource
	// listed are the resources whose objects have been recorded, or could not be.
	listed sets.Set[*stamp.Resource]

	// stamped and unstamped are keyed by the hash of an object's ID. stamped has the hash of its UID.
	stamped   map[uint64]uint64
	unstamped map[uint64]record
	// leftOut are the unstamped objects of the Ring's resources that have an owner.
	leftOut []object
}

// object is an object as a reference names it. Its uid is a hash.
type object struct {
	stamp.ID
	uid uint64
}

type record struct {
	uid    uint64
	owners []object
}

// anyUID stands for the UID of a manifest, which has none yet and so is known by its name alone.
const anyUID = 0

// NewFinder returns a Finder to be given every result of one scan.Walk.
func NewFinder(rules *stamp.Rules, catalog *discover.Catalog) *Finder {
	f := &Finder{
		rules: rules, catalog: catalog, seed: maphash.MakeSeed(),
		resources: map[schema.GroupKind]*stamp.Resource{}, listed: sets.New(rules.Resources...),
		stamped: map[uint64]uint64{}, unstamped: map[uint64]record{},
	}
	for _, res := range rules.Resources {
		f.resources[res.GroupKind()] = res
	}
	return f
}

// Add records an object by the stamps that it ends up with, so that one which only waits for them is not reported.
func (f *Finder) Add(result scan.Result) {
	obj := result.Object
	if _, stamped := f.rules.PlaceOf(result.Desired.Labels); stamped {
		f.stamped[f.key(obj.ID())] = f.uidOf(obj)
		return
	}
	f.addUnstamped(obj)
	if len(obj.OwnerReferences) > 0 && !obj.Resource.Leaving {
		f.leftOut = append(f.leftOut, object{obj.ID(), f.uidOf(obj)})
	}
}

func (f *Finder) addUnstamped(obj *stamp.Object) {
	var owners []object
	for _, ref := range References(obj) {
		if res := f.resource(KindOf(ref)); res != nil {
			owners = append(owners, object{res.ID(obj.Namespace, ref.Name), f.hashUID(ref.UID)})
		}
	}
	if len(owners) > 0 {
		f.unstamped[f.key(obj.ID())] = record{f.uidOf(obj), owners}
	}
}

func (f *Finder) resource(kind schema.GroupKind) *stamp.Resource {
	if _, known := f.resources[kind]; !known {
		f.resources[kind] = ResourceOf(f.catalog, kind)
	}
	return f.resources[kind]
}

func (f *Finder) key(id stamp.ID) uint64       { return maphash.Comparable(f.seed, id) }
func (f *Finder) hashUID(uid types.UID) uint64 { return maphash.Comparable(f.seed, uid) }

func (f *Finder) uidOf(obj *stamp.Object) uint64 {
	if obj.ResourceVersion == "" {
		return anyUID
	}
	return f.hashUID(obj.UID)
}

// hasUID is false for a reference to an earlier object of the same name.
func (o object) hasUID(uid uint64) bool { return uid == anyUID || uid == o.uid }

func (f *Finder) isStamped(obj object) bool {
	uid, found := f.stamped[f.key(obj.ID)]
	return found && obj.hasUID(uid)
}

func (f *Finder) ownersOf(obj object) []object {
	if found := f.unstamped[f.key(obj.ID)]; obj.hasUID(found.uid) {
		return found.owners
	}
	return nil
}

// Finish lists the kinds that stand between the objects and their owners, once each, and returns what is left out.
// The errors are of what could not be read, so that more may be left out than it says.
func (f *Finder) Finish(ctx context.Context, source scan.Source) (groups []Group, errs []error) {
	if len(f.stamped) == 0 || len(f.leftOut) == 0 {
		return nil, nil
	}
	for next := f.unlisted(); len(next) > 0; next = f.unlisted() {
		for _, res := range next {
			f.listed.Insert(res)
			err := source.Each(ctx, res, func(obj *stamp.Object) error {
				f.addUnstamped(obj)
				return nil
			})
			if err != nil {
				errs = append(errs, err)
			}
		}
	}
	for _, group := range f.catalog.FailedGroups() {
		if f.namesGroup(group) {
			errs = append(errs, fmt.Errorf("API group %s is not answering", group))
		}
	}
	labelsOf := func(string) map[string]string { return nil }
	if selector := f.rules.Ring.Spec.NamespaceSelector; selector != nil {
		var err error
		labelsOf, err = source.NamespaceLabels(ctx, selector)
		if err != nil {
			return nil, append(errs, err)
		}
	}
	return f.groups(labelsOf), errs
}

// unlisted returns the resources at which the search for a stamped owner has had to stop.
func (f *Finder) unlisted() (next []*stamp.Resource) {
	owners := func(obj object) []object {
		if !f.listed.Has(obj.Resource) && !slices.Contains(next, obj.Resource) {
			next = append(next, obj.Resource)
		}
		return f.ownersOf(obj)
	}
	for _, obj := range f.leftOut {
		Nearest(obj, owners, f.isStamped)
	}
	return next
}

// namesGroup reports whether some reference names an unknown kind of an API group.
func (f *Finder) namesGroup(group string) bool {
	for kind, res := range f.resources {
		if res == nil && kind.Group == group {
			return true
		}
	}
	return false
}
