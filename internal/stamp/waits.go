package stamp

import (
	"fmt"
	"slices"
	"time"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/text"
)

// predicate is a busyExpression or a readyExpression. It decides when a stamp is written, never which, so
// it may see the whole object.
type predicate struct {
	path    string
	program cel.Program
	fields  []Field
}

func (p *predicate) eval(obj *Object, shard string) (bool, error) {
	value, err := withBody(obj, func(body map[string]any) (types.Bool, error) {
		return run[types.Bool](p.program, map[string]any{objectVariable: sorted{}.NativeToValue(body), shardVariable: shard})
	})
	if err != nil {
		err = fmt.Errorf("%s failed: %w", p.path, err)
	}
	return bool(value), err
}

// Busy reports whether a shard is in the middle of work on an object. If the expression fails, it may be.
func (o *Object) Busy() (bool, error) {
	if o.Resource.busy == nil {
		return false, nil
	}
	busy, err := o.Resource.busy.eval(o, "")
	return busy || err != nil, err
}

// CanBeBusy reports whether the resource has a busyExpression.
func (r *Resource) CanBeBusy() bool { return r.busy != nil }

// ReadyOn reports whether others need not wait for an object that is on a shard.
func (o *Object) ReadyOn(shard string) (bool, error) {
	if o.Resource.ready == nil {
		return true, nil
	}
	return o.Resource.ready.eval(o, shard)
}

// MayWait reports whether a step begins to take an object from its shard, or from having none.
func (r *Rules) MayWait(obj *Object, goal Goal, step Step) bool {
	shard := obj.Labels[r.ShardLabel]
	// A family is on no shard from the answer to its drain until it has moved, so only the request can wait.
	if r.ShardDrainLabel != "" && (goal.Claim != nil || shard == "" || obj.Labels[r.ShardDrainLabel] != "") {
		return false
	}
	return r.ShardLabel != "" && (step.Draining || step.Meta.Labels[r.ShardLabel] != shard)
}

// MovesInOrder reports whether an object that MayWait does so for its resource's MoveAfter. One that is being
// deleted does not, nor does a new one that has missed admission.
func (r *Rules) MovesInOrder(obj *Object, goal Goal) bool {
	isNew := obj.Labels[r.ShardLabel] == "" && r.Ring.CreationTimestamp.Before(&obj.CreationTimestamp)
	return len(obj.Resource.MoveAfter) > 0 && goal.Claim == nil && !obj.Deleting() && !isNew
}

// MoveTimeout returns the longest that an object waits to change shard, for each reason.
func (r *Rules) MoveTimeout() time.Duration {
	return r.Ring.Spec.Members.MoveTimeoutOrDefault()
}

// waits compiles what makes a Named ring's moves wait. The resources and their owners must have been compiled.
func (c *compiler) waits(spec *v1alpha1.RingSpec, path *field.Path) {
	if spec.Members.MoveTimeout != nil && spec.Members.Type == v1alpha1.MembersBuiltin {
		c.forbidden(path.Child("members", "moveTimeout"), "is only for the types Named and Leases")
	}
	if spec.Members.Liveness != nil && len(spec.Members.Names) == 0 {
		c.forbidden(path.Child("members", "liveness"),
			"is only for type Named with names: other members are found by their Leases")
	}
	listed := func(name v1alpha1.ResourceName) bool {
		return slices.ContainsFunc(spec.Resources, func(r v1alpha1.Resource) bool {
			return r.GroupResource() == name.GroupResource()
		})
	}
	for i, each := range spec.Resources {
		res, path := c.rules.Resource(each.GroupResource()), path.Child("resources").Index(i)
		if res == nil {
			res = &Resource{CanBeRoot: true} // Its entry has a problem, but may have others too.
		}
		c.namedOnly(each.Controller != "", path.Child("controller"))
		res.Controller = each.Controller
		res.busy = c.predicate(each.BusyExpression, path.Child("busyExpression"))
		res.ready = c.predicate(each.ReadyExpression, path.Child("readyExpression"),
			cel.Variable(shardVariable, cel.StringType))
		if !c.namedOnly(len(each.MoveAfter) > 0, path.Child("moveAfter")) {
			continue
		}
		if !res.CanBeRoot {
			c.forbidden(path.Child("moveAfter"), "a dependent moves with its owner, so put it on the owner's resource")
			continue
		}
		for j, name := range each.MoveAfter {
			switch first, path := c.rules.Resource(name.GroupResource()), path.Child("moveAfter").Index(j); {
			case !listed(name):
				c.invalid(path, name.GroupResource().String(), "must also be a resource of this Ring")
			case first == nil: // Its own entry has a problem.
			case first.waitsFor(res, map[*Resource]bool{}):
				c.invalid(path, name.GroupResource().String(),
					fmt.Sprintf("forms a cycle: %s would wait for itself", res.GroupResource()))
			default:
				res.MoveAfter = append(res.MoveAfter, first)
			}
		}
	}
}

// waitsFor reports whether r is other, or cannot move before other begins to.
func (r *Resource) waitsFor(other *Resource, visited map[*Resource]bool) bool {
	if visited[r] {
		return false
	}
	visited[r] = true
	return r == other || slices.ContainsFunc(slices.Concat(r.MoveAfter, r.Owners), func(first *Resource) bool {
		return first.waitsFor(other, visited)
	})
}

func (c *compiler) predicate(source string, path *field.Path, variables ...cel.EnvOption) *predicate {
	if !c.namedOnly(source != "", path) {
		return nil
	}
	program, tree, err := compileProgram(source, cel.BoolType, variables...)
	if err != nil {
		c.invalid(path, text.ClipLine(source, 80), err.Error())
		return nil
	}
	return &predicate{path.String(), program, fieldsRead(tree)}
}

// namedOnly reports whether a field is set on a Named ring, and refuses it on any other.
func (c *compiler) namedOnly(set bool, path *field.Path) bool {
	if set && c.rules.ShardLabel == "" {
		c.forbidden(path, "is only for members.type Named: other members finish their work before they let go")
		return false
	}
	return set
}

func (c *compiler) forbidden(path *field.Path, detail string) {
	c.problems = append(c.problems, field.Forbidden(path, detail))
}
