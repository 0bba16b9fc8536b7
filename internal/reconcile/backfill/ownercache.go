package backfill

import (
	"errors"
	"hash/maphash"
	"slices"
	"sync"
	"unique"

	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/internal/membership"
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
}

type cachedOwner struct {
	inScope bool
	place   membership.Place
}

func newOwnerCache(rules stamp.Stamper) *ownerCache {
	return &ownerCache{rules: rules, seed: maphash.MakeSeed(), known: map[uint64]unique.Handle[cachedOwner]{}, complete: map[*stamp.Resource]bool{}}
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
}

// listed records that add has been called for all of a resource's objects.
func (c *ownerCache) listed(res *stamp.Resource) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.complete[res] = c.keeps(res)
}

func (c *ownerCache) hash(uid types.UID) uint64 { return maphash.String(c.seed, string(uid)) }

func handleOf(owner *stamp.Owner) unique.Handle[cachedOwner] {
	if owner == nil {
		return unique.Handle[cachedOwner]{}
	}
	return unique.Make(cachedOwner{inScope: owner.InScope, place: owner.Place})
}
