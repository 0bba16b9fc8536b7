package backfill

import (
	"errors"
	"hash/maphash"
	"slices"
	"sync"
	"unique"

	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/internal/ring/membership"
	"github.com/signet-k8s/signet/internal/stamp"
)

var errNotCached = errors.New("the owner has to be read")

// ownerCache says where owners' dependents belong, in 16 or 32 bytes an owner, so that a dependent that
// needs nothing costs no read. No write is decided on it: that takes a read of the owner.
type ownerCache struct {
	rules stamp.Stamper
	seed  maphash.Seed

	mu sync.RWMutex
	// known has an owner under its UID and, if an expression can name it, under its name too. The zero
	// handle marks an owner that has changed in a way that takes a read to work out.
	known map[uint64]unique.Handle[cachedOwner]
	// complete has the resources of which known has every owner.
	complete map[*stamp.Resource]bool
	// links show the cycles that known would hide: objects of one partition can come to own one another with no change of
	// place.
	links links
}

type cachedOwner struct {
	inScope bool
	place   membership.Place
}

func newOwnerCache(rules stamp.Stamper) *ownerCache {
	return &ownerCache{
		rules: rules, seed: maphash.MakeSeed(), known: map[uint64]unique.Handle[cachedOwner]{},
		complete: map[*stamp.Resource]bool{}, links: links{},
	}
}

// keeps reports whether the cache is for a resource's objects. One that names owners of several kinds usually has only
// one of them, and the others must be known to be missing.
func (c *ownerCache) keeps(res *stamp.Resource) bool {
	return slices.ContainsFunc(res.Dependents, func(dependent *stamp.Resource) bool {
		return !c.rules.Predictable(res) || len(dependent.NamedOwners()) > 1
	})
}

// get is a stamp.Owners.
func (c *ownerCache) get(claim stamp.Claim) (*stamp.Owner, error) {
	id := c.hash(claim.UID)
	if claim.UID == "" {
		id = maphash.Comparable(c.seed, claim.ID)
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	known, exists := c.known[id]
	if claim.UID == "" && claim.Withheld == "" {
		if !exists && c.complete[claim.Resource] {
			return nil, nil
		}
		return nil, errNotCached // A reference needs the UID.
	}
	if owner := c.rules.PredictOwner(claim); owner != nil {
		return owner, nil
	}
	if known == (unique.Handle[cachedOwner]{}) {
		return nil, errNotCached
	}
	return &stamp.Owner{UID: claim.UID, InScope: known.Value().inScope, Place: known.Value().place}, nil
}

// set records what a watch saw.
func (c *ownerCache) set(obj *stamp.Object, owner *stamp.Owner) {
	c.update(obj, func(id uint64) { c.known[id] = handleOf(owner) })
}

// add records what a list saw, unless a watch has seen something that may be newer.
func (c *ownerCache) add(obj *stamp.Object, owner *stamp.Owner) {
	c.update(obj, func(id uint64) {
		if _, seen := c.known[id]; !seen {
			c.known[id] = handleOf(owner)
		}
	})
}

func (c *ownerCache) forget(obj *stamp.Object) {
	c.update(obj, func(id uint64) { delete(c.known, id) })
}

func (c *ownerCache) update(obj *stamp.Object, change func(id uint64)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(c.hash(obj.UID))
	if slices.ContainsFunc(obj.Resource.Dependents, (*stamp.Resource).NamesOwners) {
		change(maphash.Comparable(c.seed, obj.ID()))
	}
}

func (c *ownerCache) reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.known)
	clear(c.complete)
	clear(c.links)
}

// listed records that add has been called for all of a resource's objects.
func (c *ownerCache) listed(res *stamp.Resource) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.complete[res] = c.keeps(res)
}

// link records the owners that an object claims within its cycle of resources. What a list saw does not replace what
// a watch has, which may be newer. It reports whether the object was in a cycle, which the change may have broken.
func (c *ownerCache) link(obj *stamp.Object, watched bool) (broken bool) {
	if len(obj.Resource.Cycle) == 0 {
		return false
	}
	var owners []uint64
	for _, claim := range c.rules.CycleClaims(obj) {
		owners = append(owners, maphash.Comparable(c.seed, claim.ID))
	}
	id := maphash.Comparable(c.seed, obj.ID())
	c.mu.Lock()
	defer c.mu.Unlock()
	if before, seen := c.links[id]; seen && (!watched || slices.Equal(before, owners)) {
		return false
	}
	broken = c.links.leadBack(id)
	c.links[id] = owners
	return broken
}

// unlink is link for an object that has been deleted.
func (c *ownerCache) unlink(obj *stamp.Object) (broken bool) {
	id := maphash.Comparable(c.seed, obj.ID())
	c.mu.Lock()
	defer c.mu.Unlock()
	broken = c.links.leadBack(id)
	delete(c.links, id)
	return broken
}

// mayOwnItself reports whether the links put an object in a cycle.
func (c *ownerCache) mayOwnItself(obj *stamp.Object) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.links.leadBack(maphash.Comparable(c.seed, obj.ID()))
}

func (c *ownerCache) hash(uid types.UID) uint64 { return maphash.String(c.seed, string(uid)) }

func handleOf(owner *stamp.Owner) unique.Handle[cachedOwner] {
	if owner == nil {
		return unique.Handle[cachedOwner]{}
	}
	return unique.Make(cachedOwner{inScope: owner.InScope, place: owner.Place})
}
