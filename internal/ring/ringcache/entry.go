package ringcache

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/ring/membership"
	"github.com/signet-k8s/signet/internal/ring/placement"
	"github.com/signet-k8s/signet/internal/ring/ringstatus"
	"github.com/signet-k8s/signet/internal/stamp"
)

// Entry is a compiled Ring. It never changes, and keeps its identity for as long as it means the same.
type Entry struct {
	Rules    *stamp.Rules
	Shards   *membership.Shards
	Problems field.ErrorList

	leaving []schema.GroupResource
	pins    []v1alpha1.PinnedKey
	// lastGood is the Ring's last entry without problems, while discovery cannot tell about this one.
	lastGood *Entry
}

// Stamper returns the Stamper for the entry's rules and table.
func (e *Entry) Stamper() stamp.Stamper { return stamp.Stamper{Rules: e.Rules, Shards: e.Shards} }

// Describes reports whether the entry is that of the Ring as given.
func (e *Entry) Describes(ring *v1alpha1.Ring) bool {
	return e != nil && e.Rules.Ring.UID == ring.UID && e.Rules.Ring.Generation == ring.Generation &&
		slices.Equal(e.leaving, stamp.LeavingResources(ring)) && slices.Equal(e.pins, placement.Pins(ring))
}

// Covers reports whether the entry is of that Ring, at that generation or a later one.
func (e *Entry) Covers(uid types.UID, generation int64) bool {
	return e != nil && e.Rules.Ring.UID == uid && e.Rules.Ring.Generation >= generation
}

// HasTable reports whether the entry has the Ring's current table, or needs none.
func (e *Entry) HasTable(ring *v1alpha1.Ring) bool {
	return e.Shards == nil || (e.Shards.Epoch > 0 && e.Shards.Epoch == ring.Status.Epoch)
}

// StateFromProblems returns the state that the entry's problems alone would give the Ring.
func (e *Entry) StateFromProblems() ringstatus.State {
	state := ringstatus.Ready
	for _, problem := range e.Problems {
		switch {
		case !stamp.MayPass(problem):
			return ringstatus.Invalid
		case problem.Type == field.ErrorTypeNotFound:
			state = ringstatus.Blocked
		case state == ringstatus.Ready:
			state = ringstatus.CannotTell
		}
	}
	return state
}

// unresolved reports whether the entry has problems, all of which a later discovery may clear.
func (e *Entry) unresolved() bool {
	return len(e.Problems) > 0 && e.StateFromProblems() != ringstatus.Invalid
}

// State returns the state of a Ring for the controllers that work on its objects by this entry, which may
// be nil. A Ring that has never been registered has no stamped objects, and so stays Pending.
func (e *Entry) State(ring *v1alpha1.Ring) ringstatus.State {
	switch state := ringstatus.StateOf(ring); {
	case !e.Describes(ring) || len(ring.Status.Resources) == 0:
		return ringstatus.Pending
	case state == ringstatus.Ready && len(e.Problems) > 0:
		return ringstatus.Diverged
	default:
		return state
	}
}
