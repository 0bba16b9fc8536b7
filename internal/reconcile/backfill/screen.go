package backfill

import (
	"context"
	"errors"
	"hash/maphash"
	"slices"
	"sync"
	"unique"

	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/internal/stamp"
)

// screen reports, without an API call, whether an object may need a write, and whether that is
// known to start a drain. It passes what it learns of an owner to remember.
func (r *runner) screen(ctx context.Context, obj *stamp.Object, remember func(*stamp.Object, *stamp.Owner)) (needed, drains bool) {
	if r.suspended {
		return obj.Deleting() && r.rules.HasStamps(obj), false
	}
	inScope, err := r.namespaceInScope(ctx, obj, r.client)
	var goal stamp.Goal
	if err == nil && inScope {
		goal, err = r.rules.Goal(obj, func(claim stamp.Claim) (*stamp.Owner, error) {
			if claim.Withheld != "" {
				r.followOwner(obj, claim)
			}
			return r.hints.owner(claim)
		})
	}
	remembers := inScope && len(obj.Resource.Dependents) > 0 && !r.rules.Predictable(obj.Resource)
	if err != nil {
		if remembers {
			remember(obj, nil)
		}
		return true, false
	}
	step := r.rules.Next(obj, goal)
	if remembers {
		remember(obj, r.rules.AsOwner(obj, step))
	}
	// One that is waiting is looked at too, so that it shows in the Ring's status.
	return !obj.Carries(step.Meta) || step.Draining, step.Draining
}

var errNoHint = errors.New("the owner has to be read")

// hints say where owners' dependents belong, in 16 or 32 bytes an owner, so that a dependent at rest costs
// no read. They only ever spare a look: a write is decided on what the API server says.
type hints struct {
	rules *stamp.Rules
	seed  maphash.Seed

	mu sync.RWMutex
	// known has an owner under its UID and, if an expression can name it, under its name too. The zero
	// handle stands for one that is known only to have changed.
	known map[uint64]unique.Handle[hint]
}

type hint struct {
	inScope bool
	place   stamp.Place
}

func newHints(rules *stamp.Rules) *hints {
	return &hints{rules: rules, seed: maphash.MakeSeed(), known: map[uint64]unique.Handle[hint]{}}
}

// owner is a stamp.Owners.
func (h *hints) owner(claim stamp.Claim) (*stamp.Owner, error) {
	id := h.hash(claim.UID)
	if claim.UID == "" {
		if claim.Withheld == "" {
			return nil, errNoHint // A reference needs the UID.
		}
		id = maphash.Comparable(h.seed, ownerKey(claim))
	}
	if owner := h.rules.PredictOwner(claim); owner != nil {
		return owner, nil
	}
	h.mu.RLock()
	defer h.mu.RUnlock()
	known := h.known[id]
	if known == (unique.Handle[hint]{}) {
		return nil, errNoHint
	}
	return &stamp.Owner{UID: claim.UID, InScope: known.Value().inScope, Place: known.Value().place}, nil
}

// set records what a watch saw.
func (h *hints) set(obj *stamp.Object, owner *stamp.Owner) {
	h.update(obj, func(id uint64) { h.known[id] = hintOf(owner) })
}

// add records what a list saw, unless a watch has seen something that may be newer.
func (h *hints) add(obj *stamp.Object, owner *stamp.Owner) {
	h.update(obj, func(id uint64) {
		if _, seen := h.known[id]; !seen {
			h.known[id] = hintOf(owner)
		}
	})
}

func (h *hints) forget(obj *stamp.Object) { h.update(obj, func(id uint64) { delete(h.known, id) }) }

func (h *hints) update(obj *stamp.Object, change func(id uint64)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change(h.hash(obj.UID))
	if slices.ContainsFunc(obj.Resource.Dependents, (*stamp.Resource).NamesOwners) {
		change(maphash.Comparable(h.seed, keyOf(obj)))
	}
}

func (h *hints) reset() {
	h.mu.Lock()
	defer h.mu.Unlock()
	clear(h.known)
}

func (h *hints) hash(uid types.UID) uint64 { return maphash.String(h.seed, string(uid)) }

func hintOf(owner *stamp.Owner) unique.Handle[hint] {
	if owner == nil {
		return unique.Handle[hint]{}
	}
	return unique.Make(hint{inScope: owner.InScope, place: owner.Place})
}
