// Package family lists the dependents of some owners, at any depth. It goes down a level at a time, so
// that it keeps no object outside the families. The resources of a cycle are one level, and their objects that
// own one another are kept until all have been listed.
package family

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/stamp"
)

// Query says how to find dependents.
type Query struct {
	Rules     *stamp.Rules
	Namespace string
	// ByClaim follows the owners that objects name by the Ring's rules, with or without a reference.
	// Otherwise ownerReferences are followed, as the garbage collector does, and only metadata is read.
	ByClaim bool
	// Selectors, if set, limit a query that is not ByClaim to the objects that match one of them. Each resource is listed
	// by them in order. If several lists have an object, the last one's version is used.
	Selectors []string
}

// owner is an owner as a dependent names it: by name in a claim, and by UID in a reference.
type owner struct {
	stamp.ID
	uid types.UID
}

func (q Query) asOwner(obj *stamp.Object) owner {
	if q.ByClaim {
		return owner{ID: obj.ID()}
	}
	return owner{stamp.ID{Resource: obj.Resource}, obj.UID}
}

func (q Query) ownersOf(obj *stamp.Object) (owners []owner) {
	if q.ByClaim {
		for _, claim := range q.Rules.Claims(obj) {
			owners = append(owners, owner{ID: claim.ID})
		}
		return owners
	}
	for _, ref := range obj.OwnerReferences {
		owners = append(owners, owner{stamp.ID{Resource: obj.Resource.OwnerFor(ref)}, ref.UID})
	}
	return owners
}

// Tree is the families that a Query found. They can share objects, so those must not be changed.
type Tree struct {
	// Listed counts the objects that were read, in a family or not.
	Listed int

	query Query
	// dependents has an entry for each object of the families that can be an owner.
	dependents map[owner][]*stamp.Object
}

// List finds the dependents of some owners, which must be of the rules' resources, in uncached lists.
// After an error, the Tree is incomplete.
func (q Query) List(ctx context.Context, client *objects.Client, roots ...*stamp.Object) (*Tree, error) {
	t := &Tree{query: q, dependents: map[owner][]*stamp.Object{}}
	// rest are the resources yet to be listed, and found those with an object in the families.
	rest, found := sets.New[*stamp.Resource](), sets.New[*stamp.Resource]()
	for _, root := range roots {
		t.dependents[q.asOwner(root)] = nil
		if !found.Has(root.Resource) {
			found.Insert(root.Resource)
			rest.Insert(root.Resource.Descendants()...)
		}
	}
	for rest.Len() > 0 {
		level := slices.DeleteFunc(slices.Clone(q.Rules.Resources), func(res *stamp.Resource) bool {
			return !rest.Has(res) || rest.Clone().Delete(res.Cycle...).HasAny(ownerResources(res)...)
		})
		rest.Delete(level...)
		level = slices.DeleteFunc(level, func(res *stamp.Resource) bool { return !found.HasAny(ownerResources(res)...) })
		candidates, err := t.listLevel(ctx, client, level)
		if err != nil {
			return t, err
		}
		for _, obj := range t.attach(candidates) {
			found.Insert(obj.Resource)
		}
	}
	return t, nil
}

// ownerResources returns the resources that own res, or any other in its cycle.
func ownerResources(res *stamp.Resource) []*stamp.Resource {
	owners := slices.Clone(res.Owners)
	for _, other := range res.Cycle {
		owners = append(owners, other.Owners...)
	}
	return owners
}

func (t *Tree) has(o owner) bool {
	_, inTree := t.dependents[o]
	return inTree
}

// attach adds the candidates that lead to an owner in the tree, directly or through one another. It returns those of
// them that can be owners in turn.
func (t *Tree) attach(candidates map[*stamp.Object][]owner) (added []*stamp.Object) {
	below := map[owner][]*stamp.Object{}
	for obj, owners := range candidates {
		for _, above := range owners {
			below[above] = append(below[above], obj)
		}
	}
	reached := slices.DeleteFunc(slices.Collect(maps.Keys(below)), func(o owner) bool { return !t.has(o) })
	for i := 0; i < len(reached); i++ {
		above := reached[i]
		t.dependents[above] = append(t.dependents[above], below[above]...)
		for _, obj := range below[above] {
			if self := t.query.asOwner(obj); len(obj.Resource.Dependents) > 0 && !t.has(self) {
				t.dependents[self] = nil
				reached, added = append(reached, self), append(added, obj)
			}
		}
	}
	return added
}

// listLevel returns the objects of some resources that have an owner in the tree or in their own cycle of resources,
// with those owners.
func (t *Tree) listLevel(
	ctx context.Context, client *objects.Client, level []*stamp.Resource,
) (map[*stamp.Object][]owner, error) {
	var mu sync.Mutex
	related, byUID := map[*stamp.Object][]owner{}, map[types.UID]*stamp.Object{}
	visit := func(obj *stamp.Object) error {
		owners := slices.DeleteFunc(t.query.ownersOf(obj), func(o owner) bool {
			return !t.has(o) && !slices.Contains(obj.Resource.Cycle, o.Resource)
		})
		mu.Lock()
		defer mu.Unlock()
		t.Listed++
		delete(related, byUID[obj.UID]) // It may have been orphaned since an earlier list.
		if len(owners) > 0 {
			related[obj], byUID[obj.UID] = owners, obj
		}
		return nil
	}
	if err := t.query.each(ctx, client, level, visit); err != nil {
		return nil, err
	}
	return related, nil
}

// Dependents returns the objects directly below an owner, by resource and name. A walk through them can meet a cycle.
func (t *Tree) Dependents(obj *stamp.Object) []*stamp.Object {
	return t.sorted(slices.Clone(t.dependents[t.query.asOwner(obj)]))
}

// Descendants returns the objects below an owner at any depth, never that owner itself. Each comes after all of its
// owners, as far as a cycle of objects allows.
func (t *Tree) Descendants(root *stamp.Object) []*stamp.Object {
	all, owners := []*stamp.Object{root}, map[*stamp.Object][]*stamp.Object{}
	for i := 0; i < len(all); i++ {
		for _, dependent := range t.dependents[t.query.asOwner(all[i])] {
			if t.query.asOwner(dependent) == t.query.asOwner(root) {
				continue
			}
			if owners[dependent] == nil {
				all = append(all, dependent)
			}
			owners[dependent] = append(owners[dependent], all[i])
		}
	}
	var ordered []*stamp.Object
	taken := sets.New(root)
	var take func([]*stamp.Object)
	take = func(objs []*stamp.Object) {
		for _, obj := range t.sorted(objs) {
			if !taken.Has(obj) {
				taken.Insert(obj)
				take(owners[obj])
				ordered = append(ordered, obj)
			}
		}
	}
	take(all)
	return ordered
}

// sorted sorts objects in place, by the rules' order of resources and then by name.
func (t *Tree) sorted(objs []*stamp.Object) []*stamp.Object {
	order := t.query.Rules.Resources
	slices.SortFunc(objs, func(a, b *stamp.Object) int {
		return cmp.Or(slices.Index(order, a.Resource)-slices.Index(order, b.Resource),
			strings.Compare(a.Key().String(), b.Key().String()))
	})
	return objs
}
